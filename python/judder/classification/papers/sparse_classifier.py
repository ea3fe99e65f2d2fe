"""Classification by the sparse-coding residual under each class's dictionary."""

from typing import Literal

import numpy as np

from judder.classification.noise_experts import add_noise_experts
from judder.classification.papers.dictionary_search import CANDIDATE_CONFIGS
from judder.classification.papers.mode_classifier import ModeResidualClassifier
from judder.classification.papers.residual_classifier import ResidualClassifier, override_config
from judder.classification.papers.residual_models import FrameResidualModel
from judder.classification.prediction import ChannelClassifier
from judder.classification.validation_split import TrainingSet
from judder.features.dictionaries import DictionaryConfig
from judder.validation import validate_int


class SparseResidualClassifier(ResidualClassifier):
    """Fits one K-SVD dictionary per class, and classifies a window by its residual under each.

    The dictionaries are fitted to frames of the windows, and a linear discriminant scores the mean
    log residuals. Unknown conditions are detected from their spectra. Windows shorter than the
    training windows are accepted, down to the span of one atom. Noisy windows are routed to
    noise-augmented ensembles as in `FaultClassifier`.

    With ``"auto"``, the dictionaries start at 128 atoms of 64 samples from 4000 frames, and grow to
    900 atoms of 200 samples from 40,000 frames while validation accuracy improves. Setting
    ``atom_length``, ``n_atoms`` or ``n_nonzero`` disables that search.

    Parameters
    ----------
    fs : float
        Sample rate of the windows in Hz.
    atom_length : int or "auto"
        Number of samples in an atom, after decimation.
    n_atoms : int or "auto"
        Number of atoms in each dictionary.
    n_nonzero : int or "auto"
        Maximum number of atoms that encode one frame.
    n_iter : int
        Number of K-SVD iterations.
    n_vectors : int or "auto"
        Number of training frames per class.
    whitening : int or "auto"
        Order of the filter that whitens the mean training spectrum; 0 for none.
    decimation : int or "auto"
        Downsampling factor before coding, so that an atom spans more time. ``"auto"`` tries 1, 4
        and 16.
    shared_dictionary : bool
        Fit one dictionary for all classes, and classify by atom usage.
    random_state : int or None
        Seed of the frame sampling, K-SVD and the noise augmentation.

    See Also
    --------
    FaultClassifier : The recommended classifier.
    ModeResidualClassifier : The VMD paper's method, as published.

    Examples
    --------
    >>> from judder.datasets import simulate_bearing
    >>> y = ["normal", "outer"] * 10
    >>> X = [simulate_bearing(fault, n_samples=1024, rng=seed) for seed, fault in enumerate(y)]
    >>> model = SparseResidualClassifier(fs=12_000).fit(X, y)
    >>> model.diagnose_recording(simulate_bearing("outer", rng=99), 12_000).label
    'outer'
    """

    def __init__(
        self,
        fs: float,
        *,
        atom_length: int | Literal["auto"] = "auto",
        n_atoms: int | Literal["auto"] = "auto",
        n_nonzero: int | Literal["auto"] = "auto",
        n_iter: int = 5,
        n_vectors: int | Literal["auto"] = "auto",
        whitening: int | Literal["auto"] = "auto",
        decimation: int | Literal["auto"] = "auto",
        shared_dictionary: bool = False,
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
        self.shared_dictionary = shared_dictionary
        self.random_state = random_state

    @staticmethod
    def paper(fs: float) -> ModeResidualClassifier:
        """Return a classifier that follows the VMD paper's method.

        Parameters
        ----------
        fs : float
            Sample rate of the windows in Hz.

        Returns
        -------
        ModeResidualClassifier
        """
        return ModeResidualClassifier(fs)

    def _get_fixed_decimation(self) -> int | None:
        return None if self.decimation == "auto" else validate_int(self.decimation, "decimation", 1)

    def _get_candidate_configs(self) -> list[DictionaryConfig]:
        parameters = {name: getattr(self, name) for name in DictionaryConfig._fields}
        overrides = {
            name: value
            for name, value in parameters.items()
            if not (isinstance(value, str) and value == "auto")
        }
        has_fixed_size = overrides.keys() & {"atom_length", "n_atoms", "n_nonzero"}
        configs = CANDIDATE_CONFIGS[:1] if has_fixed_size else CANDIDATE_CONFIGS
        return [override_config(config, overrides) for config in configs]

    def _get_min_training_length(self) -> int:
        return self._get_candidate_configs()[0].atom_length * (self._get_fixed_decimation() or 1)

    def _fit_channel(self, training: TrainingSet) -> ChannelClassifier:
        rng = np.random.default_rng(self.random_state)
        estimator = FrameResidualModel.fit(
            training.scale_progress(0, 0.7),
            self._get_candidate_configs(),
            decimation=self._get_fixed_decimation(),
            shared=bool(self.shared_dictionary),
            rng=rng,
        )
        return add_noise_experts(estimator, training.scale_progress(0.7, 1), rng)
