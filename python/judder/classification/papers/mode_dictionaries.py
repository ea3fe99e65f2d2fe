"""The VMD paper's dictionaries, initialized from and fitted to frames of VMD modes."""

import math

import numpy as np

from judder.classification.rms_ranges import has_absolute_levels
from judder.decomposition.adaptive import adaptive_vmd
from judder.decomposition.vmd import vmd
from judder.features.dictionaries import (
    Dictionaries,
    DictionaryConfig,
    Preprocessor,
    fit_atoms,
    sample_frames,
)
from judder.signal.windowing import standardize
from judder.validation import FloatArray, IntArray, as_rows


def fit_mode_dictionaries(
    preprocessor: Preprocessor,
    window_sets: list[FloatArray],
    config: DictionaryConfig,
    rng: np.random.Generator,
) -> Dictionaries:
    """Fit one dictionary per set. One normal window sets the VMD parameters, as in the paper."""
    # The order of the labels must affect neither that window nor the random numbers of a class.
    order = _sort_by_severity(window_sets)
    # Within a class, windows keep their relative RMS, as they would in the sensor's unit.
    window_sets = [
        preprocessor.apply(standardized, config.atom_length) * (rms / rms.max())[:, None]
        for standardized, rms in (standardize(window_sets[index]) for index in order)
    ]
    search = adaptive_vmd(window_sets[0][0], 1.0, objective="correlated_kurtosis", rng=rng)
    window_count = math.ceil(config.n_vectors / search.n_modes)
    atoms = []
    for windows in window_sets:
        selected = windows[rng.permutation(len(windows))[:window_count]]
        modes = as_rows(vmd(selected, 1.0, n_modes=search.n_modes, alpha=search.alpha).modes)
        initial_atoms = sample_frames(modes, config.atom_length, config.n_atoms, rng)
        initial_atoms = np.resize(initial_atoms, (config.n_atoms, config.atom_length))
        frames = sample_frames(modes, config.atom_length, config.n_vectors, rng)
        atoms.append(fit_atoms(frames, config, rng, initial_atoms))
    return Dictionaries(preprocessor, np.array(atoms)[np.argsort(order)], config.n_nonzero)


def _sort_by_severity(window_sets: list[FloatArray]) -> IntArray:
    """Order the sets by RMS, or by kurtosis if they were normalized. The first counts as normal."""
    standardized, rms = zip(*map(standardize, window_sets), strict=True)
    if has_absolute_levels(np.concatenate(rms)):
        return np.argsort([np.median(values) for values in rms])
    return np.argsort([np.median(np.mean(windows**4, axis=1)) for windows in standardized])
