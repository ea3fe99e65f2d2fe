"""The VMD paper's classifier, as published."""

from typing import cast

import numpy as np

from judder.classification.papers.residual_classifier import ResidualClassifier, override_config
from judder.classification.papers.residual_models import ModeResidualModel
from judder.classification.validation_split import TrainingSet
from judder.features.dictionaries import DictionaryConfig
from judder.validation import FloatArray, validate_int

PAPER_CONFIG = DictionaryConfig(
    atom_length=200, n_atoms=600, n_nonzero=6, n_iter=100, n_vectors=1200
)


class ModeResidualClassifier(ResidualClassifier):
    """The VMD paper's method: one K-SVD dictionary per class, fitted to adaptive VMD modes.

    The predicted class has the smallest RMS residual, in the sensor's unit. `diagnose` accepts it
    if that residual is below 0.95 times the smallest residual of the other classes' validation
    windows under the same dictionary.

    The VMD parameters are searched on a window of the normal class, which is taken to be the one
    with the lowest RMS, or with the lowest kurtosis if the windows are normalized.

    Parameters
    ----------
    fs : float
        Sample rate of the windows in Hz.
    atom_length : int
        Number of samples in an atom, after decimation.
    n_atoms : int
        Number of atoms in each dictionary.
    n_nonzero : int
        Maximum number of atoms that encode one frame.
    n_iter : int
        Number of K-SVD iterations.
    n_vectors : int
        Number of training frames per class.
    whitening : int
        Order of the filter that whitens the mean training spectrum. The paper has none (0).
    decimation : int
        Downsampling factor before coding. An atom spans ``atom_length * decimation`` samples.
    random_state : int or None
        Seed of the VMD parameter search, the frame sampling and K-SVD.

    Attributes
    ----------
    thresholds_ : array of shape (n_labels,)
        RMS residual below which each class accepts a window, in the sensor's unit.

    See Also
    --------
    SparseResidualClassifier : A far more accurate classifier on sparse residuals.

    References
    ----------
    "A Condition-Monitoring Approach for Diesel Engines Based on an Adaptive VMD and Sparse
    Representation Theory", Energies 15(9), 3315, 2022.
    """

    def __init__(
        self,
        fs: float,
        *,
        atom_length: int = PAPER_CONFIG.atom_length,
        n_atoms: int = PAPER_CONFIG.n_atoms,
        n_nonzero: int = PAPER_CONFIG.n_nonzero,
        n_iter: int = PAPER_CONFIG.n_iter,
        n_vectors: int = PAPER_CONFIG.n_vectors,
        whitening: int = 0,
        decimation: int = 1,
        random_state: int | None = 0,
    ) -> None:
        self.fs = fs
        self.atom_length = atom_length
        self.n_atoms = n_atoms
        self.n_nonzero = n_nonzero
        self.n_iter = n_iter
        self.n_vectors = n_vectors
        self.whitening = whitening
        self.decimation = decimation
        self.random_state = random_state

    @property
    def thresholds_(self) -> FloatArray:
        return cast(ModeResidualModel, self._get_first_channel_model()).thresholds

    def _get_config(self) -> DictionaryConfig:
        overrides = {name: getattr(self, name) for name in DictionaryConfig._fields}
        return override_config(PAPER_CONFIG, overrides)

    def _get_min_training_length(self) -> int:
        return self._get_config().atom_length * validate_int(self.decimation, "decimation", 1)

    def _fit_channel(self, training: TrainingSet) -> ModeResidualModel:
        rng = np.random.default_rng(self.random_state)
        return ModeResidualModel.fit(training, self._get_config(), int(self.decimation), rng)
