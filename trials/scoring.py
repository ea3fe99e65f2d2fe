"""Scoring a classifier on a protocol's folds."""

from collections.abc import Callable
from typing import Any

import numpy as np

from trials.protocols import Fold

type ModelFactory = Callable[[float], Any]


class Scorer:
    """Fits once for all the folds that share their training windows."""

    def __init__(self, create_model: ModelFactory) -> None:
        self.create_model = create_model
        self.fitted_models = {}

    def __call__(self, folds: list[Fold]) -> float:
        return 100 * float(np.mean([self.compute_accuracy(fold) for fold in folds]))

    def compute_accuracy(self, fold: Fold) -> float:
        return float(np.mean(self.get_model(fold).predict(fold.test.windows) == fold.test.labels))

    def get_model(self, fold: Fold) -> Any:
        key = hash(fold.train.windows.tobytes())
        if key not in self.fitted_models:
            self.fitted_models[key] = self.create_model(fold.fs).fit(
                fold.train.windows, fold.train.labels
            )
        return self.fitted_models[key]

    def summarize_verdicts(self, folds: list[Fold]) -> list[float]:
        """Return in percent the windows with status ok, their accuracy and mean confidence."""
        pairs = [
            pair
            for fold in folds
            for pair in zip(
                self.get_model(fold).diagnose(fold.test.windows), fold.test.labels, strict=True
            )
        ]
        ok = [(v.label == label, v.confidence) for v, label in pairs if v.status == "ok"]
        return [100 * len(ok) / len(pairs), *(100 * np.mean(ok, axis=0)).tolist()]


def evaluate_excluded_classes(
    create_model: ModelFactory, folds: list[Fold]
) -> tuple[float, float, float]:
    """Exclude each class from training in turn.

    Returns the mean and the minimum fraction of the excluded class's windows with status unknown,
    and the mean fraction of the other classes' windows with status ok.
    """
    unknown_rates = []
    ok_rates = []
    for fold in folds:
        for label in np.unique(fold.train.labels):
            training_set = fold.train.select(fold.train.labels != label)
            verdicts = (
                create_model(fold.fs)
                .fit(training_set.windows, training_set.labels)
                .diagnose(fold.test.windows)
            )
            status = np.array([verdict.status for verdict in verdicts])
            unknown_rates.append(np.mean(status[fold.test.labels == label] == "unknown"))
            ok_rates.append(np.mean(status[fold.test.labels != label] == "ok"))
    return float(np.mean(unknown_rates)), float(np.min(unknown_rates)), float(np.mean(ok_rates))
