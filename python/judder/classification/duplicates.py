"""Detection of duplicate windows, which would leak training data into a test set."""

import numpy as np

from judder.signal.windowing import map_batches, standardize
from judder.validation import FloatArray, IntArray

# The RMS difference between standardized windows that conversion to another file format can cause.
ROUNDING_TOLERANCE = 3e-3
N_PROJECTIONS = 16


def find_duplicate_windows(windows: FloatArray) -> IntArray:
    """Return for each window the index of the first one equal up to gain, offset and rounding."""
    window_count, length = windows.shape
    projection = np.random.default_rng(0).normal(size=(length, N_PROJECTIONS)) / length**0.5
    fingerprints = map_batches(lambda batch: standardize(batch)[0] @ projection, windows)
    first_indices = np.arange(window_count)
    order = np.argsort(fingerprints[:, 0], kind="stable")
    sort_keys = fingerprints[order, 0]
    stops = np.searchsorted(sort_keys, sort_keys + 5 * ROUNDING_TOLERANCE)
    for start, (index, stop) in enumerate(zip(order, stops, strict=True)):
        if first_indices[index] == index and fingerprints[index].any():
            candidates = order[start:stop]
            differences = fingerprints[candidates] - fingerprints[index]
            duplicates = candidates[np.sqrt(np.mean(differences**2, axis=1)) < ROUNDING_TOLERANCE]
            first_indices[duplicates] = first_indices[duplicates].min()
    return first_indices[first_indices]
