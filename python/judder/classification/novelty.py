"""Novelty detection: separating an untrained condition from a trained one at another load."""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

from judder import _core
from judder.classification.discriminant import compute_cluster_means, find_clusters
from judder.classification.validation_split import split_validation_set
from judder.features.spectral import COARSE_SEGMENT_LENGTH
from judder.validation import BoolArray, FloatArray, IntArray

THRESHOLD_FACTOR = 1.1
# The distance that a new load or day moves the features. Another machine is further away.
MAX_DRIFT_DISTANCE = 0.7
SMOOTHING_WIDTH_BINS = 4.0
# A cluster has fine structure if its validation windows reach this cosine similarity.
MIN_FINE_STRUCTURE_SIMILARITY = 0.4
# The fraction of the validation windows' similarity that a new window must reach.
REQUIRED_SIMILARITY_FRACTION = 0.6


def compute_mean_distances(features: FloatArray, prototypes: FloatArray) -> FloatArray:
    return _core.compute_mean_distances(
        np.ascontiguousarray(features, float), np.ascontiguousarray(prototypes, float)
    )


@dataclass(frozen=True, eq=False)
class NoveltyDetector:
    """A nearest-prototype detector on the output of `extract_novelty_features`.

    ``prototypes`` has the mean of each cluster. A window matches one if it is within the distance
    ``threshold``, and the cosine similarity of its spectral fine structure reaches that prototype's
    entry in ``min_similarities``.
    """

    prototypes: FloatArray
    threshold: float
    min_similarities: FloatArray

    @classmethod
    def fit(cls, features: FloatArray, class_indices: IntArray) -> Self:
        """Fit a prototype for every operating point, even one with only two windows."""
        coarse_clusters = find_clusters(features, class_indices, max_depth=6)
        clusters = find_clusters(
            features, coarse_clusters, max_depth=3, min_cluster_size=2, min_variance_reduction=0.5
        )
        return cls.from_clusters(features, class_indices, clusters)

    @classmethod
    def from_clusters(
        cls, features: FloatArray, class_indices: IntArray, clusters: IntArray
    ) -> Self:
        """Fit one prototype per cluster, and calibrate the thresholds on a part of each cluster.

        Holding out a whole speed or machine instead would widen the threshold to accept any other.
        """
        _, cluster_indices, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
        validation = split_validation_set(cluster_indices, None) & (sizes[cluster_indices] > 1)
        means, class_starts, _ = compute_cluster_means(
            features[~validation], class_indices[~validation], clusters[~validation]
        )
        cluster_distances = compute_mean_distances(features[validation], means)
        class_distances = np.minimum.reduceat(cluster_distances, class_starts, axis=1)
        is_true_class = np.eye(len(class_starts), dtype=bool)[class_indices[validation]]
        return cls(
            prototypes=compute_cluster_means(features, class_indices, clusters)[0],
            threshold=_fit_threshold(class_distances, is_true_class),
            min_similarities=_fit_min_similarities(
                features[validation], cluster_indices[validation], means
            ),
        )

    def score(self, features: FloatArray, max_distances: FloatArray | float = np.inf) -> FloatArray:
        """Return scores that exceed 1 for novel windows. ``max_distances`` caps the threshold."""
        thresholds = np.minimum(self.threshold, np.reshape(max_distances, (-1, 1)))
        distances = compute_mean_distances(features, self.prototypes)
        distance_scores = distances / np.maximum(thresholds, 1e-9)
        similarities = np.vecdot(
            _extract_fine_structure(features)[:, None], _extract_fine_structure(self.prototypes)
        )
        similarity_scores = np.where(
            similarities < self.min_similarities, 1 + self.min_similarities - similarities, 0
        )
        return np.maximum(distance_scores, similarity_scores).min(axis=1)


def _fit_threshold(class_distances: FloatArray, is_true_class: BoolArray) -> float:
    """Set the threshold between the within-class and between-class validation distances.

    The within-class distances alone would reject a load that the training set lacks.
    """
    within_class = max(float(np.quantile(class_distances[is_true_class], 0.9)), 1e-3)
    nearest_other = np.where(is_true_class, np.inf, class_distances).min(axis=1)
    between_class = max(float(np.median(nearest_other)), within_class)
    median_distance = np.median(class_distances[is_true_class])
    max_threshold = max(np.hypot(median_distance, MAX_DRIFT_DISTANCE), 1.4 * median_distance)
    return float(min(THRESHOLD_FACTOR * np.sqrt(within_class * between_class), max_threshold))


def _fit_min_similarities(
    features: FloatArray, cluster_indices: IntArray, means: FloatArray
) -> FloatArray:
    similarities = np.vecdot(
        _extract_fine_structure(features), _extract_fine_structure(means)[cluster_indices]
    )
    lower_deciles = np.zeros(len(means))
    for index in np.unique(cluster_indices):
        lower_deciles[index] = np.quantile(similarities[cluster_indices == index], 0.1)
    # A smooth spectrum has no fine structure, so -1 disables its check.
    has_fine_structure = lower_deciles > MIN_FINE_STRUCTURE_SIMILARITY
    return np.where(has_fine_structure, REQUIRED_SIMILARITY_FRACTION * lower_deciles, -1.0)


def _extract_fine_structure(features: FloatArray) -> FloatArray:
    return compute_fine_structure(features[:, 1 : COARSE_SEGMENT_LENGTH // 2])


def compute_fine_structure(spectra: FloatArray) -> FloatArray:
    """Return the log spectra minus their smoothed versions, with a norm of 1.

    Structural resonances cause it, so it identifies a machine regardless of load, speed and noise.
    """
    smoothed = np.vecdot(spectra[:, None], _get_smoothing_matrix(spectra.shape[1]))
    # tanh keeps one strong tone from dominating the comparison.
    fine_structure = np.tanh(spectra - smoothed)
    return fine_structure / (np.linalg.norm(fine_structure, axis=1, keepdims=True) + 1e-12)


@cache
def _get_smoothing_matrix(n_bins: int) -> FloatArray:
    offsets = np.arange(n_bins) - np.arange(n_bins)[:, None]
    weights = np.exp(-0.5 * (offsets / SMOOTHING_WIDTH_BINS) ** 2)
    return weights / weights.sum(axis=1, keepdims=True)
