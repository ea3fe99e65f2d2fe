"""Features from the sparse coding of windows with trained dictionaries."""

import numpy as np

from judder.features.dictionaries import Dictionaries
from judder.validation import FloatArray

RESIDUAL_QUANTILES = (0, 0.25, 0.5, 0.75, 1)


def extract_residual_features(
    dictionaries: Dictionaries, windows: FloatArray, *, with_quantiles: bool
) -> FloatArray:
    """Return the residuals under one dictionary per class, or the atom usage of a shared one.

    Atom usage ignores how impacts vary over time. ``with_quantiles`` appends the quantiles of the
    frames' residuals, which capture that.
    """
    if len(dictionaries.atoms) > 1:
        residuals = dictionaries.compute_log_residuals(windows)
        return residuals - residuals.mean(axis=1, keepdims=True)
    usage, frame_residuals = dictionaries.compute_atom_usage(windows)
    if not with_quantiles:
        return usage
    quantiles = np.quantile(np.log(frame_residuals), RESIDUAL_QUANTILES, axis=1).T
    # Repetition gives the quantiles half the weight of the atoms in a shrinkage LDA.
    repeat_count = max(1, usage.shape[1] // (2 * len(RESIDUAL_QUANTILES)))
    return np.hstack([usage, np.tile(quantiles, repeat_count)])
