"""Properties that hold for any input, tested on seeded examples."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial.distance import cdist

import judder
from judder.classification.novelty import compute_mean_distances
from judder.decomposition.dmd import fit_poles, synthesize_signals
from judder.signal.spectra import compute_spectrogram
from tests.reference import features as reference

SAMPLE_VALUES = st.floats(-1e6, 1e6).map(lambda value: round(value, 3))


def generate_signals(min_length, max_length):
    return arrays(float, st.integers(min_length, max_length), elements=SAMPLE_VALUES)


@given(generate_signals(8, 900), st.integers(1, 6), st.floats(1, 1e5))
def test_vmd_conserves_signal_and_sorts_modes(x, n_modes, alpha):
    result = judder.vmd(x, 2, n_modes=n_modes, alpha=alpha, max_iter=50)
    np.testing.assert_allclose(result.modes.sum(axis=0) + result.residual, x, atol=1e-7)
    assert np.all(np.diff([0, *result.frequencies, 1]) >= 0)
    assert result.residual.std() <= x.std() + 1e-9


@given(generate_signals(4, 600), st.sampled_from(["exact", "banded"]))
def test_dmd_poles_are_conjugate_and_reduce_residual(x, solver):
    result = judder.tls_dmd(x, 1, solver=solver)
    np.testing.assert_array_equal(np.sort(result.eigenvalues), np.sort(result.eigenvalues.conj()))
    assert np.linalg.norm(result.residual - x.mean()) <= 1.01 * np.linalg.norm(x - x.mean()) + 1e-6


@given(
    arrays(float, (7, 9), elements=SAMPLE_VALUES),
    arrays(float, (12, 9), elements=SAMPLE_VALUES),
    st.integers(1, 9),
)
def test_omp_reports_true_residual_and_unique_atoms(batch, atoms, n_nonzero):
    codes = judder.omp(batch, atoms, n_nonzero=n_nonzero)
    norms = np.linalg.norm(batch, axis=1)
    residual_norms = np.linalg.norm(batch - codes.reconstruct(), axis=1)
    assert np.all(np.abs(residual_norms - codes.residual_norm) <= 1e-3 * norms)
    assert np.all(residual_norms <= norms * (1 + 1e-9))
    assert all(len(set(row[row >= 0])) == np.sum(row >= 0) for row in codes.indices)


@given(arrays(float, (20, 6), elements=SAMPLE_VALUES).filter(np.any), st.integers(2, 30))
def test_ksvd_returns_unit_atoms(batch, n_atoms):
    learned = judder.ksvd(batch, n_atoms=n_atoms, n_nonzero=2, n_iter=3)
    np.testing.assert_allclose(np.linalg.norm(learned.dictionary, axis=1), 1)
    assert learned.errors[-1] <= np.sqrt(np.mean(batch**2))


@given(generate_signals(5, 200), st.integers(1, 4), st.floats(0, 1e6))
def test_approximate_entropy_is_exact_and_sign_invariant(x, m, tolerance):
    expected = pytest.approx(reference.approximate_entropy(x, m, tolerance), abs=1e-12)
    assert judder.approximate_entropy(x, m=m, tolerance=tolerance) == expected
    assert judder.approximate_entropy(-x, m=m, tolerance=tolerance) == expected


@given(generate_signals(40, 300), st.integers(1, 9), st.integers(1, 4))
def test_correlated_kurtosis_is_bounded_and_time_reversible(x, period, shifts):
    actual = judder.correlated_kurtosis(x, period, shifts=shifts)
    assert 0 <= actual < 1
    assert judder.correlated_kurtosis(x[::-1], period, shifts=shifts) == pytest.approx(actual)


@given(generate_signals(64, 400), st.sampled_from([16, 32, 64]))
def test_spectrogram_equals_fft_of_hann_frames(x, segment):
    taper = np.sin(np.pi * (np.arange(segment) + 0.5) / segment) ** 2
    frames = judder.windows(x, segment, hop=segment // 2)
    expected = np.abs(np.fft.rfft(frames * taper)) ** 2 / (taper @ taper)
    np.testing.assert_allclose(
        compute_spectrogram(x[None], segment)[0], expected, atol=1e-4 * expected.max() + 1e-9
    )


@given(generate_signals(8, 900))
def test_emd_and_ceemdan_conserve_signal(x):
    for result in judder.emd(x, 2), judder.ceemdan(x, 2, n_trials=2):
        np.testing.assert_allclose(result.modes.sum(axis=0) + result.residual, x, atol=1e-7)
        assert np.all((result.frequencies >= 0) & (result.frequencies <= 1))


@given(arrays(float, (3, 90), elements=SAMPLE_VALUES), st.integers(1, 4))
def test_mvmd_conserves_every_channel(x, n_modes):
    result = judder.mvmd(x, 1, n_modes=n_modes, max_iter=30)
    np.testing.assert_allclose(result.modes.sum(axis=0) + result.residual, x, atol=1e-7)


def generate_speed_ramps(length):
    return st.tuples(st.floats(600, 3000), st.floats(600, 3000)).map(
        lambda ends: np.linspace(*ends, length)
    )


@given(st.integers(0, 99), generate_speed_ramps(700))
@pytest.mark.parametrize(
    "track",
    [
        partial(judder.resample_by_angle, samples_per_turn=16),
        partial(judder.synchronous_average, samples_per_turn=16),
        partial(judder.order_waveforms, orders=[1, 2.5], bandwidth=5),
    ],
    ids=lambda call: call.func.__name__,
)
def test_order_tracking_is_linear(track, seed, rpm):
    x = np.random.default_rng(seed).normal(size=(2, 700)).cumsum(axis=1)
    first, second, combined = (track(signal, 1000, rpm=rpm) for signal in (*x, x.sum(axis=0)))
    np.testing.assert_allclose(first + second, combined, atol=1e-4 * np.abs(x).max() + 1e-9)


BATCH_RPM = np.linspace(900, 2400, 256)
BATCH_ATOMS = np.random.default_rng(0).normal(size=(40, 256))
BATCH_KERNELS = {
    "vmd": lambda x: judder.vmd(x, 1, n_modes=3, max_iter=40).modes,
    "mvmd": lambda x: judder.mvmd(x.reshape(len(x), 2, -1), 1, n_modes=2, max_iter=40).modes,
    "emd": lambda x: judder.emd(x, 1).residual,
    "ceemdan": lambda x: judder.ceemdan(x, 1, n_trials=4).residual,
    "deconvolve": lambda x: judder.deconvolve(x, 1, method="med", filter_length=9).signal,
    "omp": lambda x: judder.omp(x, BATCH_ATOMS, n_nonzero=5).reconstruct(),
    "omp to a residual": lambda x: judder.omp(x, BATCH_ATOMS, max_residual=15).reconstruct(),
    "exact dmd": lambda x: synthesize_signals(fit_poles(x, "exact", 0.9, None, 32), 256),
    "banded dmd": lambda x: synthesize_signals(fit_poles(x, "banded", 0.9, None, 128), 256),
    "resample": lambda x: judder.resample_by_angle(x, 500, rpm=BATCH_RPM, samples_per_turn=16),
    "average": lambda x: judder.synchronous_average(x, 500, rpm=BATCH_RPM),
    "order_spectrum": lambda x: judder.order_spectrum(x, 500, rpm=BATCH_RPM).amplitudes,
    "order_map": lambda x: judder.order_map(x, 500, rpm=BATCH_RPM).amplitudes,
    "order_waveforms": partial(
        judder.order_waveforms, fs=500, rpm=BATCH_RPM, orders=[1, 1.2], bandwidth=5
    ),
}


@settings(max_examples=12)
@given(st.integers(0, 9999), st.sampled_from([2, 5, 19, 70]))
@pytest.mark.parametrize("name", BATCH_KERNELS)
def test_row_result_is_independent_of_batch(name, seed, row_count):
    rng = np.random.default_rng(seed)
    tones = np.sin(np.outer(rng.uniform(0, 3, row_count), np.arange(256)))
    gains = rng.choice([0, 1e-9, 1, 1e9], (row_count, 1))
    index = rng.integers(row_count)
    gains[index] = rng.choice([1e-6, 1, 1e6])
    batch = gains * (tones + rng.normal(size=tones.shape) + rng.normal(size=gains.shape))
    expected = BATCH_KERNELS[name](batch[index : index + 1])[0]
    actual = BATCH_KERNELS[name](batch)[index]
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-9 * gains[index, 0])


@given(generate_speed_ramps(4000), st.floats(1, 6), st.floats(1e-3, 1e3))
def test_order_amplitude_is_independent_of_speed(rpm, order, amplitude):
    x = amplitude * np.cos(2 * np.pi * order * np.cumsum(rpm) / 60 / 2000)
    for actual in (call(x, 2000, rpm=rpm) for call in (judder.order_spectrum, judder.order_map)):
        assert actual.amplitudes.max() == pytest.approx(amplitude, rel=0.05)


@given(generate_speed_ramps(8000), st.floats(-5, 5), st.sampled_from([-2.0, 0.01, 5.0]))
def test_tachometer_speed_is_independent_of_offset_and_polarity(rpm, level, gain):
    pulses = level + gain * np.sin(2 * np.pi * np.cumsum(rpm) / 60 / 4000)
    assert np.median(np.abs(judder.tachometer_speed(pulses, 4000) / rpm - 1)) < 0.005


@given(generate_speed_ramps(8000), st.integers(0, 99))
def test_estimate_speed_stays_in_range(rpm, seed):
    x = judder.datasets.simulate_bearing(n_samples=8000, fs=2000, rpm=rpm, rng=seed)
    actual = judder.estimate_speed(x, 2000, rpm=(1000, 2500)).rpm
    assert 1000 - 1e-6 <= actual.min() <= actual.max() <= 2500 + 1e-6


@given(generate_signals(256, 700), st.sampled_from([-1e-9, 1e9]))
def test_kurtogram_and_coherence_are_scale_invariant(x, gain):
    x = x + np.random.default_rng(0).normal(0, 1 + x.std(), len(x))
    for measure in (
        lambda y: judder.kurtogram(y, 1, levels=2).map,
        lambda y: judder.spectral_coherence(y, 1, max_rate=0.1, window_length=16).coherence,
    ):
        np.testing.assert_allclose(measure(gain * x), measure(x), rtol=1e-2, atol=1e-2)


@given(generate_signals(64, 200), st.integers(0, 63))
def test_gear_metrics_are_rotation_invariant(x, shift):
    x = x + np.random.default_rng(0).normal(0, 1 + x.std(), len(x))
    first, second = (judder.gear_metrics(signal, teeth=9) for signal in (x, np.roll(x, shift)))
    assert (second.fm4, second.fm0) == pytest.approx((first.fm4, first.fm0))


@given(generate_signals(8, 80), st.floats(1, 1e8))
def test_remaining_life_is_ordered_interval_or_none(steps, limit):
    forecast = judder.remaining_life(np.arange(len(steps)), np.abs(steps).cumsum(), limit=limit)
    actual = [forecast.low, forecast.estimate, forecast.high]
    assert actual == [None] * 3 or 0 <= forecast.low <= forecast.estimate <= forecast.high < np.inf


@given(
    arrays(float, (3, 37), elements=SAMPLE_VALUES), arrays(float, (5, 37), elements=SAMPLE_VALUES)
)
def test_mean_distances_match_scipy(points, others):
    np.testing.assert_allclose(
        compute_mean_distances(points, others), cdist(points, others, "cityblock") / 37
    )
