import numpy as np
import pytest
from scipy import signal

import judder
from tests.reference import rotation as reference

FS = 12_800
RPM = np.linspace(1000, 4000, 6 * FS)
REVOLUTIONS = reference.compute_revolutions(RPM, FS)


def make_order(k, amplitude=1.0):
    return amplitude * np.cos(2 * np.pi * k * REVOLUTIONS + k)


@pytest.mark.parametrize("samples_per_revolution", [3, 16, 32, 200])
@pytest.mark.parametrize("length", [400, 641, 1100])
def test_resample_by_angle_matches_reference_when_upsampling_and_downsampling(
    rng, samples_per_revolution, length
):
    x = 5 + rng.normal(size=length)
    rpm = np.linspace(900, 3000, length)
    actual = judder.resample_by_angle(x, 999, rpm=rpm, samples_per_turn=samples_per_revolution)
    np.testing.assert_allclose(
        actual, reference.resample(x, 999, rpm, samples_per_revolution), atol=5e-3
    )


@pytest.mark.parametrize(("up", "down"), [(2, 5), (7, 2)])
def test_resample_by_angle_matches_scipy_at_constant_speed(rng, up, down):
    x = signal.resample_poly(rng.normal(size=1000), 8, 1, window=("kaiser", 9))
    actual = judder.resample_by_angle(x, down, rpm=60, samples_per_turn=up)
    expected = signal.resample_poly(x, up, down, window=("kaiser", 9))
    np.testing.assert_allclose(actual[100:-100], expected[100 : len(actual) - 100], atol=5e-3)


@pytest.mark.parametrize("k", [32.5, 40, 64, 90])
def test_resample_by_angle_attenuates_orders_above_nyquist(k):
    actual = judder.resample_by_angle(make_order(k), FS, rpm=RPM, samples_per_turn=64)
    assert np.sqrt(2) * actual.std() < 0.01
    assert np.abs(actual[32:-32]).max() < 0.002


def test_resample_by_angle_handles_standstill():
    rpm = np.maximum(0, 1500 * np.cos(np.linspace(0, 2 * np.pi, 40_000)))
    actual = judder.resample_by_angle(
        np.cos(4 * np.pi * reference.compute_revolutions(rpm, FS)), FS, rpm=rpm, samples_per_turn=32
    )
    np.testing.assert_allclose(
        actual[20:-20], np.cos(4 * np.pi * np.arange(len(actual)) / 32)[20:-20], atol=2e-3
    )


@pytest.mark.parametrize("k", [1, 2.5, *np.linspace(7.3, 7.31, 6), 70.2])
def test_order_amplitudes_are_corrected_for_scalloping(rng, k):
    x = 100 + make_order(k, 3) + rng.normal(0, 0.3, len(RPM))
    spectrum = judder.order_spectrum(x, FS, rpm=RPM)
    frames = judder.order_map(x, FS, rpm=RPM)
    assert spectrum.orders[spectrum.amplitudes.argmax()] == pytest.approx(k, abs=0.005)
    assert spectrum.amplitudes.max() == pytest.approx(3, rel=0.02)
    assert frames.amplitudes.max(axis=0).mean() == pytest.approx(3, rel=0.02)
    np.testing.assert_allclose(frames.rpm, 1000 + 500 * frames.times, rtol=3e-3)


def test_order_map_matches_reference_away_from_peaks(rng):
    x = rng.normal(size=len(RPM))
    actual = judder.order_map([x, 2 * x], FS, rpm=RPM, resolution=0.5, max_order=24.5)
    frames = judder.windows(
        judder.resample_by_angle(x, FS, rpm=RPM, samples_per_turn=63), 126, hop=63
    )
    expected = np.array([reference.compute_hann_amplitudes(frame)[:50] for frame in frames]).T
    ratios = actual.amplitudes[0, 1:] / expected[1:, : actual.amplitudes.shape[2]]
    assert (ratios.min(), np.median(ratios), ratios.max()) == pytest.approx((1, 1, 1.18), abs=0.01)
    np.testing.assert_allclose(actual.amplitudes[1], 2 * actual.amplitudes[0], atol=1e-6)


@pytest.mark.parametrize("bandwidth", [3, 11, 100])
def test_order_waveforms_match_dense_solution(rng, bandwidth):
    x = rng.normal(size=901)
    rpm = np.linspace(900, 3000, 901)
    actual = judder.order_waveforms(x, 1000, rpm=rpm, orders=[2.5], bandwidth=bandwidth)[0]
    expected = reference.solve_vold_kalman(x, 1000, rpm, 2.5, bandwidth)
    assert np.linalg.norm(actual - expected) < 0.015 * np.linalg.norm(expected)


def test_order_waveforms_match_butterworth_at_constant_speed(rng):
    x = rng.normal(size=40_000)
    actual = judder.order_waveforms(x, 1000, rpm=6000, orders=[2], bandwidth=10)[0]
    carrier = np.exp(2j * np.pi * 0.2 * np.arange(len(x)))
    low_pass = signal.butter(2, 5 / (np.sqrt(2) - 1) ** 0.25, fs=1000)
    expected = (2 * signal.filtfilt(*low_pass, x / carrier) * carrier).real
    np.testing.assert_allclose(actual[999:-999], expected[999:-999], atol=5e-3)


def test_order_waveforms_separate_close_orders(rng):
    components = np.array([make_order(2, RPM / 2000), make_order(2.12, 0.5), make_order(9, 0.3)])
    actual = judder.order_waveforms(
        components.sum(axis=0) + rng.normal(0, 0.1, len(RPM)),
        FS,
        rpm=RPM,
        orders=[2, 2.12, 9],
        bandwidth=2,
    )
    errors = np.linalg.norm((actual - components)[:, FS:-FS], axis=1) / np.linalg.norm(
        components[:, FS:-FS], axis=1
    )
    assert errors.max() < 0.02


@pytest.mark.parametrize("orders", [[1], [1, 2], [1, 2, 3, 4.5]])
@pytest.mark.parametrize("speeds", [[0, 1500, 3000], [3000, 0, 3000], [0, 0, 3000]])
def test_order_waveforms_are_bounded_at_standstill(orders, speeds):
    rpm = np.interp(np.arange(10_000), [0, 5000, 9999], speeds)
    angles = 2 * np.pi * reference.compute_revolutions(rpm, 1000)
    expected = np.array([np.cos(order * angles + order) / order for order in orders])
    x = expected.sum(axis=0)
    actual = judder.order_waveforms(x, 1000, rpm=rpm, orders=orders, bandwidth=2)
    assert np.abs(actual).max() < 1.5 * np.abs(x).max()
    is_apart = (rpm > 900) & (rpm < 2500)
    np.testing.assert_allclose(actual[:, is_apart], expected[:, is_apart], atol=0.02)


def test_order_waveforms_approach_joint_least_squares(rng):
    x = rng.normal(size=400)
    rpm = np.linspace(600, 3000, 400)
    actual = judder.order_waveforms(x, 1000, rpm=rpm, orders=[2, 3], bandwidth=10)
    expected = reference.solve_joint_vold_kalman(x, 1000, rpm, [2, 3], 10)
    assert np.linalg.norm(actual - expected) < 0.03 * np.linalg.norm(expected)


@pytest.mark.parametrize("order", [5.5, 6, 6.5, 7, 7.15])
@pytest.mark.parametrize("first_rpm", [600, 2300, 2400])
def test_order_spectrum_and_map_show_orders_near_nyquist(order, first_rpm):
    rpm = np.linspace(first_rpm, 2400, 6000)
    x = np.cos(2 * np.pi * order * reference.compute_revolutions(rpm, 600))
    spectrum = judder.order_spectrum(x, 600, rpm=rpm)
    assert spectrum.orders[spectrum.amplitudes.argmax()] == pytest.approx(order, abs=0.005)
    assert spectrum.amplitudes.max() == pytest.approx(1, rel=0.02)
    frames = judder.order_map(x, 600, rpm=rpm, resolution=0.05)
    np.testing.assert_allclose(frames.amplitudes.max(axis=0), 1, rtol=0.05)


def test_synchronous_average_keeps_only_integer_orders(rng):
    actual = judder.synchronous_average(
        make_order(23) + make_order(7.37, 5) + rng.normal(0, 0.3, len(RPM)), FS, rpm=RPM
    )
    np.testing.assert_allclose(
        actual, np.cos(2 * np.pi * 23 * np.arange(256) / 256 + 23), atol=0.08
    )


@pytest.mark.parametrize(
    ("call", "expected_code"),
    [
        (lambda x: judder.order_spectrum(x, FS), "missing_speed"),
        (lambda x: judder.order_spectrum(x, FS, rpm=RPM[1:]), "invalid_shape"),
        (lambda x: judder.order_spectrum(x, FS, rpm=RPM - 1001), "out_of_range"),
        (lambda x: judder.order_spectrum(x, FS, rpm=5), "too_few_revolutions"),
        (lambda x: judder.order_map(x, FS, rpm=RPM, max_order=999), "out_of_range"),
        (
            lambda x: judder.order_waveforms(x, FS, rpm=RPM, orders=[200], bandwidth=1),
            "out_of_range",
        ),
    ],
)
def test_order_tracking_rejects_invalid_input(call, expected_code):
    with pytest.raises(judder.InputError) as error:
        call(make_order(1))
    assert error.value.code == expected_code
