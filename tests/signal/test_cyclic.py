import numpy as np
import pytest
from scipy import signal, stats

import judder
from judder.datasets import simulate_bearing
from judder.signal.envelope import normalize_by_noise_floor
from tests.helpers import FS, make_tones
from tests.reference import cyclic as reference


@pytest.mark.parametrize(
    ("length", "window", "max_rate"),
    [
        (512, 128, 0.04),
        (3001, 30, 0.2),
        (20_011, 128, 0.01),
        (999, 8, 0.3),
        (5003, 64, 0.5),
        (9001, 256, 0.02),
        (9001, 1024, 0.01),
    ],
)
def test_coherence_matches_reference(length, window, max_rate):
    x = 9 + simulate_bearing("inner", n_samples=length)
    actual = judder.spectral_coherence(x, 1, max_rate=max_rate, window_length=window)
    assert actual.coherence.shape == (len(actual.frequencies), len(actual.rates))
    assert max_rate - actual.rates[1] < actual.rates[-1] <= max_rate
    expected = reference.compute_coherence(x, max_rate, window, len(actual.rates))
    np.testing.assert_allclose(actual.coherence[:, 1:], expected[:, 1:], atol=2e-3)


def test_coherence_matches_scipy_with_frequency_shifted_copy(rng):
    t = np.arange(120_000) / FS
    x = signal.lfilter([1], [1, -0.7], rng.normal(size=len(t))) * (
        1 + 0.8 * np.cos(2 * np.pi * 100 * t)
    )
    actual = judder.spectral_coherence(x, FS, max_rate=500)
    peak_columns = actual.coherence[:, np.abs(actual.rates - 100) < 0.2]
    options = {"fs": FS, "nperseg": 128, "detrend": False}
    expected = np.sqrt(
        signal.coherence(x + 0j, x * np.exp(2j * np.pi * 100 * t), **options)[1][4:60]
    )
    np.testing.assert_allclose(np.linalg.norm(peak_columns[4:60], axis=1), expected, atol=0.08)


def test_coherence_is_low_for_noise(rng):
    assert (
        judder.spectral_coherence(rng.normal(size=60_000), FS, max_rate=400).coherence[2:, 1:].max()
        < 0.2
    )


@pytest.mark.parametrize("n_bands", [1, 2, 3, 8, 24])
def test_kurtogram_matches_reference(n_bands):
    x = simulate_bearing("inner", n_samples=96_000, severity=2)
    actual = judder.kurtogram(x, FS, levels=5)
    row = actual.map[np.isclose(actual.levels, np.log2(n_bands))][0]
    np.testing.assert_allclose(
        row[:: len(row) // n_bands], reference.compute_band_kurtosis(x, n_bands), rtol=0.1, atol=0.2
    )


def test_kurtogram_best_band_matches_scipy_kurtosis():
    x = simulate_bearing("inner", n_samples=96_000, noise=0.4)
    actual = judder.kurtogram(x, FS)
    band = signal.fftconvolve(
        x, signal.firwin(801, np.clip(actual.band, 1, 5999), fs=FS, pass_zero=False), "same"
    )
    # A real band's excess kurtosis is 3/2 of its complex envelope's.
    assert actual.kurtosis == pytest.approx(stats.kurtosis(band) / 1.5, rel=0.15)
    assert actual.band[0] < 2640 < actual.band[1]


@pytest.mark.parametrize("length", [256, 1000, 4097, 50_001])
def test_kurtogram_ignores_truncated_strong_tone(rng, length):
    assert (
        judder.kurtogram(300 * make_tones(length, 0.1234) + rng.normal(size=length), 1).kurtosis < 4
    )


def test_normalize_by_noise_floor_removes_spectral_slope(rng):
    power = rng.exponential(size=(2, 8000)) * np.geomspace(1, 1e4, 8000)
    np.testing.assert_allclose(
        normalize_by_noise_floor(power, 200).reshape(2, 4, -1).mean(axis=2), 1, atol=0.12
    )
