"""Calibrated spectra and integration, against SciPy, NumPy and closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal

import judder

FS = 5000
G = 9806.65
NOISE = np.random.default_rng(0).normal(size=(2, 3, 70_001)) + 40


def generate_tone(frequency, seconds=2.0, phase=0.0):
    return np.cos(2 * np.pi * frequency * np.arange(round(seconds * FS)) / FS + phase)


@pytest.mark.parametrize("length", [4, 255, 1000, 4096, 70_001, 100_000])
def test_psd_matches_scipy(length):
    frequencies, density = signal.welch(NOISE[0], FS, nperseg=min(length, NOISE.shape[-1]))
    result = judder.psd(NOISE[0], FS, segment_length=length)
    assert_allclose(result.frequencies, frequencies)
    assert_allclose(result.density, density, rtol=1e-8, atol=1e-16)


@pytest.mark.parametrize(("length", "hop"), [(256, None), (101, 7), (64, 64)])
def test_spectrogram_matches_scipy(length, hop):
    x = NOISE[..., :3001]
    expected = signal.spectrogram(x, FS, "hann", length, length - (hop or length // 2))
    result = judder.spectrogram(x, FS, segment_length=length, hop=hop)
    for actual, reference in zip(vars(result).values(), expected, strict=True):
        assert_allclose(actual, reference, rtol=1e-8, atol=1e-16)


@pytest.mark.parametrize("window", ["hann", "flattop", "rectangular"])
@pytest.mark.parametrize("length", [1000, 1001])
def test_amplitude_spectrum_matches_scipy(window, length):
    x = NOISE[..., :length]
    taper = signal.get_window(window, length)
    centered = x - np.average(x, -1, taper, keepdims=True)
    power = signal.periodogram(centered, FS, taper, detrend=False, scaling="spectrum")[1]
    amplitudes = judder.amplitude_spectrum(x, FS, window=window).amplitudes
    assert_allclose(amplitudes[..., 1:500], np.sqrt(2 * power[..., 1:500]), atol=1e-10)


@pytest.mark.parametrize(
    ("unit", "output_unit", "expected"),
    [
        ("g", None, 1),
        ("g", "m/s²", G / 1000),
        ("g", "mm/s", G / (100 * np.pi)),
        ("g", "um", 1000 * G / (100 * np.pi) ** 2),
        ("in/s", "g", 25.4 * 100 * np.pi / G),
    ],
)
def test_amplitude_spectrum_converts_units(unit, output_unit, expected):
    x = generate_tone(50) + 3
    result = judder.amplitude_spectrum(x, FS, unit=unit, output_unit=output_unit)
    assert result.frequencies[result.amplitudes.argmax()] == 50
    assert result.amplitudes.max() == pytest.approx(expected)
    assert result.unit == (output_unit or unit)


@pytest.mark.parametrize("length", [1000, 1001])
def test_cepstrum_matches_numpy(length):
    x = NOISE[..., :length]
    magnitudes = np.abs(np.fft.fft(x))
    magnitudes[..., 0] = magnitudes[..., 1]
    expected = np.fft.ifft(np.log(magnitudes)).real[..., :501]
    assert_allclose(judder.cepstrum(x, FS).amplitudes, expected, atol=1e-10)
    assert not judder.cepstrum(np.ones(length), FS).amplitudes.any()


@pytest.mark.parametrize(("frequency", "seconds"), [(24.7, 1), (24.7, 5.3), (159.3, 0.2), (901, 1)])
@pytest.mark.parametrize("phase", [0, 1, 2])
@pytest.mark.parametrize(("output_unit", "count"), [("mm/s", 1), ("mm", 2)])
def test_integral_of_nonperiodic_tone_holds_to_both_ends(
    frequency, seconds, phase, output_unit, count
):
    x = generate_tone(frequency, seconds, phase) + 1
    integral = judder.integrate_signal(x, FS, unit="g", output_unit=output_unit)
    expected = generate_tone(frequency, seconds, phase - count * np.pi / 2)
    actual = integral * (2 * np.pi * frequency) ** count / G
    assert_allclose(actual[20:-20], expected[20:-20], atol=0.01)
    assert_allclose(actual, expected, atol=0.15)


def test_velocity_matches_trapezoid_rule_and_rejects_drift():
    from scipy.integrate import cumulative_trapezoid

    x = generate_tone(30, 10) + generate_tone(7, 10)
    expected = cumulative_trapezoid(x, dx=1 / FS, initial=0)
    drifting = x + np.linspace(0, 0.3, len(x)) + 0.1 * generate_tone(0.3, 10)
    actual = judder.integrate_signal(drifting, FS, unit="m/s^2", output_unit="m/s")
    assert_allclose(actual[FS:-FS], expected[FS:-FS], atol=0.01 * expected.max())


def test_each_channel_converts_from_its_own_unit():
    acceleration = generate_tone(50)
    velocity = generate_tone(50, phase=-np.pi / 2) * G / (100 * np.pi)
    data = [acceleration, np.full_like(velocity, 1500), velocity]
    recording = judder.Recording(data, FS, ["a", "rpm", "v"], ["g", "rpm", "mm/s"])
    integrals = judder.integrate_signal(recording, output_unit="mm/s")
    assert_allclose(integrals, [velocity] * 2, atol=0.1)
    peaks = judder.amplitude_spectrum(recording, output_unit="mm/s").amplitudes.max(axis=-1)
    assert_allclose(peaks, velocity.max())
    assert judder.amplitude_spectrum(recording).unit is None


@pytest.mark.parametrize(
    ("unit", "output_unit", "code"),
    [(None, "mm/s", "unknown_unit"), ("g", "V", "unknown_unit"), ("mm/s", "g", "unit_mismatch")],
)
def test_invalid_conversion_has_code(unit, output_unit, code):
    with pytest.raises(judder.InputError) as caught:
        judder.integrate_signal(generate_tone(50), FS, unit=unit, output_unit=output_unit)
    assert caught.value.code == code
