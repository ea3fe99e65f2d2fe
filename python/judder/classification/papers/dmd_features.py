"""The DMD paper's features, as a scikit-learn transformer."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from judder.classification.papers.entropy_network import (
    MIN_WINDOW_LENGTH,
    EntropyKind,
    ModeFeatures,
)
from judder.decomposition.dmd import Solver
from judder.decomposition.multiresolution import MAX_LEVEL_COUNT
from judder.signal.entropy import MAX_SCALE_COUNT
from judder.validation import FloatArray, as_channel_windows, validate_choice, validate_int

ENTROPY_PREFIXES = {
    "approximate": "apen",
    "sample": "sampen",
    "multiscale": "mse",
    "fuzzy": "fuzzyen",
    "permutation": "permen",
    "dispersion": "dispen",
}


class DMDEntropyFeatures(TransformerMixin, BaseEstimator):
    """A stateless transformer to the entropy of each `mrdmd` mode of a window.

    Parameters
    ----------
    fs : float
        Sample rate of the windows in Hz.
    levels : int
        Number of `mrdmd` levels. Each window yields ``2 ** (levels - 1)`` modes.
    energy : float
        Fraction of the squared singular values that each DMD retains, which sets its rank.
    solver : {"banded", "exact", "auto"}
        DMD solver; see `mrdmd`.
    refit : bool
        Whether `mrdmd` fits a new DMD at each level, as the paper does.
    m : int
        Embedding dimension of the entropy. The order of `permutation_entropy` is ``m + 1``.
    r : float
        Tolerance of the entropies that have one, relative to each mode's standard deviation.
    entropy_only : bool
        Omit each mode's frequency in Hz and its fraction of the window's energy in dB.
    entropy : {"approximate", "sample", "multiscale", "fuzzy", "permutation", "dispersion"}
        The entropy; the paper uses `approximate_entropy`. A sample or multiscale entropy without
        any match is replaced by the largest finite value for that length.
    scales : int
        Number of scales of `multiscale_entropy`, each of which is a feature of each mode.

    See Also
    --------
    DMDEntropyClassifier : A classifier on these features.

    Examples
    --------
    >>> DMDEntropyFeatures(fs=1000, levels=2).get_feature_names_out().tolist()
    ['apen_0', 'apen_1', 'frequency_0', 'frequency_1', 'share_db_0', 'share_db_1']
    """

    def __init__(
        self,
        fs: float,
        *,
        levels: int = 4,
        energy: float = 0.99,
        solver: Solver = "banded",
        refit: bool = False,
        m: int = 2,
        r: float = 0.2,
        entropy_only: bool = False,
        entropy: EntropyKind = "approximate",
        scales: int = 5,
    ) -> None:
        self.fs = fs
        self.levels = levels
        self.energy = energy
        self.solver = solver
        self.refit = refit
        self.m = m
        self.r = r
        self.entropy_only = entropy_only
        self.entropy = entropy
        self.scales = scales

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Validate the windows, and set ``n_features_in_`` to their length.

        Parameters
        ----------
        X : array of shape (n_windows, length)
            Windows sampled at ``fs``.
        y : None
            Ignored.

        Returns
        -------
        self
        """
        self.n_features_in_ = as_channel_windows(X, MIN_WINDOW_LENGTH, n_channels=1).shape[2]
        return self

    def transform(self, X: ArrayLike) -> FloatArray:
        """Extract the features of each window, in the order of `get_feature_names_out`.

        Parameters
        ----------
        X : array of shape (n_windows, length)
            Windows sampled at ``fs``.

        Returns
        -------
        array of shape (n_windows, n_features)
        """
        validate_choice(self.entropy, "entropy", ENTROPY_PREFIXES)
        windows = as_channel_windows(X, MIN_WINDOW_LENGTH, n_channels=1)[:, 0]
        return ModeFeatures(**self.get_params()).extract(windows)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        prefix = ENTROPY_PREFIXES[validate_choice(self.entropy, "entropy", ENTROPY_PREFIXES)]
        n_modes = 2 ** (validate_int(self.levels, "levels", 1, MAX_LEVEL_COUNT) - 1)
        names = [f"{prefix}_{index}" for index in range(n_modes)]
        if self.entropy == "multiscale":
            scales = range(1, validate_int(self.scales, "scales", 1, MAX_SCALE_COUNT) + 1)
            names = [f"{name}_scale_{scale}" for name in names for scale in scales]
        if not self.entropy_only:
            names += [f"{name}_{i}" for name in ("frequency", "share_db") for i in range(n_modes)]
        return np.array(names, object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags
