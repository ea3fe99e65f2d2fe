import numpy as np
import pytest
from scipy import stats

import judder
from tests.helpers import FS, make_tones


def test_indicators_match_definitions(rng):
    x = rng.laplace(3, 2, (2, 4000))
    actual = judder.indicators(x, FS)
    centered = x - x.mean(axis=1, keepdims=True)
    np.testing.assert_allclose(actual.rms, x.std(axis=1))
    np.testing.assert_allclose(actual.crest_factor, abs(centered).max(axis=1) / x.std(axis=1))
    np.testing.assert_allclose(actual.kurtosis, stats.kurtosis(x, axis=1, fisher=False))
    assert actual.velocity_rms is None


@pytest.mark.parametrize(
    ("unit", "expected"), [("m/s²", 1000 / (2 * np.pi * 83.3)), ("in/s", 25.4)]
)
def test_velocity_rms_covers_10_to_1000_hz(unit, expected):
    x = np.sqrt(2) * make_tones(24_000, 83.3 / FS, 2.2 / FS, 3000 / FS)
    assert judder.indicators(x, FS, unit=unit).velocity_rms == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("start", [0, 0.03, 0.45, 0.9])
@pytest.mark.parametrize(("unit", "amplitude"), [("m/s", 1), ("m/s^2", 2 * np.pi * 80)])
def test_velocity_rms_is_independent_of_burst_position(start, unit, amplitude):
    t = np.arange(24_000) / FS - 2 * start
    x = amplitude * np.sqrt(2) * np.cos(2 * np.pi * 80 * t) * ((t >= 0) & (t < 0.2))
    assert judder.indicators(x, FS, unit=unit).velocity_rms == pytest.approx(316.2, rel=0.02)


@pytest.mark.parametrize(
    ("frequency", "low", "high"),
    [(10, 0.9, 1), (20, 0.98, 1.01), (1000, 0.98, 1.01), (3, 0, 0.01), (1500, 0, 0.03)],
)
def test_velocity_rms_has_standard_frequency_response(frequency, low, high):
    actual = judder.indicators(
        np.sqrt(2) * make_tones(24_000, frequency / FS), FS, unit="mm/s", rpm=1500
    )
    assert low <= actual.velocity_rms <= high


@pytest.mark.parametrize(("frequency", "rpm"), [(8, 480), (8, None), (3, 180)])
def test_velocity_rms_includes_1x_of_slow_machine(frequency, rpm):
    actual = judder.indicators(
        np.sqrt(2) * make_tones(48_000, frequency / FS), FS, unit="m/s^2", rpm=rpm
    )
    assert actual.velocity_rms == pytest.approx(1000 / (2 * np.pi * frequency), rel=0.05)
    assert actual.velocity_band == (2, 1000)


def test_velocity_rms_reports_limited_band(rng):
    actual = judder.indicators(judder.Recording(rng.normal(size=4000), 800, units=["g"]))
    assert actual.velocity_band == (10, 400)
    assert [diagnostic.code for diagnostic in actual.diagnostics] == ["velocity_band_limited"]
    assert "400 Hz" in actual.remarks[0]


def test_indicators_weight_blocks_of_long_signal_equally():
    t = np.arange(1_000_003) / 5000
    x = np.sin(2 * np.pi * 97 * t) * np.where(t > 190, 3, 1)
    actual = judder.indicators(x, 5000, unit="mm/s")
    assert actual.velocity_rms == pytest.approx(x.std(), rel=1e-3)
    assert actual.kurtosis == pytest.approx(np.mean(x**4) / x.var() ** 2, rel=1e-6)


@pytest.mark.parametrize("frequency", [200 / 60, 24.7, 700])
@pytest.mark.parametrize(
    ("unit", "order", "micrometers"),
    [("µm", 0, 1), ("mils", 0, 25.4), ("mm", 0, 1000), ("mm/s", 1, 1000), ("g", 2, 9_806_650)],
)
def test_band_levels_agree_for_all_sensor_types(frequency, unit, order, micrometers):
    omega = 2 * np.pi * frequency
    x = np.sqrt(2) * 50 * omega**order / micrometers * np.sin(omega * np.arange(40_000) / 4000 + 1)
    actual = judder.indicators(x, 4000, unit=unit, rpm=60 * frequency)
    assert actual.displacement_rms == pytest.approx(50, rel=0.02)
    assert actual.velocity_rms == pytest.approx(0.05 * omega, rel=0.02)


@pytest.mark.parametrize("seed", range(12))
def test_row_is_independent_of_its_batch(seed):
    rng = np.random.default_rng(seed)
    frequencies = np.r_[7, 25, rng.uniform(1, 60, 4)]
    time = np.arange(rng.choice([700, 5001, 170_000])) / 2560
    batch = np.sin(2 * np.pi * frequencies[:, None] * time) + rng.normal(0, 0.01, (6, len(time)))
    batch *= 10.0 ** rng.integers(-3, 4, (6, 1))
    unit = ("g", "mm/s", "um")[seed % 3]
    rpm = 60 * frequencies if seed % 2 else None
    together = judder.indicators(batch, 2560, unit=unit, rpm=rpm)
    for index, row in enumerate(batch):
        alone = judder.indicators(row, 2560, unit=unit, rpm=None if rpm is None else rpm[index])
        for name in "rms", "peak", "kurtosis", "velocity_rms", "displacement_rms":
            assert getattr(together, name)[index] == pytest.approx(getattr(alone, name), rel=1e-9)
        assert np.broadcast_to(together.velocity_band[0], 6)[index] == alone.velocity_band[0]


def test_rpm_broadcasts_over_leading_axes(rng):
    x = rng.normal(size=(2, 3, 4000))
    speeds = np.array([300, 1500])
    for rpm in (
        speeds,
        speeds[:, None],
        np.c_[speeds, speeds, speeds],
        np.tile(speeds[:, None], 4000),
    ):
        assert judder.indicators(x, FS, unit="g", rpm=rpm).velocity_band[0].tolist() == [
            [2] * 3,
            [10] * 3,
        ]
    with pytest.raises(judder.InputError, match="one per signal"):
        judder.indicators(x, FS, unit="g", rpm=[300] * 5)


def test_channels_of_different_quantities_keep_their_units(rng):
    x = rng.normal(size=4000)
    units = ["g", "mm/s", "um"]
    actual = judder.indicators(judder.Recording([x, x, x], FS, units=units)).velocity_rms
    np.testing.assert_allclose(
        actual, [judder.indicators(x, FS, unit=u).velocity_rms for u in units]
    )
