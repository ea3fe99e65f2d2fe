"""The base estimator of `DMDEntropyClassifier`: a perceptron on the entropies of mrDMD modes."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from judder.classification.calibration import fit_inverse_temperature, log_softmax
from judder.classification.novelty import NoveltyDetector
from judder.classification.papers.network import MultilayerPerceptron
from judder.classification.prediction import Prediction
from judder.classification.validation_split import TrainingSet
from judder.decomposition.dmd import Solver
from judder.decomposition.multiresolution import mrdmd
from judder.features.spectral import extract_novelty_features
from judder.signal.entropy import (
    approximate_entropy,
    dispersion_entropy,
    fuzzy_entropy,
    multiscale_entropy,
    permutation_entropy,
)
from judder.signal.windowing import map_batches, standardize
from judder.validation import FloatArray

type EntropyKind = Literal[
    "approximate", "sample", "multiscale", "fuzzy", "permutation", "dispersion"
]

MIN_WINDOW_LENGTH = 64
# As a fraction of the window's energy.
MODE_ENERGY_FLOOR = 1e-4


@dataclass(frozen=True)
class ModeFeatures:
    """The feature extractor behind `DMDEntropyFeatures`, which documents the parameters.

    ``with_shape_features`` adds kurtosis and spectral entropy, which show impacts and sidebands.
    """

    fs: float
    levels: int
    energy: float
    solver: Solver
    refit: bool
    m: int
    r: float
    entropy_only: bool
    with_shape_features: bool = False
    entropy: EntropyKind = "approximate"
    scales: int = 5

    def extract(self, windows: FloatArray) -> FloatArray:
        return map_batches(self._extract_batch, windows)

    def _extract_batch(self, windows: FloatArray) -> FloatArray:
        result = mrdmd(
            standardize(windows)[0],
            self.fs,
            levels=self.levels,
            energy=self.energy,
            solver=self.solver,
            refit=self.refit,
        )
        entropies = self._compute_entropies(result.modes).reshape(len(windows), -1)
        if self.entropy_only:
            return entropies
        energies_db = 10 * np.log10(np.mean(result.modes**2, axis=-1) + MODE_ENERGY_FLOOR)
        features = [entropies, result.frequencies, energies_db]
        if self.with_shape_features:
            # The assignment of poles to modes is unstable, so the whole window's features are
            # repeated to give them a comparable weight.
            repeat_count = max(1, result.modes.shape[1] // 2)
            features.append(_extract_shape_features(result.modes))
            features.append(np.tile(_extract_shape_features(windows[:, None]), repeat_count))
        return np.hstack(features)

    def _compute_entropies(self, modes: FloatArray) -> FloatArray:
        match self.entropy:
            case "approximate":
                return np.asarray(approximate_entropy(modes, m=self.m, r=self.r))
            case "fuzzy":
                return np.asarray(fuzzy_entropy(modes, m=self.m, r=self.r))
            case "permutation":
                return np.asarray(permutation_entropy(modes, order=self.m + 1))
            case "dispersion":
                return np.asarray(dispersion_entropy(modes, m=self.m))
            case "sample" | "multiscale":
                scale_count = self.scales if self.entropy == "multiscale" else 1
                values = multiscale_entropy(modes, scales=scale_count, m=self.m, r=self.r)
                # Estimators need finite features, so no match counts as the largest finite value.
                counts = modes.shape[-1] // np.arange(1, scale_count + 1) - self.m
                return np.asarray(np.fmin(values, np.log(counts * (counts - 1) / 2)))


def _extract_shape_features(signals: FloatArray) -> FloatArray:
    """Return the log kurtosis, then the spectral entropy, of each signal of each window."""
    standardized = standardize(signals)[0]
    power = np.abs(np.fft.rfft(standardized * np.hanning(standardized.shape[-1]))) ** 2 + 1e-12
    power /= power.sum(axis=-1, keepdims=True)
    kurtosis = np.mean((standardized * standardized) ** 2, axis=-1)
    return np.hstack([np.log1p(kurtosis), -np.vecdot(power, np.log(power))])


@dataclass(frozen=True, eq=False)
class EntropyNetwork:
    extractor: ModeFeatures
    network: MultilayerPerceptron
    inverse_temperature: float
    novelty_detector: NoveltyDetector

    min_length = None
    in_sensor_unit = False

    @classmethod
    def fit(
        cls,
        training: TrainingSet,
        extractor: ModeFeatures,
        hidden_layers: tuple[int, ...],
        seed: int,
    ) -> Self:
        class_indices = training.class_indices
        validation = training.validation_mask
        features = extractor.extract(training.windows)
        novelty_features = map_batches(extract_novelty_features, training.windows)
        calibration_network = MultilayerPerceptron.fit(
            features[~validation], class_indices[~validation], hidden_layers, seed
        )
        scores = calibration_network.compute_scores(features[validation])
        return cls(
            extractor=extractor,
            network=MultilayerPerceptron.fit(features, class_indices, hidden_layers, seed),
            inverse_temperature=fit_inverse_temperature(scores, class_indices[validation]),
            novelty_detector=NoveltyDetector.fit(novelty_features, class_indices),
        )

    def predict(self, windows: FloatArray, with_novelty: bool) -> Prediction:
        scores = self.network.compute_scores(self.extractor.extract(windows))
        novelty: FloatArray = np.zeros(len(windows))
        if with_novelty:
            novelty = self.novelty_detector.score(extract_novelty_features(windows))
        log_probabilities = log_softmax(self.inverse_temperature * scores)
        return Prediction.from_feature_set("entropies", log_probabilities, novelty)
