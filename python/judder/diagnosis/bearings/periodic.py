"""Detection of harmonics at any order that is not locked to a known source."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from judder.diagnosis.bearings.evidence import (
    REJECTED_SCORE,
    TOLERANCES,
    Evidence,
    build_evidence,
    is_race_subharmonic,
)
from judder.diagnosis.bearings.locations import Location, add_location_cache
from judder.diagnosis.harmonics import HarmonicFamily, ResidualEnvelopeSpectrum

# BPFO of a bearing with six balls, and BPFI of one with 35 rollers.
MIN_ORDER = 2.05
MAX_ORDER = 20.0
MAX_SEARCH_COUNT = 3
# Depth of the weaker 1X sideband over its carrier's, from which a defect rotates with the shaft.
MODULATION_RATIO = 0.3
# A family this close to an integer order of the nominal speed is taken for a shaft harmonic.
NOMINAL_SPEED_TOLERANCE = 0.001


class PeriodicImpacts(NamedTuple):
    evidence: Evidence
    # Whether it has 1X sidebands on both sides.
    is_modulated: bool


@add_location_cache
def find_periodic_impacts(location: Location) -> PeriodicImpacts | None:
    """Return the most significant family that has no other source."""
    residual = location.create_residual()
    shaft = location.shaft
    uncertainty = 1 if location.context.speed.is_found else np.sqrt(1 + shaft.error)
    low = MIN_ORDER * shaft.frequency / uncertainty
    high = min(MAX_ORDER * shaft.frequency * uncertainty, 0.9 * residual.max_frequency)
    if low >= high:
        return None
    for _ in range(MAX_SEARCH_COUNT):
        family = residual.find_strongest_family(low, high)
        subharmonic = residual.find_subharmonic(family)
        if subharmonic and subharmonic >= low:
            family = residual.find_harmonic_family(subharmonic, TOLERANCES.synchronism)
            subharmonic = residual.find_subharmonic(family)
        evidence = describe_family(residual, family, shaft.frequency)
        if evidence.score <= REJECTED_SCORE:
            return PeriodicImpacts(evidence, False)
        if subharmonic and is_race_subharmonic(subharmonic, shaft, TOLERANCES):
            subharmonic = None
        if not (subharmonic or _is_nominal_harmonic(location, family.frequency)):
            return PeriodicImpacts(evidence, _has_shaft_sidebands(residual, family, location))
        spacing = subharmonic or family.frequency
        residual.zero_peaks(np.arange(spacing, residual.max_frequency, spacing))
    return PeriodicImpacts(replace(evidence, score=REJECTED_SCORE), False)


def describe_family(
    residual: ResidualEnvelopeSpectrum, family: HarmonicFamily, shaft_frequency: float
) -> Evidence:
    return build_evidence(
        residual, family, expected_frequency=family.frequency, sideband_spacing=shaft_frequency
    )


def _is_nominal_harmonic(location: Location, frequency: float) -> bool:
    """A confirmed speed's harmonics are already subtracted. This tests an unconfirmed one's."""
    context = location.context
    if context.speed.is_confirmed or not context.speed.is_found:
        return False
    order = frequency / location.shaft.frequency
    return abs(order - round(order)) < NOMINAL_SPEED_TOLERANCE * order or any(
        abs(frequency / rate.frequency - 1) < context.speed.error
        for rate in context.rates
        if rate.kind in ("mesh", "vane_pass")
    )


def _has_shaft_sidebands(
    residual: ResidualEnvelopeSpectrum, family: HarmonicFamily, location: Location
) -> bool:
    shaft = location.shaft
    if not location.context.speed.is_found:
        return False
    powers = residual.envelopes.powers[family.band]
    half_width = residual.resolution + shaft.error * shaft.frequency

    def measure_power(offset: float) -> float:
        center = family.frequency + offset
        low, high = residual.to_indices([center - half_width, center + half_width])
        return float(powers[low : high + 1].max())

    sideband_power = min(measure_power(-shaft.frequency), measure_power(shaft.frequency))
    return sideband_power > MODULATION_RATIO**2 * measure_power(0)
