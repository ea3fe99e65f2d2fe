"""A multilayer perceptron that scikit-learn fits, stored as plain arrays."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np

from judder.validation import FloatArray, IntArray

WEIGHT_DECAY = 1.0
MAX_ITERATIONS = 500


@dataclass(frozen=True, eq=False)
class MultilayerPerceptron:
    """A tanh network on standardized features. ``weights[layer]`` has one row per output."""

    feature_means: FloatArray
    feature_scales: FloatArray
    weights: list[FloatArray]
    biases: list[FloatArray]

    @classmethod
    def fit(
        cls,
        features: FloatArray,
        class_indices: IntArray,
        hidden_layers: tuple[int, ...],
        seed: int,
    ) -> Self:
        # Imported here so that prediction does not load scikit-learn.
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.neural_network import MLPClassifier

        means = features.mean(axis=0)
        scales = features.std(axis=0)
        scales[scales < 1e-9] = 1
        balanced = _resample_to_balance(class_indices)
        estimator = MLPClassifier(
            hidden_layers,
            activation="tanh",
            solver="lbfgs",
            alpha=WEIGHT_DECAY,
            max_iter=MAX_ITERATIONS,
            random_state=seed,
        )
        with warnings.catch_warnings():
            # The iteration limit is the intended stopping criterion.
            warnings.simplefilter("ignore", ConvergenceWarning)
            estimator.fit((features[balanced] - means) / scales, class_indices[balanced])
        weights = [coefficients.T.copy() for coefficients in estimator.coefs_]
        return cls(means, scales, weights, list(estimator.intercepts_))

    def compute_scores(self, features: FloatArray) -> FloatArray:
        activations = (features - self.feature_means) / self.feature_scales
        for weights, bias in zip(self.weights, self.biases, strict=True):
            output = np.vecdot(activations[:, None], weights) + bias
            activations = np.tanh(output)
        # A binary classifier has one output, the log odds.
        return output if output.shape[1] > 1 else np.hstack([np.zeros_like(output), output])


def _resample_to_balance(class_indices: IntArray) -> IntArray:
    """Return row indices that oversample every class to the size of the largest."""
    class_rows = [
        np.flatnonzero(class_indices == index) for index in range(class_indices.max() + 1)
    ]
    class_size = max(map(len, class_rows))
    return np.concatenate([np.resize(rows, class_size) for rows in class_rows])
