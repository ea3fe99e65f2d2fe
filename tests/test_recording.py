import numpy as np
import pytest

import judder
from tests.helpers import FS, make_tones, simulate_signal
from trials.bearings import SKF_6205

X = simulate_signal("outer", 24_000)
RPM = 1795 + 5 * np.sin(np.linspace(0, 4, len(X)))
PULSES = 5.0 * (np.cumsum(RPM / 60 / FS) * 4 % 1 < 0.3)


@pytest.mark.parametrize(
    ("name", "unit", "values", "role"),
    [
        ("RPM", None, RPM, "rpm"),
        ("Motor speed", None, RPM, "rpm"),
        ("n", "1/min", RPM, "rpm"),
        ("tacho", "rpm", RPM, "rpm"),
        ("Tach", "V", PULSES, "tachometer"),
        ("keyphasor", "mV", 1000 * PULSES, "tachometer"),
        ("accel 1800 rpm", None, 2048 + X, "vibration"),
        ("speed", "mm/s", X, "vibration"),
        ("attachment", None, X, "vibration"),
    ],
)
def test_roles_follow_names_confirmed_by_values(name, unit, values, role):
    assert judder.Recording(values, FS, [name], [unit]).roles == [role]


@pytest.mark.parametrize(
    ("speed", "options"),
    [
        ({"rpm": RPM}, {}),
        ({"tach": PULSES}, {"pulses_per_turn": 4}),
        ({"ch2": PULSES}, {"pulses_per_turn": 4}),
        ({"ch2": RPM}, {"tachometer": "ch2"}),
    ],
)
def test_read_keeps_speed_with_selected_channel(tmp_path, speed, options):
    np.savez(tmp_path / "run.npz", accel=X, fs=FS, **speed)
    selected = judder.read(tmp_path / "run.npz", channel="accel", **options)
    np.testing.assert_allclose(selected.rpm, RPM, rtol=2e-3)
    recording = judder.read(tmp_path / "run.npz", **options)
    assert (len(recording.data), recording.vibration().channels) == (2, ["accel"])
    assert judder.diagnose_bearing(recording, bearing=SKF_6205).fault == "outer"


def test_read_takes_flat_tachometer_as_standstill_only_if_requested(tmp_path):
    np.savez(tmp_path / "run.npz", accel=X, tach=0 * X, fs=FS)
    assert "gives no speed" in judder.read(tmp_path / "run.npz").remarks[0]
    assert not judder.read(tmp_path / "run.npz", tachometer="tach").rpm.any()


def test_clipped_channel_is_not_tachometer(tmp_path):
    np.savez(tmp_path / "run.npz", a=X, b=(50 * make_tones(len(X), 0.004)).clip(-1, 1), fs=FS)
    assert judder.read(tmp_path / "run.npz").roles == ["vibration"] * 2


@pytest.mark.parametrize(
    ("call", "expected_code", "expected_message"),
    [
        (lambda: judder.Recording([X, X], FS, ["a"]), "channel_mismatch", "`channels`"),
        (lambda: judder.Recording(X, FS, units=[[]]), "invalid_type", "`unit`"),
        (lambda: judder.Recording(X, FS, units=9.81), "invalid_type", "`unit`"),
        (lambda: judder.Recording(X, FS, roles=["speed"]), "invalid_value", "`roles`"),
        (lambda: judder.Recording(X, FS, rpm=RPM[1:]), "invalid_shape", "one per sample"),
        (
            lambda: judder.indicators(judder.Recording(X, FS), 2 * FS),
            "sample_rate_mismatch",
            "`fs`",
        ),
        (lambda: judder.indicators(judder.Recording(RPM, FS, ["rpm"])), "no_vibration", "speed"),
        (lambda: judder.diagnose_bearing(X, FS, bearing=SKF_6205), "missing_speed", "`rpm`"),
    ],
)
def test_recording_rejects_inconsistent_arguments(call, expected_code, expected_message):
    with pytest.raises(judder.InputError, match=expected_message) as caught:
        call()
    assert caught.value.code == expected_code


def test_numeric_channel_names_become_strings():
    assert judder.Recording([X, X], FS, [7, 9]).select("9").channels == ["9"]


@pytest.mark.parametrize("estimator_type", [judder.FaultClassifier, judder.HealthMonitor])
def test_fit_rejects_non_string_unit(estimator_type, training):
    with pytest.raises(judder.InputError, match="`unit` must be a string"):
        estimator_type(FS).fit(*training, unit=9.81)
