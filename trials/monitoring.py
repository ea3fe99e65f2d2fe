"""The health monitor on real recordings."""

from typing import Any

import numpy as np

import judder
from trials import recordings as data
from trials.protocols import HIT_CONDITIONS, HIT_SPEEDS, standardize_windows

GEARBOX_LOADS = range(0, 100, 10)


def run_to_failure() -> dict[int, judder.Health]:
    """Score the IMS snapshots from index 300 with a monitor fitted on the earlier ones."""
    snapshots = data.load_ims()
    monitor = judder.HealthMonitor(fs=data.IMS_FS).fit(snapshots[:300])
    return {index: monitor.update(snapshots[index]) for index in range(300, len(snapshots))}


def measure_normalized_flag_rates(name: str, length: int) -> tuple[float, float]:
    """Return the fractions of faulty and of later healthy unit-RMS windows over the threshold."""
    if name == "gearbox":
        fs = data.GEARBOX_FS
        healthy, faulty = (
            [data.load_gearbox(c, load) for load in GEARBOX_LOADS] for c in ("healthy", "broken")
        )
    else:
        fs = data.HIT_FS
        healthy = [data.load_hit("Normal", rpm) for rpm in HIT_SPEEDS]
        faulty = [data.load_hit(c, rpm) for c in HIT_CONDITIONS[1:] for rpm in HIT_SPEEDS]
    early, late = zip(
        *(np.array_split(standardize_windows(judder.windows(x, length)), 2) for x in healthy),
        strict=True,
    )
    monitor = judder.HealthMonitor(fs=fs).fit(np.vstack(early))

    def compute_flag_rate(window_sets: Any) -> float:
        return float(
            np.mean([health.exceeded for health in monitor.push(np.vstack(window_sets).ravel())])
        )

    return compute_flag_rate(
        [standardize_windows(judder.windows(x, length)) for x in faulty]
    ), compute_flag_rate(late)


SPEED_RIGS = ("hit", "rotor x", "rotor y", "rotor z")


def measure_interpolated_flag_rates(rig: str, length: int = 2048) -> tuple[float, float]:
    """Return the fractions of healthy and faulty windows flagged between the baseline's speeds."""
    if rig == "hit":
        fs = data.HIT_FS
        load_signal = data.load_hit
        healthy = "Normal"
        faults = HIT_CONDITIONS[1:]
        baseline_speeds = [600, 1200]
        test_speeds = [900]
    else:
        fs = data.ROTOR_FS
        healthy = "healthy"
        baseline_speeds = [600, 1800, 3000]
        test_speeds = [1200, 2400]
        faults = tuple(f"{part}{size}" for part in ("inner", "outer", "ball") for size in "12")

        def load_signal(condition: str, rpm: int) -> np.ndarray:
            return data.load_rotor(condition, rpm)["xyz".index(rig[-1])]

    window_sets = [judder.windows(load_signal(healthy, rpm), length) for rpm in baseline_speeds]
    speeds = np.repeat(baseline_speeds, list(map(len, window_sets)))
    monitor = judder.HealthMonitor(fs).fit(np.vstack(window_sets), rpm=speeds)

    def compute_flag_rate(conditions: Any) -> float:
        runs = (
            monitor.reset().push(load_signal(c, rpm), rpm)
            for c in conditions
            for rpm in test_speeds
        )
        return float(np.mean([health.exceeded for run in runs for health in run]))

    return compute_flag_rate([healthy]), compute_flag_rate(faults)
