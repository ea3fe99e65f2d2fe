"""Segmentation into windows and batches, and amplitude normalization."""

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from judder import _core
from judder.recording import Recording, get_samples
from judder.validation import FloatArray, as_signals, validate_int

MAX_WINDOW_LENGTH = 2_000_000
# A batch and its spectrograms fit in the processor's cache.
BATCH_SAMPLES = 1 << 18


def windows(x: ArrayLike | Recording, length: int, *, hop: int | None = None) -> FloatArray:
    """Split signals into windows, without copying.

    Samples after the last complete window are dropped. NaN is passed through, so that `diagnose`
    can flag the affected windows.

    Parameters
    ----------
    x : array of shape (..., N), or Recording
        Input signals. A `Recording` with one vibration channel has shape (N,).
    length : int
        Window length in samples.
    hop : int, optional
        Samples between the starts of consecutive windows. Defaults to ``length`` (no overlap).

    Returns
    -------
    array of shape (..., n_windows, length)
        A read-only view. Estimators take (n_windows, n_channels, length), so for several channels
        pass ``windows(x, length).swapaxes(0, 1)``.

    Examples
    --------
    >>> windows(range(7), 3, hop=2).tolist()
    [[0.0, 1.0, 2.0], [2.0, 3.0, 4.0], [4.0, 5.0, 6.0]]
    """
    length = validate_int(length, "length", 1)
    hop = length if hop is None else validate_int(hop, "hop", 1)
    signals = as_signals(get_samples(x), min_length=length, keep_float32=True, finite=False)
    return sliding_window_view(signals, length, axis=-1)[..., ::hop, :]


def standardize(signals: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the signals at zero mean and unit variance, and their standard deviations."""
    # Subtracting the first sample zeroes a constant exactly. Peak scaling prevents overflow.
    centered = signals - signals[..., :1]
    centered -= centered.mean(axis=-1, keepdims=True)
    peak = np.maximum(centered.max(axis=-1, keepdims=True), np.finfo(signals.dtype).tiny)
    centered /= peak
    deviation = np.sqrt(np.vecdot(centered, centered)[..., None] / signals.shape[-1])
    centered /= np.where(deviation > 0, deviation, 1)
    return centered, (deviation * peak)[..., 0]


def standardize_to_float32(signal: FloatArray) -> tuple[FloatArray, float]:
    """Like `standardize` for one signal, without a full float64 copy."""
    output = np.empty(len(signal), np.float32)
    return output, _core.standardize_to_f32(np.ascontiguousarray(signal, float), output)


def to_scaled_float32(signal: FloatArray) -> FloatArray:
    """Remove the mean and scale to a peak of 1 in float32, without a full float64 copy."""
    mean = signal.mean()
    scale = 1 / max(float(signal.max() - mean), float(mean - signal.min()), 1e-300)
    output = np.empty(len(signal), np.float32)
    for start in range(0, len(signal), 1 << 15):
        chunk = slice(start, start + (1 << 15))
        np.multiply(signal[chunk] - mean, scale, out=output[chunk], casting="same_kind")
    return output


def split_into_frames(signals: FloatArray, length: int, count: int | None = None) -> FloatArray:
    """Return ``count`` evenly spaced windows that span the signal; by default just enough."""
    signal_length = signals.shape[-1]
    count = -(-signal_length // length) if count is None else count
    if count * length == signal_length:
        return signals.reshape(*signals.shape[:-1], count, length)
    starts = np.linspace(0, signal_length - length, count).round().astype(int)
    return sliding_window_view(signals, length, axis=-1)[..., starts, :]


def split_into_batches(rows: FloatArray, multiple: int = 1) -> list[FloatArray]:
    """Split ``rows`` evenly into batches of about BATCH_SAMPLES values, to bound working memory.

    If there are several batches, their number is a multiple of ``multiple``.
    """
    count = -(-rows.size // BATCH_SAMPLES)
    count = min(len(rows), count if count <= 1 else -(-count // multiple) * multiple)
    return [rows[len(rows) * i // count : len(rows) * (i + 1) // count] for i in range(count)]


def map_batches(function: Callable[[FloatArray], FloatArray], rows: FloatArray) -> FloatArray:
    return np.concatenate([function(batch) for batch in split_into_batches(rows)])
