"""Phase randomization for training windows that span a whole number of machine cycles."""

import numpy as np

from judder.validation import FloatArray, IntArray

N_ENVELOPE_BLOCKS = 32
MIN_PHASE_LOCKED_CORRELATION = 0.7


def randomize_phase(windows: FloatArray, class_indices: IntArray) -> FloatArray:
    """Shift each window circularly at random, if the windows have impacts at the same offsets.

    Otherwise a model would fit each recording's phase, which a new recording does not share.
    """
    if _compute_envelope_correlation(windows, class_indices) < MIN_PHASE_LOCKED_CORRELATION:
        return windows
    shifts = np.random.default_rng(0).integers(windows.shape[1], size=len(windows))
    return np.array(list(map(np.roll, windows, shifts, strict=True)))


def _compute_envelope_correlation(windows: FloatArray, class_indices: IntArray) -> float:
    """Return the median correlation between the envelopes of consecutive windows of a class."""
    length = windows.shape[1]
    starts = np.arange(min(N_ENVELOPE_BLOCKS, length)) * max(1, length // N_ENVELOPE_BLOCKS)
    envelopes = np.add.reduceat(np.abs(windows), starts, axis=1)[:, :-1]
    envelopes -= envelopes.mean(axis=1, keepdims=True)
    envelopes /= np.linalg.norm(envelopes, axis=1, keepdims=True) + 1e-12
    order = np.argsort(class_indices, kind="stable")
    is_same_class = np.diff(class_indices[order]) == 0
    return float(np.median(np.vecdot(envelopes[order[:-1]], envelopes[order[1:]])[is_same_class]))
