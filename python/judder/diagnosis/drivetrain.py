"""The drive train's detectors that need no unit: planetary gears, gear wear and rotor bars.

Belts and oil whirl are tones in the velocity spectrum, so `detect_shaft_faults` runs them.
"""

from dataclasses import replace

from judder.diagnosis.findings import AssessmentContext, DetectorResult, get_check_outcome
from judder.diagnosis.gears.findings import select_median_finding
from judder.diagnosis.gears.planetary import detect_planetary_faults
from judder.diagnosis.gears.wear import detect_gear_wear
from judder.diagnosis.motors import detect_rotor_bar_faults

_DETECTORS = detect_planetary_faults, detect_gear_wear, detect_rotor_bar_faults


def detect_drivetrain_faults(context: AssessmentContext) -> DetectorResult:
    snapshots = [context, *(replace(item, baseline=context.baseline) for item in context.pooled)]
    results = [_pool_results([detect(item) for item in snapshots]) for detect in _DETECTORS]
    return DetectorResult(
        findings=[finding for result in results for finding in result.findings],
        diagnostics=[item for result in results for item in result.diagnostics],
        checks={name: outcome for result in results for name, outcome in result.checks.items()},
    )


def _pool_results(results: list[DetectorResult]) -> DetectorResult:
    """Keep the faults that half of the snapshots show, of those that could be checked."""
    checked = [r for r in results if "skipped" not in r.checks.values()] or results[:1]
    candidates = [finding for result in checked for finding in result.findings]
    findings = [
        finding
        for part in dict.fromkeys(candidate.part for candidate in candidates)
        if (finding := select_median_finding(candidates, part, len(checked)))
    ]
    first = checked[0]
    is_complete = "skipped" not in first.checks.values() and not first.diagnostics
    checks = dict.fromkeys(first.checks, get_check_outcome(findings, is_complete=is_complete))
    return DetectorResult(findings=findings, diagnostics=first.diagnostics, checks=checks)
