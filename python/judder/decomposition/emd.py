"""Empirical mode decomposition, and its noise-assisted form CEEMDAN."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from judder import _core
from judder.decomposition.modes import ModeResult
from judder.recording import Recording, as_samples_and_rate
from judder.validation import (
    FloatArray,
    IntArray,
    Seed,
    as_rows,
    as_signals,
    check_array_size,
    validate_int,
    validate_positive,
)

MAX_MODE_COUNT = 64
MAX_SIFTING_COUNT = 10_000
MAX_TRIAL_COUNT = 100_000


@dataclass(frozen=True, eq=False)
class EMDResult(ModeResult):
    """Intrinsic mode functions. The modes and the residual sum to the signal.

    Attributes
    ----------
    modes : array of shape (..., max(n_modes), N)
        Mode waveforms in order of extraction, which starts at the highest frequency. In a batch,
        a signal with fewer modes is padded with zeros.
    frequencies : array of shape (..., max(n_modes))
        Centroid of each mode's power spectrum in Hz, or 0 for padding.
    residual : array of shape (..., N)
        The trend, which includes the mean.
    n_modes : int or array
        Number of modes of each signal. It is 0 for a signal with fewer than three extrema.
    fs : float
        Sample rate in Hz.
    """

    modes: FloatArray
    frequencies: FloatArray
    residual: FloatArray
    n_modes: int | IntArray
    fs: float


def emd(
    x: ArrayLike | Recording,
    fs: float | None = None,
    *,
    max_modes: int | None = None,
    n_siftings: int = 10,
) -> EMDResult:
    """Empirical mode decomposition into intrinsic mode functions (Huang et al., 1998).

    Each sifting subtracts the mean of the cubic splines through the maxima and the minima. Modes
    are extracted until the residual has fewer than three extrema.

    Parameters
    ----------
    x : array of shape (..., N) or Recording
        Input signals. Each is decomposed independently.
    fs : float, optional
        Sample rate in Hz. Required unless ``x`` is a `Recording`.
    max_modes : int, optional
        Maximum number of modes, up to 64. The default is ``log2(N)``, rounded down.
    n_siftings : int
        Number of siftings per mode. With 10, each mode of white noise spans about an octave.

    Returns
    -------
    EMDResult

    See Also
    --------
    ceemdan : Reduce mode mixing in intermittent signals.
    vmd : Extract narrower modes.

    Examples
    --------
    >>> t = np.arange(2000) / 2000
    >>> result = emd(np.sin(2 * np.pi * 20 * t) + np.cos(2 * np.pi * 150 * t), 2000)
    >>> result.frequencies[:2].round()
    array([150.,  20.])
    """
    samples, fs = as_samples_and_rate(x, fs)
    signals = as_signals(samples)
    return _decompose(signals, fs, *_validate_settings(signals, max_modes, n_siftings), None)


def ceemdan(
    x: ArrayLike | Recording,
    fs: float | None = None,
    *,
    n_trials: int = 100,
    noise_ratio: float = 0.2,
    max_modes: int | None = None,
    n_siftings: int = 10,
    rng: Seed = 0,
) -> EMDResult:
    """Complete ensemble EMD with adaptive noise, in its improved form (Colominas et al., 2014).

    Each residual is the average local mean of noisy copies of the previous one. Trials come in
    pairs with noise of opposite sign, which cancels in the average.

    Parameters
    ----------
    x : array of shape (..., N) or Recording
        Input signals. Each is decomposed independently, with the same noise.
    fs : float, optional
        Sample rate in Hz. Required unless ``x`` is a `Recording`.
    n_trials : int
        Number of noisy copies. The noise takes ``2 * n_trials * N`` bytes.
    noise_ratio : float
        Amplitude of the noise relative to the residual's standard deviation.
    max_modes : int, optional
        Maximum number of modes, up to 64. The default is ``log2(N)``, rounded down.
    n_siftings : int
        Number of siftings per mode.
    rng : int, Generator or None
        Seed of the noise. The result does not depend on the thread count.

    Returns
    -------
    EMDResult

    See Also
    --------
    emd : The decomposition without noise.

    Examples
    --------
    >>> x = np.random.default_rng(1).normal(size=1000)
    >>> result = ceemdan(x, 1000, n_trials=20, max_modes=4)
    >>> result.modes.shape, np.allclose(result.modes.sum(axis=0) + result.residual, x)
    ((4, 1000), True)
    """
    samples, fs = as_samples_and_rate(x, fs)
    signals = as_signals(samples)
    settings = _validate_settings(signals, max_modes, n_siftings)
    n_trials = validate_int(n_trials, "n_trials", 1, MAX_TRIAL_COUNT)
    noise_ratio = validate_positive(noise_ratio, "noise_ratio", 10)
    shape = ((n_trials + 1) // 2, signals.shape[-1])
    check_array_size(shape[0] * shape[1], "the noise of `n_trials` trials")
    generator = np.random.default_rng(rng)
    noise = np.empty(shape, np.float32)
    # One call per row lets Ctrl-C interrupt the generation.
    for row in noise:
        generator.standard_normal(dtype=np.float32, out=row)
    return _decompose(signals, fs, *settings, (noise, n_trials, noise_ratio))


def _validate_settings(
    signals: FloatArray, max_modes: int | None, n_siftings: int
) -> tuple[int, int]:
    if max_modes is None:
        max_modes = signals.shape[-1].bit_length() - 1
    max_modes = validate_int(max_modes, "max_modes", 1, MAX_MODE_COUNT)
    check_array_size(signals.size * max_modes, "the modes")
    return max_modes, validate_int(n_siftings, "n_siftings", 1, MAX_SIFTING_COUNT)


def _decompose(
    signals: FloatArray,
    fs: float,
    max_modes: int,
    n_siftings: int,
    ensemble: tuple[FloatArray, int, float] | None,
) -> EMDResult:
    modes, residual, centers, mode_counts = _core.decompose_empirically(
        as_rows(signals), max_modes, n_siftings, ensemble
    )
    batch_shape = signals.shape[:-1]
    mode_count = int(mode_counts.max())
    return EMDResult(
        modes=modes.reshape(*batch_shape, max_modes, -1)[..., :mode_count, :],
        frequencies=centers.reshape(*batch_shape, max_modes)[..., :mode_count] * fs,
        residual=residual.reshape(signals.shape),
        n_modes=mode_counts.reshape(batch_shape) if batch_shape else mode_count,
        fs=fs,
    )
