"""The speed estimate on real recordings."""

from collections import Counter

import numpy as np

import judder
from trials.recordings import ROTOR_FS, load_archive

CAR_FS = 44_100
FAN_FS = 2550
PINION_FS = 25_600


def compute_car_errors(step: int) -> np.ndarray:
    """Return each sample's error relative to the logged speed. ``step`` -1 reverses time."""
    car = load_archive("runup/car")
    estimate = judder.estimate_speed(
        car["pascal"][::step], CAR_FS, rpm=(800, 5200), orders=[2, 4, 6]
    )
    return np.abs(estimate.rpm / car["rpm"][::step] - 1)


def estimate_fan_speed(run: str) -> np.ndarray:
    return judder.estimate_speed(load_archive("runup/fan")[run], FAN_FS, rpm=(200, 1500)).rpm


def count_rotor_estimates() -> Counter[str]:
    """Count the correct, incorrect and unconfirmed estimates on each axis of the rotor's runs."""
    outcomes: Counter[str] = Counter()
    for name, axes in load_archive("rotor/unloaded").items():
        for x in axes:
            estimate = judder.estimate_speed(x, ROTOR_FS, rpm=(550, 3100))
            error = abs(np.median(estimate.rpm) / int(name.rpartition("_")[2]) - 1)
            outcome = "correct" if error < 0.04 else "incorrect"
            outcomes[outcome if estimate.confirmed else "unconfirmed"] += 1
    return outcomes
