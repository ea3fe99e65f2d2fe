"""The baseline classifiers that judder's classifiers are compared with."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy import signal, stats
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifierCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from trials.protocols import WindowSet, add_noise


def create_log_spectrum_model() -> Pipeline:
    welch = FunctionTransformer(lambda x: np.log(signal.welch(x, nperseg=256)[1]))
    return make_pipeline(welch, StandardScaler(), LogisticRegression(max_iter=2000))


def create_envelope_forest() -> Pipeline:
    def extract_features(x: np.ndarray) -> np.ndarray:
        envelope = np.abs(signal.hilbert(x))
        spectrum = np.log(signal.welch(envelope, nperseg=1024)[1][:, :128])
        shape = stats.kurtosis(x, axis=1), stats.skew(x, axis=1), abs(x).max(1), abs(x).mean(1)
        return np.column_stack([spectrum, *shape])

    return make_pipeline(
        FunctionTransformer(extract_features), RandomForestClassifier(300, random_state=0)
    )


class MiniRocketRidge:
    def fit(self, windows: np.ndarray, labels: np.ndarray) -> Self:
        from sktime.transformations.panel.rocket import MiniRocket

        self.rocket = MiniRocket(random_state=0)
        ridge = RidgeClassifierCV(alphas=np.logspace(-3, 3, 10))
        self.ridge = make_pipeline(StandardScaler(with_mean=False), ridge)
        self.ridge.fit(np.asarray(self.rocket.fit_transform(windows[:, None])), labels)
        return self

    def predict(self, windows: np.ndarray) -> np.ndarray:
        return self.ridge.predict(np.asarray(self.rocket.transform(windows[:, None])))


class NoiseAugmentedModel:
    """A baseline method that also trains on copies with white noise at 10, 3 and -3 dB."""

    def __init__(self, create_model: Callable[[], Any]) -> None:
        self.model = create_model()

    def fit(self, windows: np.ndarray, labels: np.ndarray) -> Self:
        clean = WindowSet(windows, labels, labels)
        copies = [add_noise(clean, snr, seed=100 + snr).windows for snr in (10, 3, -3)]
        self.model.fit(np.vstack([windows, *copies]), np.tile(labels, 4))
        return self

    def predict(self, windows: np.ndarray) -> np.ndarray:
        return self.model.predict(windows)


BASELINE_METHODS = {
    "Log spectrum, logistic regression": create_log_spectrum_model,
    "The same, trained with noise": lambda: NoiseAugmentedModel(create_log_spectrum_model),
    "Envelope and shape, random forest": create_envelope_forest,
    "MiniRocket, ridge": MiniRocketRidge,
    "MiniRocket, trained with noise": lambda: NoiseAugmentedModel(MiniRocketRidge),
}
