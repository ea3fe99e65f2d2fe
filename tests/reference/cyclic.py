"""Spectral coherence and the kurtogram in plain NumPy."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def compute_coherence(x, max_rate, window, n_rates):
    """Compute the Fast-SC estimate at fs = 1 for the first ``n_rates`` cyclic frequencies."""
    from judder.signal.spectra import find_fast_lengths

    x = x - x.mean()
    max_bin_shift = int(np.ceil(max_rate * window))
    hop = int(window / (max_bin_shift + 2.3))
    samples = np.arange(window)
    taper = np.sin(np.pi * samples / window) ** 2
    frames = np.fft.rfft(np.fft.fftshift(sliding_window_view(x, window)[::hop] * taper, axes=1))
    welch = (
        sliding_window_view(x, window)[:: window // 2]
        * np.sin(np.pi * (samples + 0.5) / window) ** 2
    )
    frames /= np.sqrt(np.mean(np.abs(np.fft.rfft(welch)) ** 2, axis=0))
    fft_length = find_fast_lengths(len(frames))[1]
    rates = np.arange(n_rates) / (hop * fft_length)
    total, gain = 0, 0
    for shift in range(max_bin_shift + 1):
        products = frames * np.pad(frames, [(0, 0), (shift, 0)])[:, : frames.shape[1]].conj()
        total += np.fft.fft(products - products.mean(axis=0), fft_length, axis=0)[:n_rates].T
        cosines = np.cos(2 * np.pi * np.outer(rates - shift / window, samples - window / 2))
        gain += cosines @ taper**2 / np.sum(taper**2)
    return (np.abs(total) / (len(frames) * gain)).clip(0, 1)


def compute_band_kurtosis(x, n_bands):
    """Compute each band's spectral kurtosis from one FFT of the whole signal."""
    spectrum = np.fft.rfft(x - x.mean())[: len(x) // 2].reshape(n_bands, -1)
    power = np.abs(np.fft.ifft(spectrum)) ** 2
    return np.mean(power**2, axis=1) / np.mean(power, axis=1) ** 2 - 2
