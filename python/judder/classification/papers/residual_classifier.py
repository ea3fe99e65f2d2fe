"""The base class of `SparseResidualClassifier` and `ModeResidualClassifier`."""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from judder.classification.channel_ensemble import ChannelEnsemble
from judder.classification.estimator import WindowClassifier
from judder.classification.noise_experts import NoiseRoutedClassifier
from judder.classification.papers.residual_models import FrameResidualModel, ModeResidualModel
from judder.features.dictionaries import Dictionaries, DictionaryConfig
from judder.results import Result
from judder.signal.windowing import map_batches
from judder.sparse.omp import MAX_ATOM_COUNT, validate_sparsity
from judder.validation import FloatArray, validate_int

# The minimum of each parameter, and its maximum if it has one.
PARAMETER_BOUNDS = {
    "atom_length": (16, 8192),
    "n_atoms": (1, MAX_ATOM_COUNT),
    "n_nonzero": (1,),
    "n_iter": (1,),
    "n_vectors": (1,),
    "whitening": (0, 1024),
}


@dataclass(frozen=True, eq=False)
class Residuals(Result):
    """The sparse-coding residual of each window under each class's dictionary.

    Attributes
    ----------
    rms : array of shape (n_windows, n_labels)
        RMS residuals.
    labels : list
        Class label of each column, or ``["shared"]`` for a shared dictionary.
    thresholds : array of shape (n_labels,) or None
        Residual below which each class accepts a window. Only `ModeResidualClassifier` has them.
    """

    rms: FloatArray
    labels: list[Any]
    thresholds: FloatArray | None


def override_config(base: DictionaryConfig, overrides: dict[str, Any]) -> DictionaryConfig:
    """Validate the ``overrides``, and apply them to ``base``."""
    validated = {
        name: validate_int(value, name, *PARAMETER_BOUNDS[name])
        for name, value in overrides.items()
    }
    config = base._replace(**validated)
    validate_sparsity(config.n_nonzero, (config.n_atoms, config.atom_length))
    return config


class ResidualClassifier(WindowClassifier):
    """A classifier that exposes its dictionaries and their residuals."""

    @property
    def dictionaries_(self) -> Dictionaries:
        return self._get_first_channel_model().dictionaries

    def residuals(self, X: ArrayLike) -> Residuals:
        """Compute the RMS residual of each window under each dictionary.

        `ModeResidualClassifier` returns them in the sensor's unit, and `SparseResidualClassifier`
        for standardized windows. With several channels, the residuals and the fitted attributes
        are those of the first channel.

        Parameters
        ----------
        X : array of shape (n_windows, length) or (n_windows, n_channels, length)
            Windows sampled at ``fs``.

        Returns
        -------
        Residuals
        """
        segments, segment_count = self.get_fitted_model().segment_windows(X)
        model = self._get_first_channel_model()
        first_channel = np.ascontiguousarray(segments.samples[:, 0])
        residuals = map_batches(model.compute_residuals, first_channel)
        residuals = residuals.reshape(-1, segment_count, residuals.shape[1])
        rms = np.sqrt(np.mean(residuals**2, axis=1))
        labels = self.classes_.tolist() if rms.shape[1] > 1 else ["shared"]
        return Residuals(rms, labels, model.thresholds)

    def _get_first_channel_model(self) -> FrameResidualModel | ModeResidualModel:
        estimator = cast(ChannelEnsemble, self.model_.predictor).estimators[0]
        if isinstance(estimator, NoiseRoutedClassifier):
            estimator = estimator.clean_estimator
        return cast(FrameResidualModel | ModeResidualModel, estimator)
