"""The six accuracy protocols. Each tests on a load, speed, part or time unseen in training."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple

import numpy as np

from trials import recordings as data

HIT_CONDITIONS = ("Normal", "IR2", "IR5", "IR8", "OR2", "OR5", "OR8")
HIT_SPEEDS = (600, 900, 1200)
ENGINE_CONDITIONS = ("normal", "lean", "rich", "spark_retard")


class WindowSet(NamedTuple):
    windows: np.ndarray
    labels: np.ndarray
    # The load or speed of each window's recording.
    settings: np.ndarray

    def select(self, mask: np.ndarray) -> WindowSet:
        return WindowSet(*(field[mask] for field in self))


class Fold(NamedTuple):
    fs: float
    train: WindowSet
    test: WindowSet


def standardize_windows(windows: np.ndarray) -> np.ndarray:
    return (windows - windows.mean(axis=1, keepdims=True)) / windows.std(axis=1, keepdims=True)


def split_recordings(
    recordings: Iterable[tuple[np.ndarray, str, int]], length: int, count: int
) -> WindowSet:
    """Return the first ``count`` windows of each (signal, label, setting), standardized."""
    signals, labels, settings = zip(*recordings, strict=True)
    windows = np.vstack([x[: count * length].reshape(count, length) for x in signals])
    return WindowSet(
        standardize_windows(windows), np.repeat(labels, count), np.repeat(settings, count)
    )


def add_noise(
    clean: WindowSet, snr_db: float, gain: Callable | None = None, seed: int = 0
) -> WindowSet:
    """Add noise at ``snr_db``. ``gain`` maps cycles per sample to the noise amplitude."""
    noise = np.random.default_rng(seed).normal(size=clean.windows.shape)
    if gain is not None:
        length = noise.shape[1]
        frequencies = np.fft.rfftfreq(length).clip(1 / length)
        noise = standardize_windows(np.fft.irfft(np.fft.rfft(noise) * gain(frequencies), length))
    return clean._replace(windows=standardize_windows(clean.windows + 10 ** (-snr_db / 20) * noise))


@cache
def build_cwru_load_folds() -> list[Fold]:
    def select_windows(loads: set[int], count: int) -> WindowSet:
        files = [file for file in data.list_cwru_faults() if file.load in loads]
        return split_recordings(
            ((data.load_cwru(f.number), f.label, f.load) for f in files), 2048, count
        )

    return [
        Fold(data.CWRU_FS, select_windows({load}, 40), select_windows({0, 1, 2, 3} - {load}, 15))
        for load in (0, 3)
    ]


def build_cwru_noise_folds() -> list[Fold]:
    return [fold._replace(test=add_noise(fold.test, 0)) for fold in build_cwru_load_folds()]


def build_cwru_new_bearing_folds() -> list[Fold]:
    def select_windows(sizes: set[str]) -> WindowSet:
        files = [file for file in data.list_cwru_faults() if file.size in sizes]
        return split_recordings(
            ((data.load_cwru(f.number), f.fault, f.load) for f in files), 4096, 10
        )

    sizes = {file.size for file in data.list_cwru_faults()}
    return [
        Fold(data.CWRU_FS, select_windows(sizes - {size}), select_windows({size}))
        for size in sorted(sizes)
    ]


def build_gear_load_folds() -> list[Fold]:
    def select_windows(loads: list[int], count: int) -> WindowSet:
        pairs = [(condition, load) for condition in ("healthy", "broken") for load in loads]
        return split_recordings(((data.load_gearbox(*pair), *pair) for pair in pairs), 2048, count)

    splits = ([0], [50, 70, 90]), ([90], [0, 20, 40])
    return [
        Fold(data.GEARBOX_FS, select_windows(train, 40), select_windows(test, 15))
        for train, test in splits
    ]


def build_engine_time_folds() -> list[Fold]:
    pairs = [(condition, rpm) for condition in ENGINE_CONDITIONS for rpm in (1500, 2500, 3000)]
    fs = data.load_engine(*pairs[0])[0]

    def select_windows(start: int, count: int) -> WindowSet:
        return split_recordings(
            ((data.load_engine(*pair)[1][start:], *pair) for pair in pairs), 8192, count
        )

    return [Fold(fs, select_windows(0, 16), select_windows(3 * fs, 10))]


def build_hit_speed_folds() -> list[Fold]:
    pairs = [(condition, rpm) for condition in HIT_CONDITIONS for rpm in HIT_SPEEDS]
    all_windows = split_recordings(((data.load_hit(*pair), *pair) for pair in pairs), 8192, 15)
    return [
        Fold(
            data.HIT_FS,
            all_windows.select(all_windows.settings != rpm),
            all_windows.select(all_windows.settings == rpm),
        )
        for rpm in HIT_SPEEDS
    ]


PROTOCOLS = {
    "cwru-load": build_cwru_load_folds,
    "cwru-noise": build_cwru_noise_folds,
    "cwru-new-bearing": build_cwru_new_bearing_folds,
    "gear-load": build_gear_load_folds,
    "engine-time": build_engine_time_folds,
    "hit-speed": build_hit_speed_folds,
}

NOISE_COLORS = {
    "white": None,
    "pink": lambda f: f**-0.5,
    "brown": lambda f: 1 / f,
    "blue": lambda f: f**0.5,
    "band": lambda f: np.exp(-0.5 * ((f - 0.15) / 0.06) ** 2),
}
