import dataclasses

import numpy as np
import pandas as pd
import pytest
import soundfile

import judder
from judder.datasets import PUMP, simulate_pump

HEALTHY = simulate_pump()
FS = HEALTHY.fs
X = HEALTHY.data[0]
TIME = np.arange(len(X)) / FS
LINE = np.sin(2 * np.pi * 50 * TIME)
NOISE = np.random.default_rng(0).standard_normal(len(X))


def create_machine(**recordings):
    return dataclasses.replace(PUMP, bearings={}, recordings={"unit": "g"} | recordings)


def get_codes(result):
    return [diagnostic.code for diagnostic in result.diagnostics]


@pytest.mark.parametrize(
    ("name", "unit", "values", "expected"),
    [
        *[
            (name, None, 40 + NOISE, "other")
            for name in (
                "torque",
                "temp (°C)",
                "BearingTemp2",
                "oil_pressure",
                "accel_temp",
                "load",
            )
        ],
        *[(name, None, 9 * LINE, "other") for name in ("motor_current", "gyro_x", "phase voltage")],
        *[("ch1", unit, NOISE, "other") for unit in ("A", "Nm", "°C", "bar", "kW", "deg/s")],
        ("voltage", "V", 325 * LINE, "other"),
        ("speed", "m/s", 2 + 0.01 * NOISE, "other"),
        ("rpm", None, 0 * X, "other"),
        ("0", None, TIME, "other"),
        ("accel", "g", 1.7e9 + TIME.round(2), "other"),
        ("seq", None, np.arange(len(X)) % 256, "other"),
        ("Data1_RPM", None, 1480 + NOISE, "rpm"),
        ("rpm", None, 1480 + 30 * NOISE, "rpm"),
        ("rpm", "V", 5.0 * (TIME * 25 % 1 < 0.3), "tachometer"),
        *[
            (name, None, X, "vibration")
            for name in ("0", "X097_DE_time", "Voltage_0", "no_load", "pressure side", "motor_A")
        ],
        *[
            (name, "V", X + 2, "vibration")
            for name in ("ai0", "accel_voltage", "torque_arm_accel", "eddy current probe")
        ],
        ("torque arm", "g", X, "vibration"),
        ("flat", None, 0 * X, "vibration"),
    ],
)
def test_recording_infers_role(name, unit, values, expected):
    assert judder.Recording(values, FS, [name], [unit]).roles == [expected]


@pytest.mark.parametrize(
    ("expected", "names"),
    [
        ("mg", ["accel_mg", "x_mg", "AccX [mg]", "ACC_X_MG", "accel_mg_x"]),
        ("g", ["acc_x_g", "DE_g", "Accel (g)", "accel_1_g"]),
        ("m/s^2", ["accel m/s2", "ax_ms2", "acc_mps2", "a (m/s²)", "acc_m_s2", "acc_m_per_s2"]),
        ("mm/s", ["Vel_mm_s", "vel mm/s", "v_mmps", "vel_mms"]),
        ("in/s", ["vel_in_s"]),
        ("um", ["disp_um", "probe_um"]),
        (None, ["pump_in", "motor_m", "ch_g", "time_ms", "accel 100mV/g", "accel_16g", "g_x"]),
        (None, ["MG", "set_MG", "crack 0.5 mm", "unbalance 20 g", "accel_mV_g"]),
    ],
)
def test_recording_infers_unit_from_name(expected, names):
    recording = judder.Recording(np.tile(X[:64], (len(names), 1)), FS, names)
    assert dict(zip(names, recording.units, strict=True)) == dict.fromkeys(names, expected)


@pytest.mark.parametrize(("name", "factor"), [("accel_mg", 1000), ("accel m/s2", 9.80665)])
def test_assess_uses_only_vibration_columns_in_their_unit(tmp_path, name, factor):
    columns = {"time": TIME, name: factor * X, "torque": 40 + 9 * NOISE, "motor_current": 9 * LINE}
    pd.DataFrame(columns).to_csv(tmp_path / "pump.csv", index=False)
    expected = judder.assess(judder.Recording(X, FS), create_machine())
    for options in {}, {"time_column": "none", "fs": FS}:
        actual = judder.assess(judder.read(tmp_path / "pump.csv", **options), create_machine())
        assert actual.velocity_rms == pytest.approx(expected.velocity_rms, rel=1e-3)
        assert (actual.zone, actual.findings, actual.channels) == (expected.zone, [], [name])
        assert "channels_excluded" in get_codes(actual)


def test_configured_channels_override_roles_except_ramp():
    recording = judder.Recording([X, X, TIME], FS, ["a", "current", "t"])
    assert judder.assess(recording, create_machine(channels=["current", 2])).channels == ["current"]
    with pytest.raises(judder.InputError, match=r"recordings\.channels") as error:
        judder.assess(recording.select("current"), create_machine())
    assert error.value.code == "no_vibration"


def test_other_quantity_is_analysed_when_selected_or_trained_on():
    recording = judder.Recording([X, LINE], FS, ["a", "current"])
    assert judder.indicators(recording.select("current")).rms == pytest.approx(0.5**0.5)
    assert recording.match_channels(["current", "a"]).channels == ["current", "a"]


def test_unscaled_samples_have_no_zone_until_scaled(tmp_path):
    expected = judder.assess(judder.Recording(X, FS), create_machine()).velocity_rms
    soundfile.write(tmp_path / "pump.wav", X / 16, int(FS), "PCM_16")
    counts = judder.Recording((2048 * X).round().astype(np.int16), FS)
    volts = judder.Recording(X / 10, FS, units=["V"])
    for recording, scale in (
        (judder.read(tmp_path / "pump.wav"), 16),
        (counts, 1 / 2048),
        (volts, 10),
    ):
        unscaled = judder.assess(recording, create_machine())
        assert (unscaled.zone, unscaled.velocity_rms) == (None, None)
        assert "unscaled_samples" in get_codes(unscaled)
        assert any("scale" in doubt for doubt in unscaled.doubts)
        scaled = judder.assess(recording, create_machine(scale=scale))
        assert scaled.velocity_rms == pytest.approx(expected, rel=0.01)
    named = judder.Recording((1000 * X).round(), FS, ["accel_mg"])
    assert judder.assess(named, create_machine()).velocity_rms == pytest.approx(expected, rel=0.01)


def test_configured_unit_does_not_apply_to_another_quantity():
    result = judder.assess(judder.Recording([X, 50 * X], FS, ["a", "velocity"]), create_machine())
    assert (result.channels, result.zone) == (["a"], "A")
    assert "velocity_not_checked" in get_codes(result)


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_recording_takes_table_columns_as_channels(library):
    module = pytest.importorskip(library)
    times = np.datetime64("2026-01-01") + np.arange(len(X)).astype("timedelta64[ms]")
    columns = {"time": times, "x_g": X, "y_g": 2 * X, "temp": 40 + NOISE}
    table = module.table(columns) if library == "pyarrow" else module.DataFrame(columns)
    recording = judder.Recording(table, FS)
    assert (recording.channels, recording.units) == (["x_g", "y_g", "temp"], ["g", "g", None])
    np.testing.assert_allclose(judder.indicators(table, FS).rms, [X.std(), 2 * X.std()])


@pytest.mark.parametrize(
    "call",
    [
        lambda x: judder.Recording(x, FS),
        lambda x: judder.indicators(x, FS),
        lambda x: judder.vmd(x, FS, n_modes=2),
        lambda x: judder.vmd(pd.DataFrame(x, columns=list("xyz")), FS, n_modes=2),
        lambda x: judder.windows(x, 2),
        lambda x: judder.estimate_speed(x, FS, rpm=(600, 1800)),
        lambda x: judder.kurtogram(x.tolist(), FS),
    ],
)
def test_time_down_the_rows_is_rejected(call):
    with pytest.raises(judder.InputError, match="time is the last axis") as error:
        call(np.c_[X, X, X])
    assert error.value.code == "invalid_shape"


def test_batches_of_short_rows_are_accepted():
    assert judder.indicators(judder.windows(X[:4000], 8), FS).rms.shape == (500,)
    assert judder.indicators(X[:16_000].reshape(-1, 16), FS).rms.shape == (1000,)
    assert judder.omp(NOISE[:4000].reshape(-1, 4), np.eye(4), n_nonzero=2).indices.shape == (
        1000,
        2,
    )


def test_fit_rejects_windows_with_channels_first():
    windows = judder.windows(np.array([X, X + NOISE, NOISE]), len(X) // 19)
    for estimator in judder.HealthMonitor(fs=FS), judder.FaultClassifier(fs=FS):
        with pytest.raises(judder.InputError, match=r"swapaxes\(0, 1\)"):
            estimator.fit(windows, [0, 1, 0])
