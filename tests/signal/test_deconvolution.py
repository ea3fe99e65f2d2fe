import numpy as np
import pytest
from scipy import signal, stats

import judder
from tests.reference import deconvolution as reference
from trials.recordings import CWRU_FS, load_cwru

METHODS = pytest.mark.parametrize("method", ["med", "mckd", "momeda", "cycbd"])


def simulate_impacts(length, period, seed=0):
    impacts = np.zeros(length)
    impacts[np.arange(37, length - 1, period).round().astype(int)] = 1
    ringing = signal.lfilter([1], [1, -1.2, 0.94], impacts)
    return ringing + 0.03 * np.random.default_rng(seed).normal(size=length)


def measure_envelope_peak(x, frequency):
    """Return the envelope spectrum's peak near ``frequency``, relative to the envelope's mean."""
    spectrum = abs(np.fft.rfft(abs(signal.hilbert(x)), 4 * len(x)))
    frequencies = np.fft.rfftfreq(4 * len(x), 1 / CWRU_FS)
    return spectrum[abs(frequencies / frequency - 1) < 0.01].max() / spectrum[0]


@METHODS
@pytest.mark.parametrize(
    ("length", "filter_length", "shifts", "jitter"),
    [(300, 2, 1, 0.025), (512, 65, 1, 0), (3001, 30, 3, 0.1)],
)
def test_filter_matches_reference(method, length, filter_length, shifts, jitter):
    x = 3 + simulate_impacts(length, 71.3)
    options = {"filter_length": filter_length, "n_iter": 4, "shifts": shifts, "jitter": jitter}
    result = judder.deconvolve(x, 71.3, method=method, frequency=1, tolerance=0, **options)
    criterion, taps = reference.deconvolve(x, method, period=71.3, **options)
    assert result.criterion == pytest.approx(criterion, rel=1e-5)
    np.testing.assert_allclose(result.filter, taps, atol=1e-5)
    expected = np.convolve(x - x.mean(), result.filter, "valid")
    np.testing.assert_allclose(result.signal, expected, atol=1e-10)


def test_mckd_maximizes_correlated_kurtosis_as_well_as_pysdkit():
    peer = pytest.importorskip("pysdkit.utils.deconvolution")
    x = simulate_impacts(4000, 80)
    result = judder.deconvolve(x, 800, method="mckd", filter_length=20, frequency=10)
    assert result.criterion == pytest.approx(judder.correlated_kurtosis(result.signal, 80))
    expected = peer.imckd(x, 800, filter_size=20, period=80, shift_order=1)[0]
    assert result.criterion > 0.95 * judder.correlated_kurtosis(expected, 80)


@METHODS
@pytest.mark.parametrize("period", [80, 400])
def test_impacts_are_recovered(method, period):
    x = simulate_impacts(8000, period)
    y = judder.deconvolve(x, period, method=method, filter_length=30, frequency=1).signal
    assert stats.kurtosis(y, fisher=False) > 5 * stats.kurtosis(x, fisher=False)
    # CYCBD's phase bins are two samples wide at the longer period.
    peaks = signal.find_peaks(abs(y), height=abs(y).max() / 2)[0]
    assert abs(np.diff(peaks) - period).max() <= 1


@METHODS
def test_signal_start_does_not_become_an_impulse(method):
    x = np.cos(0.05 * np.arange(6000)) + 0.01 * np.random.default_rng(0).normal(size=6000)
    y = judder.deconvolve(x, 1000, method=method, frequency=7).signal
    assert abs(y[:100]).max() < 5 * y.std()


@pytest.mark.parametrize("method", ["momeda", "cycbd"])
def test_frequency_error_is_corrected(method):
    result = judder.deconvolve(simulate_impacts(24_000, 80), 8000, method=method, frequency=101.3)
    assert result.frequency == pytest.approx(100, abs=0.03)


@METHODS
def test_batch_with_frequency_per_row_matches_recordings(method):
    batch = np.array([simulate_impacts(2000, 80), simulate_impacts(2000, 50), np.ones(2000)])
    frequencies = [10, 16, 12]
    result = judder.deconvolve(batch, 800, method=method, frequency=frequencies)
    for x, frequency, actual in zip(batch, frequencies, result.signal, strict=True):
        single = judder.deconvolve(judder.Recording(x, 800), method=method, frequency=frequency)
        np.testing.assert_array_equal(actual, single.signal)
    assert result.criterion[2] == 0
    assert not result.signal[2].any()


@METHODS
@pytest.mark.parametrize("scale", [1e-200, 1, 1e150])
def test_pure_tone_gives_finite_filter_at_any_scale(method, scale):
    result = judder.deconvolve(scale * np.sin(np.arange(900)), 100, method=method, frequency=3)
    assert np.linalg.norm(result.filter) == pytest.approx(1)
    assert np.isfinite(result.signal).all()


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"frequency": None}, "missing_argument"),
        ({"frequency": 501}, "out_of_range"),
        ({"frequency": 1}, "too_short"),
        ({"frequency": [10, 20]}, "invalid_shape"),
        ({"filter_length": 501}, "too_short"),
        ({"method": "wiener"}, "invalid_value"),
    ],
)
def test_invalid_option_is_named(options, code):
    with pytest.raises(judder.InputError, match=f"`{next(iter(options))}`") as error:
        judder.deconvolve(np.ones(1000), 1000, **{"method": "mckd", "frequency": 10} | options)
    assert error.value.code == code


@METHODS
@pytest.mark.parametrize("length", [24_000, 120_000])
@pytest.mark.parametrize("frequency", [161.7, 162.2])
def test_envelope_peak_rises_on_noisy_inner_race_fault(data, method, length, frequency):
    x = load_cwru(105)[:length]
    x = x + 2 * x.std() * np.random.default_rng(0).normal(size=length)
    y = judder.deconvolve(x, CWRU_FS, method=method, frequency=frequency).signal
    assert measure_envelope_peak(y, frequency) > 1.2 * measure_envelope_peak(x, frequency)
