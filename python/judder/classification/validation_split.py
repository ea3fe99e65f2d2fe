"""The training set, and the validation subset that calibrates weights and thresholds."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from judder.validation import BoolArray, FloatArray, IntArray

VALIDATION_FRACTION = 0.25
MAX_VALIDATION_FRACTION = 0.55


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The standardized ``windows`` of one channel, with their ``rms`` before standardization.

    ``report_progress`` takes the completed fraction of the fit.
    """

    windows: FloatArray
    class_indices: IntArray
    validation_mask: BoolArray
    rms: FloatArray
    report_progress: Callable[[float], object]

    @property
    def n_classes(self) -> int:
        return int(self.class_indices.max()) + 1

    @property
    def window_length(self) -> int:
        return self.windows.shape[1]

    def scale_progress(self, start: float, stop: float) -> Self:
        """Return a copy for one stage of the fit, whose progress maps to ``start`` to ``stop``."""

        def report_progress(fraction: float) -> None:
            self.report_progress(start + fraction * (stop - start))

        return replace(self, report_progress=report_progress)


def split_validation_set(class_indices: IntArray, groups: IntArray | None) -> BoolArray:
    """Mask about a quarter of each class: whole groups if possible, else contiguous blocks."""
    if groups is None:
        mask = np.zeros(len(class_indices), bool)
    else:
        mask = _select_validation_groups(class_indices, groups)
    for class_index in np.setdiff1d(class_indices, class_indices[mask]):
        indices = np.flatnonzero(class_indices == class_index)
        # Several blocks, because a class often consists of several concatenated recordings.
        block_count = min(len(indices), 4 * int(np.clip(len(indices) // 16, 1, 8)))
        blocks = np.arange(len(indices)) * block_count // len(indices)
        mask[indices[(block_count - 1 - blocks) % 4 == 0]] = True
    return mask


def _select_validation_groups(class_indices: IntArray, groups: IntArray) -> BoolArray:
    window_counts = np.zeros((groups.max() + 1, class_indices.max() + 1))
    np.add.at(window_counts, (groups, class_indices), 1)
    group_fractions = window_counts / window_counts.sum(axis=0)
    selected_fractions = np.zeros(window_counts.shape[1])
    selected_groups = []
    for group in np.random.default_rng(0).permutation(len(group_fractions)):
        fractions = group_fractions[group]
        is_needed = np.any((fractions > 0) & (selected_fractions < 0.8 * VALIDATION_FRACTION))
        if is_needed and np.all(selected_fractions + fractions <= MAX_VALIDATION_FRACTION):
            selected_fractions += fractions
            selected_groups.append(group)
    return np.isin(groups, selected_groups)
