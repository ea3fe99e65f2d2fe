"""Stratified cross-validation folds that keep each group in one fold."""

from typing import Any

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from judder.errors import InputError
from judder.validation import IntArray

MIN_WINDOWS_PER_CLASS = 4


def assign_folds(
    labels: list[Any], class_indices: IntArray, groups: IntArray, n_folds: int
) -> tuple[IntArray, list[Any]]:
    """Return each window's fold, and the labels with one group, which are split by time."""
    class_sizes = np.bincount(class_indices)
    _check_class_sizes(labels, class_sizes)
    group_counts = np.bincount(np.unique([class_indices, groups], axis=1)[0])
    n_folds = min(n_folds, *np.where(group_counts > 1, group_counts, class_sizes).tolist())
    folds = np.empty(len(class_indices), int)
    if len(grouped := np.flatnonzero(group_counts[class_indices] > 1)):
        splitter = StratifiedGroupKFold(n_folds)
        splits = splitter.split(grouped, class_indices[grouped], groups[grouped])
        for fold, (_, test_indices) in enumerate(splits):
            folds[grouped[test_indices]] = fold
    single_group_classes = np.flatnonzero(group_counts == 1).tolist()
    for class_index in single_group_classes:
        class_size = class_sizes[class_index]
        folds[class_indices == class_index] = np.arange(class_size) * n_folds // class_size
    for class_index, label in enumerate(labels):
        if np.ptp(folds[class_indices == class_index]) == 0:
            raise InputError(
                f"no split by group puts class {label!r} in both the training and the test set; "
                "add a group of that class",
                code="insufficient_data",
                label=label,
            )
    consecutive_folds = np.unique(folds, return_inverse=True)[1]
    return consecutive_folds, [labels[index] for index in single_group_classes]


def _check_class_sizes(labels: list[Any], class_sizes: IntArray) -> None:
    if len(labels) < 2:
        raise InputError(
            "the labels have one class, but cross-validation requires at least 2",
            code="insufficient_data",
            parameter="y",
            actual=len(labels),
            minimum=2,
        )
    if (window_count := int(class_sizes.min())) < MIN_WINDOWS_PER_CLASS:
        label = labels[class_sizes.argmin()]
        raise InputError(
            f"class {label!r} has {window_count} window(s), "
            f"but cross-validation requires at least {MIN_WINDOWS_PER_CLASS}",
            code="insufficient_data",
            label=label,
            actual=window_count,
            minimum=MIN_WINDOWS_PER_CLASS,
        )
