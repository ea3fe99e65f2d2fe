"""A soft-voting ensemble of one discriminant per feature set, weighted by validation accuracy."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from judder.classification.calibration import (
    compute_balanced_accuracy,
    fit_inverse_temperature,
    log_softmax,
)
from judder.classification.discriminant import ShrinkageLda
from judder.classification.prediction import FEATURE_SET_NAMES, Prediction
from judder.features.spectral import FeatureSets
from judder.validation import BoolArray, FloatArray, IntArray

# Every feature set often has a validation accuracy of 1, which cannot rank them.
PRIOR_WEIGHTS = {
    "fine": 1.0,
    "medium": 0.5,
    "impacts": 1.0,
    "long_impacts": 0.5,
    "modulation": 1.0,
    "level": 1.0,
    "orders": 1.0,
    "envelope_orders": 1.0,
    "kinematic": 3.0,
    "damage": 1.0,
}
ACCURACY_EXPONENT = 4
# Votes are bounded probabilities, so one confidently wrong estimator cannot outvote the rest.
VOTE_INVERSE_TEMPERATURE = 3.0


@dataclass(frozen=True, eq=False)
class SoftVotingEnsemble:
    """``estimators`` and ``weights`` are keyed by the name of the feature set."""

    estimators: dict[str, ShrinkageLda]
    weights: dict[str, float]
    inverse_temperature: float

    @classmethod
    def fit(
        cls,
        feature_sets: FeatureSets,
        class_indices: IntArray,
        clusters: IntArray,
        validation_mask: BoolArray,
    ) -> Self:
        """Calibrate on the validation set, then refit the estimators on all windows."""
        weights, log_votes = _score_on_validation_set(
            feature_sets, class_indices, clusters, validation_mask
        )
        estimators = {
            name: ShrinkageLda.fit(features, class_indices, clusters)
            for name, features in feature_sets.items()
        }
        inverse_temperature = fit_inverse_temperature(log_votes, class_indices[validation_mask])
        return cls(estimators, weights, inverse_temperature)

    def predict(self, feature_sets: FeatureSets, novelty: FloatArray) -> Prediction:
        """Return the calibrated vote, together with the caller's ``novelty`` scores."""
        scores = {
            name: estimator.compute_scores(feature_sets[name])
            for name, estimator in self.estimators.items()
        }
        votes = _compute_weighted_votes(scores, self.weights)
        totals = votes.sum(axis=1)
        winning_votes = votes[np.arange(len(votes)), :, totals.argmax(axis=1)]
        vote_fractions = np.zeros((len(votes), len(FEATURE_SET_NAMES)))
        columns = [FEATURE_SET_NAMES.index(name) for name in scores]
        vote_fractions[:, columns] = winning_votes / totals.max(axis=1)[:, None]
        log_probabilities = log_softmax(self.inverse_temperature * np.log(totals + 1e-12))
        return Prediction.from_log_probabilities(log_probabilities, novelty, vote_fractions)


def select_lda_targets(
    feature_sets: FeatureSets,
    class_indices: IntArray,
    clusters: IntArray,
    validation_mask: BoolArray,
) -> IntArray:
    """Return ``class_indices``, unless ``clusters`` gives a higher validation accuracy.

    Pooling a class's speeds or parts makes the discriminants fit what those have in common.
    """

    def compute_accuracy(targets: IntArray) -> float:
        _, votes = _score_on_validation_set(feature_sets, class_indices, targets, validation_mask)
        return compute_balanced_accuracy(votes, class_indices[validation_mask])

    return max((class_indices, clusters), key=compute_accuracy)


def compute_vote_weight(
    feature_set: str, validation_scores: FloatArray, class_indices: IntArray, bias: float = 0
) -> float:
    """Weight a feature set by its balanced accuracy above chance, plus ``bias``."""
    accuracy = compute_balanced_accuracy(validation_scores, class_indices)
    above_chance = accuracy - 1 / validation_scores.shape[1]
    return PRIOR_WEIGHTS[feature_set] * max(above_chance + bias, 0.01) ** ACCURACY_EXPONENT


def compute_log_votes(scores: dict[str, FloatArray], weights: dict[str, float]) -> FloatArray:
    return np.log(_compute_weighted_votes(scores, weights).sum(axis=1) + 1e-12)


def _score_on_validation_set(
    feature_sets: FeatureSets, class_indices: IntArray, clusters: IntArray, validation: BoolArray
) -> tuple[dict[str, float], FloatArray]:
    """Fit without the validation set. Return the weights, and the log votes on that set."""
    scores = {}
    weights = {}
    for name, features in feature_sets.items():
        lda = ShrinkageLda.fit(
            features[~validation], class_indices[~validation], clusters[~validation]
        )
        scores[name] = lda.compute_scores(features[validation])
        weights[name] = compute_vote_weight(name, scores[name], class_indices[validation])
    return weights, compute_log_votes(scores, weights)


def _compute_weighted_votes(scores: dict[str, FloatArray], weights: dict[str, float]) -> FloatArray:
    """Return votes of shape (n_windows, n_feature_sets, n_classes) that sum to 1 per window."""
    stacked_scores = np.stack(list(scores.values()), axis=1)
    probabilities = np.exp(log_softmax(VOTE_INVERSE_TEMPERATURE * stacked_scores))
    weight_column = np.array([weights[name] for name in scores])[:, None]
    return probabilities * (weight_column / weight_column.sum())
