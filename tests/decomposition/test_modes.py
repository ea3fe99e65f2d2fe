"""Instantaneous amplitude and frequency, and forecasts."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import hilbert

import judder

FS = 1000
TIME = np.arange(1300) / FS
X = (1 + 0.3 * np.cos(8 * np.pi * TIME)) * np.cos(100 * np.pi * TIME) + np.sin(420 * np.pi * TIME)


@pytest.mark.parametrize("length", [1000, 999])
@pytest.mark.parametrize("name", ["vmd", "mvmd", "mrdmd"])
def test_instantaneous_values_match_scipy(name, length):
    options = {"levels": 2} if name == "mrdmd" else {"n_modes": 2}
    result = getattr(judder, name)([X[:length], 2 * X[:length]], FS, **options)
    analytic = hilbert(result.modes)
    frequency = np.gradient(np.unwrap(np.angle(analytic)), 2 * np.pi / FS, axis=-1)
    assert_allclose(result.instantaneous_amplitude, np.abs(analytic), atol=1e-9)
    assert_allclose(result.instantaneous_frequency, frequency, atol=1e-5)


@pytest.mark.parametrize("rate", [-2, 0, 2])
def test_dmd_follows_exponential_past_the_end(rate):
    envelope = np.exp(rate * TIME)
    x = 5 + envelope * np.cos(160 * np.pi * TIME + 1) + np.sin(410 * np.pi * TIME)
    result = judder.tls_dmd(x[:1000], FS, rank=5)
    assert_allclose(result.forecast(300), x[1000:], atol=0.01 * envelope.max())
    assert result.forecast(1) == pytest.approx(result.forecast(300)[0])
    index = np.abs(result.frequencies - 80).argmin()
    assert_allclose(2 * result.instantaneous_amplitude[index], envelope[:1000], rtol=0.01)
    assert_allclose(result.instantaneous_frequency[index], 80, atol=0.01)


def test_mrdmd_forecasts_each_signal():
    signals = np.array([X, 3 - 2 * X])
    forecast = judder.mrdmd(signals[:, :1000], FS, energy=0.9999).forecast(300)
    assert_allclose(forecast, signals[:, 1000:], atol=0.02)


@pytest.mark.parametrize("seed", range(4))
def test_noise_does_not_make_forecast_diverge(seed):
    x = X[:600] + np.random.default_rng(seed).normal(size=600)
    assert judder.tls_dmd(x, FS).forecast(3000).std() < 2 * x.std()


def test_forecast_of_constant_and_of_unbounded_growth():
    assert_allclose(judder.tls_dmd(np.full(50, 2.0), FS).forecast(3), 2)
    with pytest.raises(judder.InputError, match="reduce `n_samples`"):
        judder.tls_dmd(np.exp(5 * TIME[:400]) * np.sin(400 * TIME[:400]), FS).forecast(100_000)
