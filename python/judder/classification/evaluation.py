"""Grouped cross-validation, which keeps each recording in one fold."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn import config_context, get_config
from sklearn.base import clone
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support
from sklearn.utils.metadata_routing import MetadataRouter, get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from judder.classification.batch import broadcast_bearings
from judder.classification.duplicates import find_duplicate_windows
from judder.classification.estimator import as_window_column
from judder.classification.folds import assign_folds
from judder.diagnostics import Diagnostic, get_messages
from judder.errors import InputError, InputTypeError
from judder.results import Result
from judder.validation import (
    FloatArray,
    IntArray,
    as_channel_windows,
    as_window_speeds,
    validate_int,
)

type Split = Literal["group", "time", "mixed"]


@dataclass(frozen=True, eq=False)
class Evaluation(Result):
    """Cross-validation scores, computed from the out-of-fold predictions of all windows.

    Attributes
    ----------
    accuracy : float
        Fraction of the windows that were classified correctly.
    labels : list
        The classes, in the order of the per-class arrays.
    confusion : array of shape (n_labels, n_labels)
        Confusion matrix: window counts by true label (row) and predicted label (column).
    precision, recall, f1 : array of shape (n_labels,)
        Precision, recall and F1 score of each class, from 0 to 1.
    support : array of shape (n_labels,)
        Number of windows of each class.
    split : {"group", "time", "mixed"}
        Whether the folds are whole groups, blocks of time, or differ by class.
    caveat : str or None
        Why a split by time overstates generalization. None if ``split`` is ``"group"``.
    fold_accuracies : array of shape (n_folds,)
        Accuracy on each test fold.
    folds : array of shape (n_windows,)
        Index of each window's test fold.
    predictions : array of shape (n_windows,)
        Out-of-fold predicted label of each window.
    diagnostics : tuple of Diagnostic
        From `evaluate_manifest`: the settings, and what was converted or excluded.
    notes : tuple of str
        The messages of ``diagnostics``.
    """

    accuracy: float
    labels: list[Any]
    confusion: IntArray
    precision: FloatArray
    recall: FloatArray
    f1: FloatArray
    support: IntArray
    split: Split
    caveat: str | None
    fold_accuracies: FloatArray
    folds: IntArray = field(repr=False)
    predictions: NDArray[Any] = field(repr=False)
    diagnostics: tuple[Diagnostic, ...] = field(default=(), repr=False)

    @property
    def notes(self) -> tuple[str, ...]:
        return get_messages(self.diagnostics)

    def as_dict(self) -> dict[str, Any]:
        """Return the fields, ``notes``, and ``classes``, which groups the scores by label."""
        result = super().as_dict()
        classes = [
            {
                "label": label,
                "precision": result["precision"][index],
                "recall": result["recall"][index],
                "f1": result["f1"][index],
                "windows": result["support"][index],
            }
            for index, label in enumerate(result["labels"])
        ]
        return result | {"notes": list(self.notes), "classes": classes}


def evaluate(
    model: Any,
    X: ArrayLike,
    y: ArrayLike,
    groups: ArrayLike | None = None,
    *,
    rpm: Any = None,
    bearing: Any = None,
    n_folds: int = 5,
    on_fold: Callable[[int, int], object] | None = None,
) -> Evaluation:
    """Cross-validate a classifier so that no group is in both the training and the test set.

    A class with one group, as every class has without ``groups``, is split into blocks of time
    instead, so its windows must be in time order and not overlap. Duplicate windows share a fold.

    Parameters
    ----------
    model : classifier
        A scikit-learn classifier. It is cloned for each fold. A `Pipeline` routes ``groups``,
        ``rpm`` and ``bearing`` to the steps that request them, as judder's classifiers do.
    X : array of shape (n_windows, length) or (n_windows, n_channels, length)
        Windows to classify.
    y : array of shape (n_windows,)
        Class label of each window.
    groups : array of shape (n_windows,), optional
        Recording, part or machine of each window.
    rpm : float or array, optional
        Shaft speed in rpm, shaped as for `FaultClassifier.fit`. Passed to ``fit`` and ``predict``.
    bearing : Bearing or Machine, or one per window, optional
        Bearing geometry. Passed to ``fit`` and ``predict``.
    n_folds : int
        Maximum number of folds. There are fewer if a class has fewer groups.
    on_fold : callable, optional
        Called as ``on_fold(completed, total)`` after each fold.

    Returns
    -------
    Evaluation

    See Also
    --------
    evaluate_manifest : Cross-validate on the files that a manifest lists.

    Examples
    --------
    >>> from judder import SparseResidualClassifier, windows
    >>> from judder.datasets import simulate_bearing
    >>> runs = [(fault, seed) for fault in ("normal", "outer") for seed in (0, 1)]
    >>> X = np.vstack([windows(simulate_bearing(fault, rng=seed), 1200) for fault, seed in runs])
    >>> y, groups = np.repeat([fault for fault, _ in runs], 10), np.repeat(range(4), 10)
    >>> result = evaluate(SparseResidualClassifier(fs=12_000), X, y, groups)
    >>> result.split, result.accuracy
    ('group', 1.0)
    """
    if not hasattr(model, "fit"):
        raise InputTypeError(
            "`model` must be a classifier, such as FaultClassifier(fs=...), "
            f"not {type(model).__name__}",
            parameter="model",
        )
    samples = as_channel_windows(X, 2)
    windows = samples[:, 0] if samples.shape[1] == 1 else samples
    metadata: dict[str, NDArray[Any]] = {}
    if rpm is not None:
        metadata["rpm"] = as_window_speeds(rpm, windows.shape)
    if bearing is not None:
        metadata["bearing"] = broadcast_bearings(bearing, len(windows))
    y_true = as_window_column(y, "y", len(windows))
    classes, class_indices = np.unique(y_true, return_inverse=True)
    groups = class_indices if groups is None else as_window_column(groups, "groups", len(windows))

    first_indices = find_duplicate_windows(samples[:, 0])
    _check_duplicate_labels(class_indices, first_indices)
    group_indices = _merge_groups_with_duplicates(groups, first_indices)
    unique_indices, inverse = np.unique(first_indices, return_inverse=True)
    unique_folds, time_split_labels = assign_folds(
        classes.tolist(),
        class_indices[unique_indices],
        group_indices[unique_indices],
        validate_int(n_folds, "n_folds", 2),
    )
    folds = unique_folds[inverse]

    fit_metadata, is_routed = _select_fit_metadata(model, metadata | {"groups": group_indices})
    y_pred = np.empty_like(y_true)
    fold_count = int(folds.max()) + 1
    for fold in range(fold_count):
        train = folds != fold
        fit_params = {name: values[train] for name, values in fit_metadata.items()}
        predict_params = {name: values[~train] for name, values in metadata.items()}
        with config_context(
            enable_metadata_routing=is_routed or get_config()["enable_metadata_routing"]
        ):
            estimator = clone(model).fit(windows[train], y_true[train], **fit_params)
            y_pred[~train] = estimator.predict(windows[~train], **predict_params)
        if on_fold:
            on_fold(fold + 1, fold_count)
    return _score_predictions(y_true, y_pred, folds, time_split_labels)


def _select_fit_metadata(
    model: Any, metadata: dict[str, NDArray[Any]]
) -> tuple[dict[str, NDArray[Any]], bool]:
    """Return the metadata that ``model.fit`` takes, and whether it requires metadata routing."""
    with config_context(enable_metadata_routing=True):
        try:
            routing = get_routing_for_object(model)
        except NotImplementedError:
            routing = None
    is_router = isinstance(routing, MetadataRouter)
    if is_router:
        names = routing.consumes("fit", list(metadata))
    else:
        names = {name for name in metadata if has_fit_parameter(model, name)}
    if unused := sorted(metadata.keys() - names - {"groups"}):
        raise InputError(
            f"{type(model).__name__} does not use `{unused[0]}`; omit it, or use FaultClassifier",
            code="conflicting_arguments",
            parameter=unused[0],
        )
    return {name: metadata[name] for name in names}, is_router and bool(names)


def _check_duplicate_labels(class_indices: IntArray, first_indices: IntArray) -> None:
    if len(conflicts := np.flatnonzero(class_indices[first_indices] != class_indices)):
        index = int(conflicts[0])
        raise InputError(
            f"windows {first_indices[index]} and {index} of `X` have the same samples but "
            "different labels; correct `y`, or remove one",
            code="invalid_labels",
            parameter="y",
            index=index,
        )


def _merge_groups_with_duplicates(groups: NDArray[Any], first_indices: IntArray) -> IntArray:
    """Return group indices in which groups that share a duplicate window are one group."""
    names, indices = np.unique(groups, return_inverse=True)
    edges = (indices, indices[first_indices])
    graph = coo_array((np.ones(len(indices)), edges), (len(names), len(names)))
    return connected_components(graph, directed=False)[1][indices]


def _score_predictions(
    y_true: NDArray[Any], y_pred: NDArray[Any], folds: IntArray, time_split_labels: list[Any]
) -> Evaluation:
    classes = np.unique(y_true)
    is_correct = y_pred == y_true
    precision, recall, f1, support = precision_recall_fscore_support(
        y_true, y_pred, labels=classes, average=None, zero_division=0
    )
    split, caveat = _describe_split(time_split_labels, len(classes))
    return Evaluation(
        accuracy=float(is_correct.mean()),
        labels=classes.tolist(),
        confusion=confusion_matrix(y_true, y_pred, labels=classes),
        precision=precision,
        recall=recall,
        f1=f1,
        support=support,
        split=split,
        caveat=caveat,
        fold_accuracies=np.bincount(folds, is_correct) / np.bincount(folds),
        folds=folds,
        predictions=y_pred,
    )


def _describe_split(time_split_labels: list[Any], n_classes: int) -> tuple[Split, str | None]:
    """Return `Evaluation.split` and `Evaluation.caveat`."""
    if not time_split_labels:
        return "group", None
    explanation = (
        "has one recording or group, so it was split by time. The score shows that the model "
        "separates these recordings, not that it generalizes to another day, load or machine."
    )
    if len(time_split_labels) == n_classes:
        return "time", f"Each class {explanation}"
    return "mixed", f"{', '.join(map(str, time_split_labels))} {explanation}"
