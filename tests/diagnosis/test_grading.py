"""Severities, checks, levels, baselines and pooling. Tests without `data` are simulated."""

import json
import pickle
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest
from scipy.signal import lfilter

import judder
from judder.datasets import PUMP, simulate_gear, simulate_pump
from judder.diagnosis.assessment import FAULT_NAMES
from judder.diagnosis.severity import ACTIONS
from tests.diagnosis.test_assessment import create_gearbox, get_codes, simulate_pump_with_tones
from tests.helpers import FS

PUMP_HZ = 1462 / 60


def get_grades(assessment):
    return {f.fault: f.severity for f in (*assessment.findings, *assessment.observations)}


def get_levels(assessment):
    return {(level.part, level.quantity): level.value for level in assessment.levels}


def create_rotor(rpm, standard="20816-3 group 2 rigid"):
    return judder.Machine(name="r", rpm=rpm, shafts={"rotor": {}}, standard=standard)


def simulate_tone(frequency, velocity, unit="mm/s", seconds=10, fs=8000):
    """Simulate a tone of ``velocity`` mm/s RMS, as a velocity or a displacement."""
    phase = 2 * np.pi * frequency * np.arange(seconds * fs) / fs
    gain = {"mm/s": 1, "um": 1000 / (2 * np.pi * frequency)}[unit]
    noise = np.random.default_rng(0).normal(0, 1e-3, len(phase))
    return judder.Recording(velocity * gain * np.sqrt(2) * np.sin(phase) + noise, fs, units=[unit])


def test_every_fault_has_three_actions():
    assert FAULT_NAMES.keys() <= ACTIONS.keys()
    assert all(len(set(actions)) == 3 for actions in ACTIONS.values())


def test_healthy_machine_has_checks_and_levels():
    start = datetime(2027, 1, 8, tzinfo=UTC)
    actual = judder.assess(replace(simulate_pump(), start=start), PUMP)
    assert (actual.severity, set(actual.checks.values()), actual.time) == ("ok", {"passed"}, start)
    assert actual.units == {"drive_end": "g", "pump_end": "g"}
    levels = get_levels(actual)
    assert levels.keys() >= {("drive_end", "outer"), ("drive_end", "high_frequency_rms")}
    assert levels["", "velocity_rms"] == actual.velocity_rms
    tones = [levels["motor", fault] for fault in ("unbalance", "misalignment", "vane_pass")]
    assert tones == pytest.approx([1, 0.4, 0.5], rel=0.03)
    assert levels["", "velocity_125_hz"] == pytest.approx(0.5, rel=0.05)
    assert json.loads(json.dumps(actual.as_dict()))["time"] == start.isoformat()
    assert pickle.loads(pickle.dumps(actual)).levels == actual.levels


def test_unconfirmed_speed_alone_is_conclusive(rng):
    resonance = lfilter([1], [1, -0.5, 0.8], rng.normal(0, 0.1, (2, 48_000)))
    actual = judder.assess(replace(simulate_pump(), data=resonance), PUMP)
    assert (actual.severity, get_codes(actual)) == ("ok", ["speed_unconfirmed"])


def test_unresolved_shaft_is_skipped():
    shafts = {"motor": {}, "drum": {"driven_by": "motor", "ratio": 0.05}}
    machine = judder.Machine(name="m", rpm=1480, shafts=shafts)
    actual = judder.assess(simulate_pump(), machine)
    assert (actual.severity, actual.checks["shafts"]) == ("inconclusive", "skipped")
    assert ("too_few_revolutions", "drum") in [(d.code, d.part) for d in actual.diagnostics]


@pytest.mark.parametrize(
    ("velocity", "zone", "severity"), [(3.5, "C", "alert"), (6, "D", "danger")]
)
def test_dominant_unbalance_has_severity_of_zone(velocity, zone, severity):
    actual = judder.assess(simulate_pump(unbalance=velocity), PUMP)
    assert (actual.zone, actual.severity) == (zone, severity)
    assert get_grades(actual) == {"unbalance": severity}
    assert actual.findings[0].action == getattr(ACTIONS["unbalance"], severity)


@pytest.mark.parametrize("rpm", [None, np.zeros(4 * FS)])
def test_unexplained_vibration_lists_dominant_peaks(rpm):
    actual = judder.assess(simulate_pump_with_tones({41.3: 6, 163.7: 3}), PUMP, rpm=rpm)
    (finding,) = [f for f in actual.findings if f.fault == "high_vibration"]
    assert (actual.zone, finding.severity, actual.checks["overall"]) == ("D", "danger", "flagged")
    peaks = [(peak["frequency"], peak["velocity"]) for peak in finding.evidence["peaks"]]
    np.testing.assert_allclose(peaks, [(41.3, 6), (163.7, 3)], rtol=0.02)


def test_shaft_fault_does_not_hide_larger_tone():
    actual = judder.assess(simulate_pump_with_tones({100: 3.5, 163.7: 9}), PUMP)
    assert get_grades(actual) == {"electrical": "alert", "high_vibration": "danger"}


@pytest.mark.parametrize(("velocity", "expected"), [(6, []), (9, ["watch"]), (14, ["alert"])])
def test_high_vibration_without_limits(velocity, expected):
    actual = judder.assess(
        simulate_pump_with_tones({163.7: velocity}), replace(PUMP, standard=None)
    )
    assert list(get_grades(actual).values()) == expected


@pytest.mark.parametrize("unit", ["mm/s", "um"])
def test_slow_machine_is_graded_by_displacement(unit):
    actual = judder.assess(simulate_tone(200 / 60, 2.2, unit), create_rotor(200))
    assert (actual.zone, get_grades(actual)["unbalance"]) == ("D", "danger")
    assert get_levels(actual)["", "displacement_rms"] == pytest.approx(105, rel=0.03)


def test_accelerometer_drift_is_not_graded_as_displacement():
    phase = 2 * np.pi * np.arange(80_000) / 8000
    # 1X is 1 mm/s, and the drift at 2.2 Hz is 1.3 mm/s, which is 94 um.
    signal = np.sqrt(2) * 2 * np.pi * (9 * np.sin(9 * phase) + 1.3 * 2.2 * np.sin(2.2 * phase))
    actual = judder.assess(judder.Recording(signal, 8000, units=["mm/s^2"]), create_rotor(540))
    assert actual.zone == "B"


def test_no_zone_outside_speeds_of_standard():
    actual = judder.assess(simulate_tone(1, 1, seconds=20), create_rotor(60))
    assert actual.zone is None
    assert "speed_outside_standard" in get_codes(actual)


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [(0.3, 0.4, {}), (0.15, 0.45, {"unbalance": "watch"}), (0.4, 2, {"unbalance": "alert"})],
)
def test_baseline_grades_growth_within_zone_b(before, after, expected):
    recording = simulate_pump(unbalance=after, rng=1)
    assert get_grades(judder.assess(recording, PUMP)) == {}
    actual = judder.assess(recording, PUMP, baseline=simulate_pump(unbalance=before))
    assert (get_grades(actual), actual.alarm) == (expected, "alert" in expected.values())


def test_baseline_detects_growth_of_unexplained_tone():
    machine = replace(PUMP, standard="20816-3 group 1 flexible")
    actual = judder.assess(simulate_pump_with_tones({163.7: 5}), machine, baseline=simulate_pump())
    assert (actual.zone, get_grades(actual)) == ("B", {"high_vibration": "alert"})


def test_baseline_lowers_severity_of_unchanged_tone():
    recording = simulate_pump_with_tones({5 * PUMP_HZ: 4})
    machine = replace(PUMP, standard=None)
    assert get_grades(judder.assess(recording, machine)) == {"vane_pass": "alert"}
    actual = judder.assess(recording, machine, baseline=recording)
    assert (get_grades(actual), actual.alarm) == ({"vane_pass": "watch"}, False)
    in_zone_c = judder.assess(recording, PUMP, baseline=recording)
    assert get_grades(in_zone_c) == {"vane_pass": "alert"}


def test_baseline_lowers_severity_of_unchanged_tooth_impulse():
    healthy, broken = (
        judder.Recording(simulate_gear(condition, fs=FS, n_samples=6 * FS), FS)
        for condition in (judder.datasets.GEAR_CONDITIONS[0], "broken_tooth")
    )
    for baseline, expected in (healthy, "alert"), (broken, "watch"):
        actual = judder.assess(broken, create_gearbox([20, 37]), baseline=baseline)
        assert get_grades(actual)["tooth"] == expected


def test_baseline_is_matched_by_channel_name_and_unit():
    pump = simulate_pump()
    swapped = pump.select(1, 0)
    baseline = replace(swapped, data=9.80665 * swapped.data, units=["m/s^2"] * 2)
    machine = replace(PUMP, recordings={})
    assert judder.assess(pump, machine, baseline=baseline).severity == "ok"
    grown = judder.assess(simulate_pump(unbalance=2.6), machine, baseline=baseline)
    assert "2.6 times the baseline's" in grown.findings[0].reason


def test_mismatched_baseline_is_refused():
    pump = simulate_pump()
    for baseline, code in (
        (replace(pump, fs=FS / 2), "sample_rate_mismatch"),
        (pump.select(0), "channel_mismatch"),
        (replace(pump, units=["mm/s"] * 2), "unit_mismatch"),
    ):
        with pytest.raises(judder.InputError, match="`baseline`") as error:
            judder.assess(pump, PUMP, baseline=baseline)
        assert error.value.code == code
    with pytest.raises(TypeError, match="`baseline`"):
        judder.assess(pump, PUMP, baseline=pump.data)


def test_incomparable_baseline_is_inconclusive():
    pump = simulate_pump()
    for baseline in replace(simulate_pump(rpm=1100), rpm=1100), replace(pump, data=0 * pump.data):
        actual = judder.assess(pump, PUMP, baseline=baseline)
        assert (actual.severity, get_codes(actual)[0]) == ("inconclusive", "baseline_not_used")


def test_snapshots_are_pooled_by_power():
    snapshots = [simulate_pump(unbalance=value, seconds=1) for value in (1, 7)]
    for ordered in snapshots, snapshots[::-1]:
        actual = judder.assess(ordered, PUMP)
        assert get_grades(actual) == {"unbalance": "danger"}
        assert actual.findings[0].amplitude == pytest.approx(5, rel=0.05)
    with pytest.raises(judder.InputError, match="empty"):
        judder.assess([], PUMP)


def test_snapshot_at_other_speed_is_excluded():
    other = replace(simulate_pump(rpm=1100), rpm=1100)
    actual = judder.assess([simulate_pump(), other], PUMP)
    assert (actual.severity, get_codes(actual)[0]) == ("inconclusive", "snapshot_excluded")


def create_two_stage_gearbox(rpm, first_teeth, second_teeth):
    shafts = {
        "input": {},
        "idler": {"driven_by": "input", "teeth": first_teeth},
        "output": {"driven_by": "idler", "teeth": second_teeth},
    }
    return judder.Machine(name="g", rpm=rpm, shafts=shafts)


@pytest.mark.slow
@pytest.mark.parametrize("load", range(0, 100, 10))
def test_healthy_gearbox_has_no_tooth_fault(data, load):
    archive = np.load(data / "gearbox/gearbox.npz")
    recording, baseline = (judder.Recording(archive[f"healthy_{k}"], 12_800) for k in (load, 90))
    machine = create_two_stage_gearbox(1780, [32, 80], [48, 64])
    for reference in None, baseline:
        assert judder.assess(recording, machine, baseline=reference).checks["gears"] == "passed"


def test_phm_idler_has_tooth_fault(data):
    recording = judder.Recording(np.load(data / "gearbox/phm2009.npz")["run9"][:2], 66_667)
    actual = judder.assess(recording, create_two_stage_gearbox(2070, [16, 48], [24, 40]))
    assert [f.part for f in actual.findings if f.fault == "tooth"] == ["idler"]


@pytest.mark.slow
@pytest.mark.parametrize("standard", ["20816-3 group 2 rigid", "20816-3 group 1 flexible"])
def test_baseline_detects_real_unbalance_within_zone_b(data, standard):
    archive = np.load(data / "rotor/unbalance_steps.npz")
    healthy, unbalanced = (
        [judder.Recording(x / 10_000, 2560, units=["g"]) for x in archive[key]]
        for key in ("healthy", "unbalance2")
    )
    machine = create_rotor(1262, standard)
    for recordings, expected in (healthy[1:], None), (unbalanced, "alert"):
        for recording in recordings:
            grades = get_grades(judder.assess(recording, machine, baseline=healthy[0]))
            assert (grades.get("unbalance"), grades.get("high_vibration")) == (expected, None)
