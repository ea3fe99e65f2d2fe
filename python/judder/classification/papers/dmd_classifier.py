"""Classification by the entropies of multiresolution DMD modes."""

from typing import Self

import numpy as np

from judder.classification.estimator import WindowClassifier
from judder.classification.noise_experts import add_noise_experts
from judder.classification.papers.entropy_network import (
    MIN_WINDOW_LENGTH,
    EntropyNetwork,
    ModeFeatures,
)
from judder.classification.prediction import ChannelClassifier
from judder.classification.validation_split import TrainingSet
from judder.decomposition.dmd import Solver
from judder.validation import validate_int


class DMDEntropyClassifier(WindowClassifier):
    """A multilayer perceptron (back-propagation network) on `DMDEntropyFeatures`.

    Unknown conditions are detected from their spectra; the paper has no such step.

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
        Embedding dimension of `approximate_entropy`.
    r : float
        Tolerance of `approximate_entropy`, as a fraction of each mode's standard deviation.
    entropy_only : bool
        Use only the approximate entropies, as the paper does. Otherwise the features include each
        mode's frequency and energy, and the kurtosis and spectral entropy of each mode and of the
        window; and noisy windows are routed to noise-augmented ensembles as in `FaultClassifier`.
    hidden_layers : tuple of int
        Number of units in each hidden layer.
    random_state : int or None
        Seed of the weight initialization and the noise augmentation.

    See Also
    --------
    FaultClassifier : The recommended classifier.

    Examples
    --------
    >>> from judder.datasets import simulate_gear
    >>> X = [simulate_gear(c, n_samples=1024, rng=i) for c in ("normal", "wear") for i in range(9)]
    >>> model = DMDEntropyClassifier(fs=2000).fit(X, ["normal"] * 9 + ["wear"] * 9)
    >>> model.predict([simulate_gear("wear", n_samples=1024, rng=99)]).tolist()
    ['wear']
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
        hidden_layers: tuple[int, ...] = (20, 30),
        random_state: int | None = 0,
    ) -> None:
        self.fs = fs
        self.levels = levels
        self.energy = energy
        self.solver = solver
        self.refit = refit
        self.m = m
        self.r = r
        self.entropy_only = entropy_only
        self.hidden_layers = hidden_layers
        self.random_state = random_state

    @classmethod
    def paper(cls, fs: float) -> Self:
        """Return a classifier configured as in the paper.

        The paper is Dang, Lv, Li and Wei, Shock and Vibration 2019, 3262818.

        Parameters
        ----------
        fs : float
            Sample rate of the windows in Hz.

        Returns
        -------
        DMDEntropyClassifier
        """
        return cls(fs, refit=True, entropy_only=True)

    def _get_min_training_length(self) -> int:
        return MIN_WINDOW_LENGTH

    def _fit_channel(self, training: TrainingSet) -> ChannelClassifier:
        hidden_layers = tuple(
            validate_int(size, "hidden_layers", 1, 4096) for size in np.ravel(self.hidden_layers)
        )
        seed = int(np.random.default_rng(self.random_state).integers(2**31))
        extractor = ModeFeatures(
            fs=self.fs,
            levels=self.levels,
            energy=self.energy,
            solver=self.solver,
            refit=self.refit,
            m=self.m,
            r=self.r,
            entropy_only=self.entropy_only,
            with_shape_features=not self.entropy_only,
        )
        estimator = EntropyNetwork.fit(training, extractor, hidden_layers, seed)
        if self.entropy_only:
            return estimator
        rng = np.random.default_rng(seed)
        return add_noise_experts(estimator, training.scale_progress(0.7, 1), rng)
