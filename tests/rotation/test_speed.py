import numpy as np
import pytest

import judder
from judder import _core
from tests.reference import rotation as reference
from trials.speeds import count_rotor_estimates

FS = 25_600
RPM = np.linspace(1000, 4000, 6 * FS)
REVOLUTIONS = reference.compute_revolutions(RPM, FS)


def make_square_wave(pulses_per_revolution=1, width=0.1):
    return 5.0 * (pulses_per_revolution * REVOLUTIONS % 1 < width)


def overwrite_spans(pulses, *spans, value=0.0):
    pulses = pulses.copy()
    for start, stop in spans:
        pulses[(start <= REVOLUTIONS) & (stop > REVOLUTIONS)] = value
    return pulses


TACHOMETERS = {
    "clean": (make_square_wave(), 1),
    "inverted, with an offset": (12 - make_square_wave(), 1),
    "one sample wide": (np.diff(np.floor(REVOLUTIONS), prepend=0) * 5, 1),
    "sine": (3 * np.sin(2 * np.pi * REVOLUTIONS), 1),
    "pickup that grows with speed": (RPM / 300 * np.sin(2 * np.pi * 4 * REVOLUTIONS), 4),
    "sixty teeth": (make_square_wave(60, 0.5), 60),
    "uneven marks": (
        5.0 * ((3 * REVOLUTIONS + 0.04 * np.sin(2 * np.pi * REVOLUTIONS + 1)) % 1 < 0.2),
        3,
    ),
    "lost pulses": (overwrite_spans(make_square_wave(), (19.9, 20.5), (99.9, 102.5)), 1),
    "spurious pulses": (
        overwrite_spans(make_square_wave(), (30.4, 30.45), (150.7, 150.75), value=5),
        1,
    ),
    "every pulse doubled": (
        make_square_wave(width=0.03) + 5.0 * (np.abs(REVOLUTIONS % 1 - 0.08) < 0.015),
        1,
    ),
    "a spike": (overwrite_spans(make_square_wave(), (77.5, 77.502), value=90), 1),
}


@pytest.mark.parametrize("noise", [0, 0.3])
@pytest.mark.parametrize("name", TACHOMETERS)
def test_tachometer_speed_is_within_tolerance(rng, name, noise):
    pulses, pulses_per_revolution = TACHOMETERS[name]
    actual = judder.tachometer_speed(
        pulses + rng.normal(0, noise, len(pulses)), FS, pulses_per_turn=pulses_per_revolution
    )
    is_sine = "sine" in name or "pickup" in name
    np.testing.assert_allclose(actual, RPM, rtol=0.02 if is_sine and noise else 0.003)
    assert np.ptp(reference.compute_revolutions(actual, FS) - REVOLUTIONS) < 0.05


def test_tachometer_speed_matches_reference_for_oscillating_speed():
    rpm = 1800 * (1 + 0.12 * np.sin(np.arange(4 * FS) * 2.5 / FS))
    pulses = np.sin(2 * np.pi * reference.compute_revolutions(rpm, FS))
    positions, expected = reference.compute_pulse_speeds(pulses, FS)
    np.testing.assert_allclose(
        judder.tachometer_speed(pulses, FS)[positions.astype(int)], expected, rtol=5e-4
    )


def test_tachometer_speed_rejects_missing_pulses(rng):
    for signal in np.zeros(9000), rng.normal(size=90_000), np.cumsum(rng.normal(size=9000)):
        with pytest.raises(judder.InputError, match="no regular pulses") as error:
            judder.tachometer_speed(signal, FS)
        assert error.value.code == "invalid_speed"
    for span, interval in ((200, 999), r"from 5\.\d+ to 6 s"), ((50, 90), r"from \d"):
        with pytest.raises(judder.InputError, match=interval):
            judder.tachometer_speed(overwrite_spans(make_square_wave(), span), FS)


def make_run_up(rng, orders, noise=0.5):
    return sum(np.cos(2 * np.pi * k * REVOLUTIONS + k) for k in orders) + rng.normal(
        0, noise, len(REVOLUTIONS)
    )


@pytest.mark.parametrize(
    ("present", "supplied"),
    [([1, 2, 3], None), ([2, 4, 6], [2, 4, 6]), ([1, 2, 4, 8], None), ([1, 23], [1, 23])],
)
def test_estimate_speed_tracks_run_up_without_octave_error(rng, present, supplied):
    actual = judder.estimate_speed(make_run_up(rng, present), FS, rpm=(400, 9000), orders=supplied)
    assert actual.confirmed
    assert np.median(np.abs(actual.rpm / RPM - 1)) < 3e-3
    np.testing.assert_allclose(actual.rpm, RPM, rtol=0.04)


def test_estimate_speed_combines_orders_across_channels(rng):
    x = [make_run_up(rng, [1]), make_run_up(rng, [3]), make_run_up(rng, [])]
    actual = judder.estimate_speed(x, FS, rpm=(300, 5000))
    assert (actual.confirmed, actual.reason) == (True, "tracked orders 1, 3")


@pytest.mark.parametrize("orders", [None, [2], [1, 3]])
def test_estimate_speed_does_not_confirm_noise(rng, orders):
    for shape in (1, 12_000), (3, 60_000):
        white = rng.normal(size=shape)
        for x in white, white.cumsum(axis=1):
            assert not judder.estimate_speed(x, 12_000, rpm=(300, 3000), orders=orders).confirmed


def test_estimate_speed_does_not_confirm_single_ambiguous_order(rng):
    actual = judder.estimate_speed(make_run_up(rng, [2]), FS, rpm=(400, 9000))
    assert not actual.confirmed
    assert "only one spectral peak" in actual.reason


def test_viterbi_path_score_matches_reference(rng):
    costs = np.arange(6, dtype=np.float32) ** 2 / 9
    for n_states in 1, 5, 64, 65, 200:
        scores = rng.normal(size=(30, n_states)).astype(np.float32)
        path = _core.find_best_path(scores, costs)
        total = scores[np.arange(30), path].sum() - costs[np.abs(np.diff(path))].sum()
        assert total == pytest.approx(reference.compute_best_path_score(scores, costs), abs=1e-4)


@pytest.mark.slow
@pytest.mark.usefixtures("data")
def test_estimate_speed_confirms_no_wrong_rotor_speed():
    outcomes = count_rotor_estimates()
    assert outcomes["incorrect"] == 0
    assert outcomes["correct"] >= 150
