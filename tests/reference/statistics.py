"""The features of `extract_features` for one signal, with NumPy and SciPy."""

import numpy as np
import scipy


def extract_features(signal, fs):
    x = signal - signal.mean()
    time_features = {"mean": signal.mean(), **compute_time_features(x, fs)}
    return time_features | compute_spectral_features(x, fs) | compute_envelope_features(x, fs)


def compute_time_features(x, fs):
    peak, mean_absolute = np.abs(x).max(), np.abs(x).mean()
    return {
        "rms": x.std(),
        "peak": peak,
        "peak_to_peak": np.ptp(x),
        "mean_absolute": mean_absolute,
        "skewness": scipy.stats.skew(x),
        "kurtosis": scipy.stats.kurtosis(x, fisher=False),
        "crest_factor": peak / x.std(),
        "shape_factor": x.std() / mean_absolute,
        "impulse_factor": peak / mean_absolute,
        "clearance_factor": peak / np.sqrt(np.abs(x)).mean() ** 2,
        "zero_crossing_rate": np.diff(x < 0).mean() * fs,
        "hjorth_mobility": np.sqrt(np.mean(np.diff(x) ** 2)) / x.std(),
    }


def compute_spectral_features(x, fs):
    frequencies, density = (part[1:] for part in scipy.signal.periodogram(x, fs, "hann"))
    weights = density / density.sum()
    centroid = weights @ frequencies
    spread = np.sqrt(weights @ (frequencies - centroid) ** 2)
    bands = np.ceil(16 * np.arange(1, len(density) + 1) / len(x))
    return {
        "spectral_centroid": centroid,
        "spectral_spread": spread,
        "spectral_skewness": weights @ ((frequencies - centroid) / spread) ** 3,
        "spectral_kurtosis": weights @ ((frequencies - centroid) / spread) ** 4,
        "rms_frequency": np.sqrt(weights @ frequencies**2),
        "median_frequency": frequencies[np.searchsorted(weights.cumsum(), 0.5)],
        "rolloff_frequency": frequencies[np.searchsorted(weights.cumsum(), 0.95)],
        "spectral_entropy": scipy.stats.entropy(weights),
        "spectral_flatness": scipy.stats.gmean(density) / density.mean(),
    } | {f"band_energy_{band}": density[bands == band].sum() * fs / len(x) for band in range(1, 9)}


def compute_envelope_features(x, fs):
    taper_length = -(-len(x) // 32)
    end_distances = np.minimum(np.arange(len(x)), np.arange(len(x))[::-1])
    taper = np.sin(np.pi / 2 * np.minimum(end_distances / taper_length, 1)) ** 2
    spectrum = np.fft.rfft(x * taper)
    spectrum[: int(np.ceil(min(1000 / fs, 1 / 8) * len(x)))] = 0
    analytic = scipy.signal.hilbert(np.fft.irfft(spectrum, len(x)))
    envelope = np.abs(analytic[taper_length:-taper_length])
    rms = np.sqrt(np.mean(envelope**2))
    return {
        "envelope_mean": envelope.mean(),
        "envelope_rms": rms,
        "envelope_peak": envelope.max(),
        "envelope_crest_factor": envelope.max() / rms,
        "envelope_variation": envelope.std() / envelope.mean(),
        "envelope_kurtosis": scipy.stats.kurtosis(envelope, fisher=False),
    }
