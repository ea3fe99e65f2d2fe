"""Splits inside the protocols' training folds. Design choices are made on these alone."""

import numpy as np

from trials import protocols
from trials.protocols import Fold, WindowSet, add_noise, standardize_windows


def _split_by_time(fold: Fold, per_recording: int, n_train: int) -> Fold:
    early = np.arange(len(fold.train.labels)) % per_recording < n_train
    return Fold(fold.fs, fold.train.select(early), fold.train.select(~early))


def _get_bearing_indices(train: WindowSet) -> np.ndarray:
    """A new-bearing training fold lists each bearing's four loads together."""
    return np.arange(len(train.labels)) // 40


def split_by_load() -> list[Fold]:
    """Two sizes of each fault, from one load to the other three.

    Validation takes only the samples that come after cwru-load's test windows.
    """
    folds = []
    for fold in protocols.build_cwru_new_bearing_folds():
        labels = _get_bearing_indices(fold.train).astype(str)
        loads = fold.train.settings
        halves = WindowSet(
            standardize_windows(fold.train.windows.reshape(-1, 2048)),
            labels.repeat(2),
            loads.repeat(2),
        )
        late = np.arange(len(halves.labels)) % 20 >= 15
        for training_load in (0, 3):
            is_training_load = halves.settings == training_load
            folds.append(
                Fold(
                    fold.fs,
                    halves.select(is_training_load),
                    halves.select(~is_training_load & late),
                )
            )
    return folds


def split_with_noise(snr_db: float = 0, color: str = "white") -> list[Fold]:
    gain = protocols.NOISE_COLORS[color]
    return [
        fold._replace(test=add_noise(fold.test, snr_db, gain, seed=1)) for fold in split_by_load()
    ]


def split_by_bearing() -> list[Fold]:
    folds = []
    for fold in protocols.build_cwru_new_bearing_folds():
        first = _get_bearing_indices(fold.train) % 2 == 0
        folds += [
            Fold(fold.fs, fold.train.select(mask), fold.train.select(~mask))
            for mask in (first, ~first)
        ]
    return folds


def split_gear_by_time() -> list[Fold]:
    return [_split_by_time(fold, 40, 25) for fold in protocols.build_gear_load_folds()]


def split_engine_by_time() -> list[Fold]:
    (fold,) = protocols.build_engine_time_folds()
    early, late = _split_by_time(fold, 16, 10), _split_by_time(fold, 16, 6)
    return [early, Fold(fold.fs, late.test, late.train)]


def split_by_speed() -> list[Fold]:
    folds = []
    for fold in protocols.build_hit_speed_folds():
        slower = fold.train.settings == fold.train.settings.min()
        folds += [
            Fold(fold.fs, fold.train.select(mask), fold.train.select(~mask))
            for mask in (slower, ~slower)
        ]
    return folds


INNER_SPLITS = {
    "load": split_by_load,
    "noise": split_with_noise,
    "new_bearing": split_by_bearing,
    "gear": split_gear_by_time,
    "engine": split_engine_by_time,
    "speed": split_by_speed,
}
