"""The per-window output of every fitted classifier, and the interface of a base estimator."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from judder.validation import BoolArray, FloatArray

# Model files and `Verdict.views` use these names. The values appear in `Verdict.reason`.
FEATURE_SET_DESCRIPTIONS = {
    "fine": "high-resolution spectrum",
    "medium": "medium-resolution spectrum",
    "impacts": "short impacts",
    "long_impacts": "long impacts",
    "modulation": "amplitude modulation",
    "residuals": "sparse residuals",
    "entropies": "mode entropies",
    "level": "band levels",
    "orders": "order spectrum",
    "envelope_orders": "envelope order spectrum",
    "kinematic": "bearing fault frequencies",
    "damage": "bearing damage at any frequency",
}
FEATURE_SET_NAMES = tuple(FEATURE_SET_DESCRIPTIONS)


class Prediction(NamedTuple):
    """Arrays with one row per window.

    Attributes
    ----------
    log_probabilities : array of shape (n_windows, n_classes)
        Calibrated log probabilities.
    novelty : array of shape (n_windows,)
        Novelty score. Above 1, the window matches no trained class.
    accepted : bool array of shape (n_windows, n_classes)
        Whether the window passes each class's acceptance threshold.
    vote_fractions : array of shape (n_windows, len(FEATURE_SET_NAMES))
        Each feature set's fraction of the predicted class's vote.
    rms_ratios : array of shape (n_windows,)
        The window's RMS divided by the nearest training RMS of its predicted class.
    is_grown : bool array of shape (n_windows,)
        Whether the window has its class only by that class's `FaultSignature`.
    """

    log_probabilities: FloatArray
    novelty: FloatArray
    accepted: BoolArray
    vote_fractions: FloatArray
    rms_ratios: FloatArray
    is_grown: BoolArray

    @classmethod
    def from_log_probabilities(
        cls, log_probabilities: FloatArray, novelty: FloatArray, vote_fractions: FloatArray
    ) -> Self:
        """Create a prediction with no acceptance thresholds and no RMS check."""
        return cls(
            log_probabilities=log_probabilities,
            novelty=novelty,
            accepted=np.ones(log_probabilities.shape, bool),
            vote_fractions=vote_fractions,
            rms_ratios=np.ones(len(novelty)),
            is_grown=np.zeros(len(novelty), bool),
        )

    @classmethod
    def from_feature_set(
        cls, feature_set: str, log_probabilities: FloatArray, novelty: FloatArray
    ) -> Self:
        """Create the prediction of a classifier that uses a single feature set."""
        one_hot = [float(name == feature_set) for name in FEATURE_SET_NAMES]
        vote_fractions = np.tile(one_hot, (len(novelty), 1))
        return cls.from_log_probabilities(log_probabilities, novelty, vote_fractions)

    @classmethod
    def from_batches(cls, batches: Iterable[Self]) -> Self:
        return cls._make(map(np.concatenate, zip(*batches, strict=True)))

    def select_windows(self, index: Any) -> Self:
        return type(self)(*(array[index] for array in self))


class ChannelClassifier(Protocol):
    """A fitted base estimator for the windows of one channel."""

    @property
    def in_sensor_unit(self) -> bool:
        """Whether it takes windows as measured, and not standardized."""

    @property
    def min_length(self) -> int | None:
        """The minimum window length in samples, or None if that is the training length."""

    def predict(self, windows: FloatArray, with_novelty: bool) -> Prediction: ...
