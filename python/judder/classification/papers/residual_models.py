"""The two base estimators that classify by sparse-coding residuals."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from judder.classification.calibration import fit_inverse_temperature, log_softmax
from judder.classification.discriminant import ShrinkageLda, find_clusters
from judder.classification.novelty import NoveltyDetector
from judder.classification.papers.dictionary_search import (
    fit_dictionaries,
    search_dictionary_configs,
)
from judder.classification.papers.mode_dictionaries import fit_mode_dictionaries
from judder.classification.prediction import Prediction
from judder.classification.validation_split import TrainingSet
from judder.features.dictionaries import Dictionaries, DictionaryConfig, Preprocessor
from judder.features.residuals import extract_residual_features
from judder.features.spectral import extract_novelty_features
from judder.signal.windowing import map_batches, split_into_frames, standardize
from judder.validation import FloatArray, IntArray, as_rows

PAPER_THRESHOLD_FACTOR = 0.95


@dataclass(frozen=True, eq=False)
class _ResidualModel:
    """``inverse_temperature`` applies at ``window_length``, and scales with a window's length."""

    dictionaries: Dictionaries
    inverse_temperature: float
    window_length: int

    @property
    def min_length(self) -> int:
        return self.dictionaries.min_length

    def _calibrate_scores(self, scores: FloatArray, length: int) -> FloatArray:
        """Return log probabilities for windows of ``length`` samples."""
        return log_softmax(self.inverse_temperature * length / self.window_length * scores)


@dataclass(frozen=True, eq=False)
class FrameResidualModel(_ResidualModel):
    """A linear discriminant on residual features.

    Spectra of shorter windows have more variance, so there is one novelty detector for each of
    ``novelty_lengths``, the halvings of the window length.
    """

    lda: ShrinkageLda
    novelty_lengths: IntArray
    novelty_detectors: list[NoveltyDetector]
    # False only in models of format 1.
    with_quantiles: bool = True

    thresholds = None
    in_sensor_unit = False

    @classmethod
    def fit(
        cls,
        training: TrainingSet,
        configs: list[DictionaryConfig],
        *,
        decimation: int | None,
        shared: bool,
        rng: np.random.Generator,
    ) -> Self:
        windows = training.windows
        class_indices = training.class_indices
        clusters = find_clusters(map_batches(extract_novelty_features, windows), class_indices)
        best = search_dictionary_configs(
            training, clusters, configs, decimation=decimation, shared=shared, rng=rng
        )
        validation_classes = class_indices[training.validation_mask]

        all_windows = np.ones(len(windows), bool)
        dictionaries = fit_dictionaries(
            training, all_windows, best.config, decimation=best.decimation, shared=shared, rng=rng
        )
        extract = partial(extract_residual_features, dictionaries, with_quantiles=True)
        features = map_batches(extract, windows)
        halvings = np.arange(int(np.log2(training.window_length / dictionaries.min_length)) + 1)
        lengths = np.unique([dictionaries.min_length, *(training.window_length >> halvings)])
        return cls(
            dictionaries=dictionaries,
            inverse_temperature=fit_inverse_temperature(best.scores, validation_classes),
            window_length=training.window_length,
            lda=ShrinkageLda.fit(features, class_indices, clusters),
            novelty_lengths=lengths,
            novelty_detectors=[_fit_novelty_detector(training, length) for length in lengths],
        )

    def compute_residuals(self, windows: FloatArray) -> FloatArray:
        return self.dictionaries.compute_rms_residuals(standardize(windows)[0])

    def predict(self, windows: FloatArray, with_novelty: bool) -> Prediction:
        features = extract_residual_features(
            self.dictionaries, windows, with_quantiles=self.with_quantiles
        )
        scores = self.lda.compute_scores(features)
        log_probabilities = self._calibrate_scores(scores, windows.shape[1])
        novelty = self._score_novelty(windows) if with_novelty else np.zeros(len(windows))
        return Prediction.from_feature_set("residuals", log_probabilities, novelty)

    def _score_novelty(self, windows: FloatArray) -> FloatArray:
        index = int(np.searchsorted(self.novelty_lengths, windows.shape[1], "right")) - 1
        segments = as_rows(split_into_frames(windows, int(self.novelty_lengths[index])))
        features = extract_novelty_features(standardize(segments)[0])
        return self.novelty_detectors[index].score(features).reshape(len(windows), -1).mean(axis=1)


def _fit_novelty_detector(training: TrainingSet, length: int) -> NoveltyDetector:
    truncated = standardize(training.windows[:, :length])[0]
    features = map_batches(extract_novelty_features, truncated)
    return NoveltyDetector.fit(features, training.class_indices)


@dataclass(frozen=True, eq=False)
class ModeResidualModel(_ResidualModel):
    """The VMD paper's rule: the class with the smallest RMS residual, if below its threshold."""

    thresholds: FloatArray
    # False only in models of format 1, whose thresholds are for standardized windows.
    in_sensor_unit: bool = True

    @classmethod
    def fit(
        cls,
        training: TrainingSet,
        config: DictionaryConfig,
        decimation: int,
        rng: np.random.Generator,
    ) -> Self:
        windows = training.windows
        class_indices = training.class_indices
        validation = training.validation_mask
        preprocessor = Preprocessor.fit(windows[~validation], decimation, config.whitening)
        rescaled = windows * training.rms[:, None]
        window_sets = [
            rescaled[~validation & (class_indices == index)] for index in range(training.n_classes)
        ]
        dictionaries = fit_mode_dictionaries(preprocessor, window_sets, config, rng)
        residuals = map_batches(dictionaries.compute_rms_residuals, windows[validation])
        residuals = residuals * training.rms[validation, None]
        validation_classes = class_indices[validation]
        is_true_class = np.eye(training.n_classes, dtype=bool)[validation_classes]
        min_other_residuals = np.where(is_true_class, np.inf, residuals).min(axis=0)
        return cls(
            dictionaries=dictionaries,
            inverse_temperature=fit_inverse_temperature(-np.log(residuals), validation_classes),
            window_length=training.window_length,
            thresholds=PAPER_THRESHOLD_FACTOR * min_other_residuals,
        )

    def compute_residuals(self, windows: FloatArray) -> FloatArray:
        standardized, rms = standardize(windows)
        scale = rms[:, None].clip(1e-300) if self.in_sensor_unit else 1
        return self.dictionaries.compute_rms_residuals(standardized) * scale

    def predict(self, windows: FloatArray, with_novelty: bool) -> Prediction:
        residuals = self.compute_residuals(windows)
        ratios = residuals / self.thresholds
        log_probabilities = self._calibrate_scores(-np.log(residuals), windows.shape[1])
        prediction = Prediction.from_feature_set("residuals", log_probabilities, ratios.min(axis=1))
        return prediction._replace(accepted=ratios < 1)
