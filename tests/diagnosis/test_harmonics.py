"""The harmonic searches, on simulated signals."""

import numpy as np
import pytest
import scipy

from judder import _core
from judder.datasets import simulate_bearing
from judder.diagnosis.envelope_spectra import BandEnvelopeSpectra, ChannelBandSpectra, EnvelopeRange
from judder.diagnosis.harmonics import ResidualEnvelopeSpectrum
from judder.diagnosis.spectra import Spectrum
from judder.rotation.shaft import Shaft
from tests.reference import envelopes as reference

FS = 12_000
SHAFT_FREQUENCY = 30.0
SEARCH_RANGE = (2.2 * SHAFT_FREQUENCY, 14 * SHAFT_FREQUENCY)


def build_residual(signal):
    shaft = Shaft(np.array([60 * SHAFT_FREQUENCY]), FS, len(signal))
    frequency_range = EnvelopeRange(30 * SHAFT_FREQUENCY, SHAFT_FREQUENCY)
    channel = ChannelBandSpectra.from_signal(signal, shaft, frequency_range)
    return ResidualEnvelopeSpectrum(BandEnvelopeSpectra.pool_channels([channel]))


def test_strongest_family_is_at_the_impact_frequency():
    family = build_residual(simulate_bearing("outer")).find_strongest_family(*SEARCH_RANGE)
    assert family.frequency == pytest.approx(107, rel=0.01)
    assert family.neg_log10_p_value > 10


@pytest.mark.parametrize("frequency", [140.3, 217.0, 301.7, 395.5])
def test_single_peak_is_not_reported_as_its_subharmonic(frequency):
    time = np.arange(4 * FS) / FS
    noise = np.random.default_rng(0).standard_normal(len(time))
    residual = build_residual(noise * (1 + 0.2 * np.cos(2 * np.pi * frequency * time)))
    family = residual.find_strongest_family(*SEARCH_RANGE)
    assert family.frequency == pytest.approx(frequency, abs=0.2)


def test_p_value_of_noise_allows_for_the_size_of_the_search():
    signals = np.random.default_rng(1).standard_normal((40, 2 * FS))
    families = [build_residual(signal).find_strongest_family(*SEARCH_RANGE) for signal in signals]
    assert np.mean([family.neg_log10_p_value > 1 for family in families]) <= 0.1


@pytest.fixture(params=["normal", "outer", "inner"])
def residual(request):
    return build_residual(simulate_bearing(request.param, n_samples=3 * FS))


def assert_family_matches_reference(residual, family, fundamentals):
    band, indices, total, fundamental = reference.find_harmonic_family(
        residual.ratios, fundamentals / residual.step, 15, residual.peak_threshold
    )
    assert (family.band, family.indices.tolist()) == (band, indices.tolist())
    assert family.frequency == pytest.approx(fundamental * residual.step, rel=1e-6)
    p_value = scipy.special.gammaincc(4, total) * len(residual.ratios) * len(fundamentals) / 4
    assert family.neg_log10_p_value == pytest.approx(max(0, -np.log10(p_value)), abs=1e-4)


@pytest.mark.parametrize("frequency", [11.93, 107.1, 162.37, 224.71, 401.3, 1000.3])
@pytest.mark.parametrize("tolerance", [0, 0.002, 0.078])
def test_family_search_matches_reference(residual, frequency, tolerance):
    step_count = max(1, int(4 * tolerance * frequency / residual.step))
    offsets = np.array(sorted(range(-step_count, step_count + 1), key=abs))
    family = residual.find_harmonic_family(frequency, tolerance)
    fundamentals = frequency * (1 + tolerance * offsets / step_count)
    assert_family_matches_reference(residual, family, fundamentals)


@pytest.mark.parametrize("fault", ["outer", "inner"])
def test_range_search_matches_reference(fault):
    residual = build_residual(simulate_bearing(fault, n_samples=3 * FS))
    family = residual.find_strongest_family(66.01, 420)
    assert_family_matches_reference(residual, family, np.arange(66.01, 420, residual.step / 4))


def test_zeroed_spectrum_gives_the_expected_frequency(residual):
    residual.ratios[:] = 0
    family = residual.find_harmonic_family(107.0, 0.05)
    assert (family.frequency, family.neg_log10_p_value) == (pytest.approx(107), 0)


def test_peak_removal_and_depth_match_reference(residual):
    step, envelopes = residual.step, residual.envelopes
    resolution = residual.resolution / step
    frequencies = np.array([-3, 0.1, 214.6, 899.9, 2000])
    expected = reference.zero_peaks(residual.ratios, frequencies / step, resolution)
    residual.zero_peaks(frequencies)
    np.testing.assert_array_equal(residual.ratios, expected)

    expected = reference.subtract_harmonics(expected, 29.95 / step, 3e-4, 2.7 / step, resolution)
    residual.subtract_harmonics(29.95, 3e-4, 2.7)
    np.testing.assert_allclose(residual.ratios, expected, rtol=1e-4, atol=1e-5)

    family = residual.find_strongest_family(*SEARCH_RANGE)
    spectra = envelopes.powers, envelopes.ratios, expected
    depths = reference.compute_depths(*spectra, family.indices, resolution, residual.peak_threshold)
    widths = np.ptp(envelopes.bands, axis=1)
    expected_depth = np.mean([depths[widths == FS / 2 / n].max() for n in (2, 4, 8)])
    assert residual.measure_depth(family) == pytest.approx(expected_depth, rel=1e-4)


@pytest.mark.parametrize("divisor", [1, 2, 3, 7])
def test_subharmonic_divisor_matches_reference(divisor, rng):
    ratios = rng.exponential(size=700).astype(np.float32)
    ratios[:: 210 // divisor] = 20
    arguments = ratios, 210.03, 40, 6.0
    expected = reference.find_subharmonic_divisor(*arguments)
    assert _core.find_subharmonic_divisor(*arguments) == expected
    assert expected == (divisor if divisor > 1 else None)


@pytest.mark.parametrize("center", [0, 1, 7, 100, 190])
def test_peak_amplitude_matches_reference(center, rng):
    amplitudes = np.asfortranarray(rng.rayleigh(size=(3, 200)))
    amplitudes[0, center] = 30
    expected = reference.measure_peak(amplitudes, center, 2 + round(0.02 * center))
    np.testing.assert_allclose(Spectrum(amplitudes, 1.0).measure_peak(center, 0.02), expected)
