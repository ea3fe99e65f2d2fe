"""Grading of a level by its change from the same level in a healthy recording."""

from judder.diagnosis.severity import FindingSeverity
from judder.machine.configuration import Machine
from judder.validation import FloatArray

# Repeated measurements of an unchanged machine differ by up to this ratio.
MAX_UNCHANGED_GROWTH = 1.25
# 8 dB, which is two zones.
ALERT_GROWTH = 2.5
# The B/C boundary in mm/s of a machine without `standard` or `limits`.
DEFAULT_BOUNDARY = 4.5
# Each rule is a severity, the minimum ratio to the baseline, and the minimum increase as a fraction
# of the B/C boundary. ISO 20816-3 calls an increase of 0.25 significant. A ratio alone is not
# enough, since the baseline's level may be noise.
GROWTH_RULES: tuple[tuple[FindingSeverity, float, float], ...] = (
    ("alert", ALERT_GROWTH, 0.25),
    ("alert", 4.0, 0.1),
    ("watch", 1.6, 0.25),
    ("watch", ALERT_GROWTH, 0.05),
)


def grade_growth(
    velocities: FloatArray, baseline_velocities: FloatArray, machine: Machine
) -> tuple[FindingSeverity, int] | None:
    """Return the severity of the worst channel's growth, and that channel's index."""
    boundary = machine.zone_limits[1] if machine.zone_limits else DEFAULT_BOUNDARY
    increases = (velocities - baseline_velocities) / boundary
    for severity, min_ratio, min_increase in GROWTH_RULES:
        mask = (velocities >= min_ratio * baseline_velocities) & (increases >= min_increase)
        if mask.any():
            return severity, int((increases * mask).argmax())
    return None


def reduce_severity(
    severity: FindingSeverity, level: float, baseline_level: float
) -> FindingSeverity:
    """Lower the severity by one step if the healthy machine already had this level."""
    if level > MAX_UNCHANGED_GROWTH * baseline_level:
        return severity
    return "alert" if severity == "danger" else "watch"


def describe_growth(level: float, baseline_level: float) -> str:
    if level > 100 * baseline_level:
        return "it is absent from the baseline"
    return f"it is {level / baseline_level:.1f} times the baseline's {baseline_level:.2g}"
