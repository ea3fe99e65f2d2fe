"""A mixture of experts that routes noisy windows to ensembles fitted on noise-augmented data."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from judder.classification.discriminant import find_clusters
from judder.classification.noise_augmentation import (
    NOISE_SPECTRA,
    generate_colored_noise,
    generate_noisy_windows,
    select_windows_to_augment,
)
from judder.classification.novelty import NoveltyDetector, compute_mean_distances
from judder.classification.prediction import ChannelClassifier, Prediction
from judder.classification.validation_split import TrainingSet
from judder.classification.voting_ensemble import SoftVotingEnsemble
from judder.errors import ModelFileError
from judder.features.spectral import (
    MIN_SPECTRAL_WINDOW_LENGTH,
    FeatureSets,
    extract_novelty_features,
    extract_spectral_features,
    extract_spectral_features_in_batches,
)
from judder.signal.windowing import map_batches
from judder.validation import BoolArray, FloatArray, IntArray

# An expert takes a window only if its distance is below this fraction of the clean distance.
CLEAN_DISTANCE_FACTOR = 0.8
# Real noise falls between the trained spectra and SNR levels.
EXPERT_THRESHOLD_FACTOR = 1.08


@dataclass(frozen=True, eq=False)
class NoiseAugmentedExperts:
    """One expert ensemble for each noise spectrum and SNR level.

    ``novelty_detectors`` has the detector for clean windows, then one per expert.
    ``noise_prototypes`` has the mean novelty features of each noise spectrum alone.
    """

    experts: list[SoftVotingEnsemble]
    novelty_detectors: list[NoveltyDetector]
    noise_prototypes: FloatArray

    def __post_init__(self) -> None:
        # The consistency check of a loaded model exercises only one expert.
        shapes = {detector.prototypes.shape[1:] for detector in self.novelty_detectors}
        has_matching_count = len(self.novelty_detectors) == len(self.experts) + 1
        if shapes != {self.noise_prototypes.shape[1:]} or not has_matching_count:
            raise ModelFileError("the model's components are inconsistent", code="damaged_file")

    @classmethod
    def fit(
        cls,
        training: TrainingSet,
        novelty_features: FloatArray,
        clusters: IntArray,
        lda_targets: IntArray,
        rng: np.random.Generator,
    ) -> Self:
        """``lda_targets`` is what the discriminants separate: class indices or ``clusters``."""
        selected = select_windows_to_augment(
            training.class_indices, training.validation_mask, training.window_length
        )
        windows = training.windows[selected].astype(np.float32)
        class_indices = training.class_indices[selected]
        validation_mask = training.validation_mask[selected]
        experts = []
        detectors = [NoveltyDetector.fit(novelty_features, training.class_indices)]
        noise_prototypes = []
        for completed, noise in enumerate(generate_colored_noise(windows.shape, rng), 1):
            noise_prototypes.append(extract_novelty_features(noise[:16]).mean(axis=0))
            for noisy_windows in generate_noisy_windows(windows, noise, rng):
                features = extract_spectral_features_in_batches(noisy_windows)
                expert = SoftVotingEnsemble.fit(
                    features.feature_sets, class_indices, lda_targets[selected], validation_mask
                )
                detector = NoveltyDetector.from_clusters(
                    features.novelty_features, class_indices, clusters[selected]
                )
                threshold = EXPERT_THRESHOLD_FACTOR * detector.threshold
                experts.append(expert)
                detectors.append(replace(detector, threshold=threshold))
            training.report_progress(completed / len(NOISE_SPECTRA))
        return cls(experts, detectors, np.array(noise_prototypes))

    @property
    def clean_novelty_detector(self) -> NoveltyDetector:
        return self.novelty_detectors[0]

    def predict(
        self,
        novelty_features: FloatArray,
        get_feature_sets: Callable[[BoolArray], FeatureSets],
        predict_clean: Callable[[BoolArray], Prediction],
        with_novelty: bool,
    ) -> Prediction:
        """Route each window to the expert with the nearest prototype, or to ``predict_clean``.

        Both callables take a mask of the windows to process.
        """
        prototypes, starts = self._stacked_prototypes
        prototype_distances = compute_mean_distances(novelty_features, prototypes)
        distances = np.minimum.reduceat(prototype_distances, starts, axis=1)
        distances[:, 0] *= CLEAN_DISTANCE_FACTOR
        routes = distances.argmin(axis=1)
        predictions = []
        for route in sorted(set(routes.tolist())):
            mask = routes == route
            if route == 0:
                predictions.append(predict_clean(mask))
                continue
            novelty: FloatArray = np.zeros(mask.sum())
            if with_novelty:
                novelty = self._score_novelty(route, novelty_features[mask])
            predictions.append(self.experts[route - 1].predict(get_feature_sets(mask), novelty))
        if len(predictions) == 1:
            return predictions[0]
        original_order = np.argsort(np.argsort(routes, kind="stable"))
        return Prediction.from_batches(predictions).select_windows(original_order)

    def _score_novelty(self, route: int, novelty_features: FloatArray) -> FloatArray:
        # Pure noise is near every class at low SNR, but nearer still to a noise prototype.
        noise_distances = compute_mean_distances(novelty_features, self.noise_prototypes)
        return self.novelty_detectors[route].score(novelty_features, noise_distances.min(axis=1))

    @cached_property
    def _stacked_prototypes(self) -> tuple[FloatArray, IntArray]:
        """All detectors' prototypes, and the index of each detector's first."""
        prototypes = [detector.prototypes for detector in self.novelty_detectors]
        return np.vstack(prototypes), np.cumsum([0, *map(len, prototypes[:-1])])


@dataclass(frozen=True, eq=False)
class NoiseRoutedClassifier:
    """Uses ``clean_estimator`` for clean windows and those shorter than ``window_length``."""

    clean_estimator: ChannelClassifier
    noise_experts: NoiseAugmentedExperts
    window_length: int

    in_sensor_unit = False

    @property
    def min_length(self) -> int | None:
        return self.clean_estimator.min_length

    def predict(self, windows: FloatArray, with_novelty: bool) -> Prediction:
        if windows.shape[1] < self.window_length:
            return self.clean_estimator.predict(windows, with_novelty)
        float32_windows = windows.astype(np.float32)
        return self.noise_experts.predict(
            extract_novelty_features(float32_windows),
            lambda mask: extract_spectral_features(float32_windows[mask]).feature_sets,
            lambda mask: self.clean_estimator.predict(windows[mask], with_novelty),
            with_novelty,
        )


def add_noise_experts(
    estimator: ChannelClassifier, training: TrainingSet, rng: np.random.Generator
) -> ChannelClassifier:
    """Wrap ``estimator``, unless the windows are too short for the experts' spectral features."""
    if training.window_length < MIN_SPECTRAL_WINDOW_LENGTH:
        return estimator
    features = map_batches(extract_novelty_features, training.windows)
    clusters = find_clusters(features, training.class_indices)
    experts = NoiseAugmentedExperts.fit(training, features, clusters, training.class_indices, rng)
    return NoiseRoutedClassifier(estimator, experts, training.window_length)
