"""One-second windows of several machines at a common sample rate, with speeds and bearings."""

from collections.abc import Iterator
from fractions import Fraction
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.signal import resample_poly

import judder
from trials import recordings as data
from trials.bearings import ROTOR_BEARING, SKF_6205, ZA_2115
from trials.protocols import HIT_CONDITIONS, HIT_SPEEDS, standardize_windows

FS = 12_000


class MachineWindows(NamedTuple):
    windows: np.ndarray
    labels: np.ndarray
    machines: np.ndarray
    rpm: np.ndarray
    bearings: np.ndarray

    def select(self, mask: np.ndarray) -> MachineWindows:
        return MachineWindows(*(field[mask] for field in self))


def split_into_seconds(x: np.ndarray, fs: int, count: int) -> np.ndarray:
    ratio = Fraction(FS, fs)
    resampled = resample_poly(x - x.mean(), ratio.numerator, ratio.denominator)
    return judder.windows(resampled, FS)[:count]


def _iter_recordings() -> Iterator[tuple[np.ndarray, str, str, float, judder.Bearing]]:
    for file in data.list_cwru_faults():
        if file.fault != "ball" and file.load in (0, 3):
            windows = split_into_seconds(data.load_cwru(file.number), data.CWRU_FS, 3)
            yield windows, file.fault, "cwru", file.rpm, SKF_6205
    yield split_into_seconds(data.load_cwru(97), 48_000, 5), "healthy", "cwru", 1797, SKF_6205
    for condition in HIT_CONDITIONS:
        label = {"No": "healthy", "IR": "inner", "OR": "outer"}[condition[:2]]
        for rpm in HIT_SPEEDS:
            yield (
                split_into_seconds(data.load_hit(condition, rpm), data.HIT_FS, 2),
                label,
                "hit",
                rpm,
                SKF_6205,
            )
    snapshots = data.load_ims()
    for label, first in ("healthy", 0), ("outer", 560):
        for index in range(first, first + 400, 20):
            yield split_into_seconds(snapshots[index], data.IMS_FS, 1), label, "ims", 2000, ZA_2115
    for condition in "healthy", "misaligned", "inner1", "inner2", "outer1", "outer2":
        label = condition[:5] if condition[-1].isdigit() else "healthy"
        for rpm in 1200, 1800, 2400, 3000:
            windows = split_into_seconds(data.load_rotor(condition, rpm)[1], data.ROTOR_FS, 2)
            yield windows, label, "rotor", rpm, ROTOR_BEARING


@cache
def load_four_machines() -> MachineWindows:
    windows, *columns = zip(*_iter_recordings(), strict=True)
    counts = list(map(len, windows))
    return MachineWindows(np.vstack(windows), *(np.repeat(column, counts) for column in columns))


def load_unseen_machines() -> dict[str, np.ndarray]:
    """Return windows of machines other than those of `load_four_machines`."""
    gears = [data.load_gearbox(c, load) for c in ("healthy", "broken") for load in (0, 50, 90)]
    engines = [data.load_engine(c, rpm) for c in ("normal", "lean") for rpm in (1500, 2500)]
    pinion = data.load_archive("gearbox/pinion23")["acceleration"].astype(float)
    return {
        "gearbox": np.vstack([split_into_seconds(x, data.GEARBOX_FS, 2) for x in gears]),
        "engine": np.vstack([split_into_seconds(x, fs, 3) for fs, x in engines]),
        "pinion": np.vstack([split_into_seconds(x, 25_600, 4) for x in pinion]),
        "car": split_into_seconds(
            data.load_archive("runup/car")["pascal"].astype(float), 44_100, 12
        ),
    }


def measure_unseen_machine_acceptance() -> float:
    """Return the fraction of unseen machines' windows that a level-independent model calls ok."""
    training_set = load_four_machines()
    model = judder.FaultClassifier(FS).fit(
        standardize_windows(training_set.windows), training_set.labels, training_set.machines
    )
    verdicts = model.diagnose(np.vstack(list(load_unseen_machines().values())))
    return float(np.mean([verdict.status == "ok" for verdict in verdicts]))


def load_rotor_runs() -> MachineWindows:
    """Return four windows of three axes from each run, with its speed as its group."""
    conditions = sorted({key.rpartition("_")[0] for key in data.load_archive("rotor/unloaded")})
    runs = [(condition, rpm) for condition in conditions for rpm in range(600, 3001, 600)]
    windows = [judder.windows(data.load_rotor(*run), 10_000)[:, :4].swapaxes(0, 1) for run in runs]
    labels, speeds = (np.repeat(column, 4) for column in zip(*runs, strict=True))
    return MachineWindows(
        np.vstack(windows), labels, speeds, speeds, np.full(len(labels), ROTOR_BEARING)
    )


def load_cwru_by_fault_size() -> MachineWindows:
    """Return the windows of the cwru-new-bearing protocol, with the fault size as the group."""
    files = data.list_cwru_faults()
    windows = np.vstack([judder.windows(data.load_cwru(file.number), 4096)[:10] for file in files])
    columns = zip(*((file.fault, file.size, file.rpm, SKF_6205) for file in files), strict=True)
    return MachineWindows(
        standardize_windows(windows), *(np.repeat(column, 10) for column in columns)
    )
