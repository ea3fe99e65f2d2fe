"""Damage reaches every sensor of a machine. This keeps each finding at the nearest bearing."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from judder.diagnosis.bearings.evidence import TOLERANCES
from judder.diagnosis.bearings.identification import UNIDENTIFIED, HarmonicFault, is_in_family
from judder.diagnosis.bearings.locations import PEAK_TOLERANCE, Location
from judder.diagnosis.finding import Finding
from judder.diagnosis.severity import SEVERITIES, get_worst_severity
from judder.diagnostics import Diagnostic

# At another bearing's sensor, damage below the first fraction of its amplitude is transmitted,
# and below the second it may be.
MAX_TRANSMISSION = 0.5
MAX_POSSIBLE_TRANSMISSION = 0.8
# Relative tolerance for two peaks to be the same.
SAME_FREQUENCY_TOLERANCE = 0.01


class Candidate(NamedTuple):
    """``family`` is None for impacts and for broadband vibration."""

    finding: Finding
    location: Location
    family: HarmonicFault | None = None

    @property
    def frequency_error(self) -> float:
        if self.family is None or self.family.fault == UNIDENTIFIED:
            return np.inf
        evidence = self.family.evidence
        return abs(evidence.frequency / evidence.expected_frequency - 1)


def select_nearest_findings(
    candidates: Sequence[Candidate],
) -> tuple[list[Finding], list[Diagnostic]]:
    selected: list[Candidate] = []
    diagnostics = []
    for candidate in sorted(candidates, key=_rank):
        finding = candidate.finding
        ratios = [_compute_transmission(source, candidate) for source in selected]
        if min(ratios, default=np.inf) >= MAX_POSSIBLE_TRANSMISSION:
            selected.append(candidate)
            continue
        index = int(np.argmin(ratios))
        source = selected[index]
        if ratios[index] >= MAX_TRANSMISSION:
            reason = f"{finding.reason}; it may be transmitted from {source.finding.part}"
            observation = replace(finding, severity="watch", reason=reason)
            selected.append(candidate._replace(finding=observation))
        elif _is_ambiguous(source, candidate):
            message = (
                f"the evidence matches both {finding.part} and {source.finding.part}, "
                "so either may be damaged; record a sensor on each"
            )
            diagnostics.append(Diagnostic("ambiguous_bearing", message, part=finding.part))
        if finding.severity != "watch" and source.finding.severity == "watch":
            severity = get_worst_severity([finding.severity, source.finding.severity])
            selected[index] = source._replace(finding=replace(source.finding, severity=severity))
    findings = [candidate.finding for candidate in selected]
    return sorted(findings, key=lambda item: -SEVERITIES.index(item.severity)), diagnostics


def _rank(candidate: Candidate) -> tuple[int, float, float]:
    """Prefer harmonics, the highest amplitude, and within about 10 % the best frequency match."""
    finding = candidate.finding
    kind = {"impacts": 1, "broadband": 2}.get(finding.fault, 0)
    return kind, -round(np.log(finding.amplitude + 1e-300), 1), candidate.frequency_error


def _has_shared_channel(source: Candidate, other: Candidate) -> bool:
    return not set(source.location.channels).isdisjoint(other.location.channels)


def _compute_transmission(source: Candidate, other: Candidate) -> float:
    """Return the amplitude of ``other`` over that of ``source``, or infinity if unrelated.

    It is 0 where the same sensor shows the same damage.
    """
    if other.family:
        tolerance = SAME_FREQUENCY_TOLERANCE
        if other.family.evidence.smeared:
            tolerance = 2 * TOLERANCES.slip
        if (
            source.family is None
            or source.location is other.location
            or not is_in_family(other.finding.frequency, source.family, tolerance)
        ):
            return np.inf
        ratio = other.finding.amplitude / (source.finding.amplitude + 1e-300)
    elif source.finding.severity == "watch" != other.finding.severity:
        # Faint evidence does not explain an alert.
        return np.inf
    else:
        level, source_level = (
            item.location.get_highest_level(other.finding.fault).value for item in (other, source)
        )
        ratio = level / (source_level + 1e-300)
    return 0.0 if _has_shared_channel(source, other) else ratio


def _is_ambiguous(source: Candidate, other: Candidate) -> bool:
    is_same_kind = bool(source.family and other.family) or (
        source.finding.fault == other.finding.fault
    )
    return (
        is_same_kind
        and other.finding.severity != "watch"
        and _has_shared_channel(source, other)
        and other.frequency_error <= source.frequency_error + PEAK_TOLERANCE
    )
