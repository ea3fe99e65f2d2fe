from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

import judder
from judder.prognostics.remaining_life import IRREGULAR_TREND_FACTORS
from trials import life

DAYS = np.arange(60.0)
RISING = np.exp(DAYS / 40) * np.random.default_rng(0).lognormal(0, 0.05, 60)


@pytest.mark.parametrize("autocorrelation", [0, 0.5])
def test_stationary_noise_has_no_estimate(autocorrelation):
    assert life.measure_no_estimate_rate(autocorrelation) >= 0.95


@pytest.mark.parametrize("shape", life.SHAPES)
@pytest.mark.parametrize(
    ("noise", "is_additive", "max_width"),
    [(0.03, False, 1.6), (0.1, False, 2.5), (0.05, True, 2.5)],
)
def test_regular_growth_has_narrow_calibrated_interval(shape, noise, is_additive, max_width):
    forecast_fraction, coverage, width = life.score_simulated_trends(shape, noise, 60, is_additive)
    assert forecast_fraction >= 0.95
    assert coverage >= 0.85
    assert width <= max_width


@pytest.mark.slow
def test_held_out_runs_have_calibrated_interval(data):
    actual = life.score_held_out_runs()["all"]
    assert actual.coverage >= 0.85
    assert actual.early_failure_fraction <= 0.07
    assert actual.life_to_low_ratio <= 25
    factors = life.fit_interval_factors(life.RUN_CHANNELS)
    assert factors == pytest.approx(IRREGULAR_TREND_FACTORS, rel=0.02)


@pytest.mark.parametrize("run", life.RUN_CHANNELS)
def test_real_run_has_estimate_shortly_before_limit(data, run):
    times, all_rms = life.load_rms(run)
    rms = all_rms[:, life.RUN_CHANNELS[run][0]]
    end = np.argmax(rms >= 0.8 * rms[-1])
    assert any(
        judder.remaining_life(times[:count], rms[:count], limit=0.8 * rms[-1]).estimate
        for count in range(end - 4, end + 1)
    )


@pytest.mark.parametrize("idle_level", [0, 1e-4, 0.02, 0.15])
@pytest.mark.parametrize(
    "is_idle",
    [DAYS % 7 >= 5, DAYS % 7 < 2, DAYS % 3 > 0, DAYS >= 59, DAYS >= 50, abs(DAYS - 35) < 8],
    ids=["weekends", "first days", "one shift", "last value", "shutdown", "outage"],
)
def test_idle_values_are_ignored(rng, is_idle, idle_level):
    values = np.where(is_idle, idle_level * rng.lognormal(0, 0.3, 60), RISING)
    expected = judder.remaining_life(DAYS[~is_idle], RISING[~is_idle], limit=9)
    assert expected.estimate
    assert judder.remaining_life(DAYS, values, limit=9) == expected


def test_level_after_temporary_fault_is_not_idle():
    values = np.where(abs(DAYS - 25) < 10, 12, 1) * RISING / np.exp(DAYS / 40)
    assert judder.remaining_life(DAYS, values, limit=9).level == pytest.approx(1, rel=0.2)


@pytest.mark.parametrize("values", [100 - DAYS, 100 - DAYS / 20, 100 / RISING])
def test_indicator_that_falls_toward_limit_is_rejected(values):
    with pytest.raises(judder.InputError) as caught:
        judder.remaining_life(DAYS, values, limit=9)
    assert caught.value.code == "falling_indicator"


def test_estimate_uses_time_unit_and_ignores_order_and_origin(rng):
    expected = judder.remaining_life(DAYS, RISING, limit=9).estimate
    order = rng.permutation(60)
    for times, units_per_day in (
        (1.7e9 + 86_400 * DAYS, 86_400),
        (np.datetime64("2026-01-01") + DAYS.astype("m8[D]"), 1),
        (np.array([date(2026, 1, 1) + timedelta(day) for day in DAYS]), 1),
        (pd.date_range("2026-01-01", periods=60, tz="UTC"), 1),
    ):
        actual = judder.remaining_life(times[order], 1e-6 * RISING[order], limit=9e-6)
        assert actual.estimate == pytest.approx(units_per_day * expected)


def test_estimate_is_robust_to_gaps_and_spikes():
    corrupted = RISING.copy()
    corrupted[[5, 30, 59]] = 50
    corrupted[40:44] = np.nan
    expected = judder.remaining_life(DAYS, RISING, limit=9)
    actual = judder.remaining_life(DAYS, corrupted, limit=9)
    assert actual.estimate == pytest.approx(expected.estimate, rel=0.2)


@pytest.mark.parametrize(
    "values",
    [
        RISING[::-1],
        np.ones(60),
        np.zeros(60),
        1.0 + (DAYS > 20),
        RISING[:5],
        [],
        np.log(RISING[::-1]) - 1,
    ],
)
def test_series_without_rising_trend_has_no_estimate(values):
    assert judder.remaining_life(DAYS[: len(values)], values, limit=9).estimate is None


def test_remaining_life_is_zero_at_limit():
    actual = judder.remaining_life(DAYS, RISING, limit=2)
    assert (actual.low, actual.estimate, actual.high) == (0, 0, 0)


@pytest.mark.parametrize(
    ("times", "values", "limit", "expected_code", "expected_parameter"),
    [
        (DAYS[1:], RISING, 9, "invalid_shape", "times"),
        (DAYS, RISING, -1, "out_of_range", "limit"),
        (DAYS, RISING * np.inf, 9, "not_finite", "values"),
        (DAYS * np.nan, RISING, 9, "not_finite", "times"),
    ],
)
def test_error_names_invalid_parameter(times, values, limit, expected_code, expected_parameter):
    with pytest.raises(judder.InputError, match=f"`{expected_parameter}`") as error:
        judder.remaining_life(times, values, limit=limit)
    assert error.value.code == expected_code
    assert error.value.values["parameter"] == expected_parameter
