"""Data augmentation with the kinds of background noise that may appear in service."""

from collections.abc import Callable, Iterator

import numpy as np
import scipy

from judder.validation import BoolArray, FloatArray, IntArray

# Amplitude as a function of frequency in cycles per sample.
type NoiseSpectrum = Callable[[FloatArray], FloatArray]


def _create_gaussian_band(center: float, width: float) -> NoiseSpectrum:
    return lambda frequencies: np.exp(-0.5 * ((frequencies - center) / width) ** 2)


NOISE_SPECTRA: tuple[NoiseSpectrum, ...] = (
    np.ones_like,  # white
    lambda frequencies: frequencies**-0.5,  # pink
    lambda frequencies: 1 / frequencies,  # brown
    lambda frequencies: frequencies**0.5,  # blue
    _create_gaussian_band(0.06, 0.08),
    _create_gaussian_band(0.2, 0.08),
    _create_gaussian_band(0.35, 0.08),
)
SNR_LEVELS_DB = (18, 10, 3, -4)
MIN_WINDOWS_PER_CLASS = 12
MAX_WINDOWS_PER_CLASS = 40
MAX_SAMPLE_COUNT = 1_500_000


def select_windows_to_augment(
    class_indices: IntArray, validation_mask: BoolArray, window_length: int
) -> IntArray:
    """Select equally many windows of each class, evenly spaced, a quarter of them validation."""
    n_classes = class_indices.max() + 1
    budget = MAX_SAMPLE_COUNT // (window_length * n_classes)
    validation_count = int(np.clip(budget, MIN_WINDOWS_PER_CLASS, MAX_WINDOWS_PER_CLASS)) // 4
    subsets = (~validation_mask, 3 * validation_count), (validation_mask, validation_count)
    selected = []
    for class_index in range(n_classes):
        for mask, window_count in subsets:
            indices = np.flatnonzero(mask & (class_indices == class_index))
            selected.append(indices[np.arange(window_count) * len(indices) // window_count])
    return np.concatenate(selected)


def generate_colored_noise(
    shape: tuple[int, ...], rng: np.random.Generator
) -> Iterator[FloatArray]:
    """Yield windows of unit-variance noise for each of `NOISE_SPECTRA`."""
    white_spectrum = scipy.fft.rfft(rng.standard_normal(shape, np.float32))
    white_spectrum[:, 0] = 0
    frequencies = scipy.fft.rfftfreq(shape[1]).clip(1 / shape[1]).astype(np.float32)
    for spectrum in NOISE_SPECTRA:
        yield _normalize_rms(scipy.fft.irfft(white_spectrum * spectrum(frequencies), shape[1]))


def generate_noisy_windows(
    windows: FloatArray, noise: FloatArray, rng: np.random.Generator
) -> Iterator[FloatArray]:
    """Yield the windows with ``noise`` added at each of `SNR_LEVELS_DB`, at unit variance."""
    for snr in SNR_LEVELS_DB:
        # The jitter fills the gaps between the SNR levels.
        jittered_snr = rng.uniform(snr - 2, snr + 2, (len(windows), 1)).astype(np.float32)
        yield _normalize_rms(windows + 10 ** (-jittered_snr / 20) * noise)


def _normalize_rms(windows: FloatArray) -> FloatArray:
    return windows / np.sqrt(np.vecdot(windows, windows)[:, None] / windows.shape[1])
