import json

import numpy as np
import pytest
import soundfile
from scipy.signal import butter, sosfiltfilt
from typer.testing import CliRunner

import judder
from judder.cli import app
from judder.datasets import BEARING_FAULTS, simulate_bearing, simulate_gear
from judder.datasets.impacts import simulate_impact_response
from tests.helpers import FS, make_tones
from trials.bearings import SKF_6205, ZA_2115


def diagnose(x, rpm=1797, bearing=SKF_6205):
    return judder.diagnose_bearing(x, FS, rpm=rpm, bearing=bearing)


@pytest.mark.parametrize("rpm_error", [-0.05, 0, 0.05])
@pytest.mark.parametrize("fault", BEARING_FAULTS)
def test_diagnose_bearing_tolerates_rpm_error(fault, rpm_error):
    result = diagnose(simulate_bearing(fault, n_samples=48_000, severity=3), 1797 * (1 + rpm_error))
    assert result.fault == (None if fault == "normal" else fault)


def test_evidence_lists_each_peak_once():
    result = diagnose(simulate_bearing("inner", n_samples=48_000))
    inner = result.evidence["inner"]
    assert result.rpm == pytest.approx(1797, rel=0.002)
    assert [peak.harmonic for peak in inner.harmonics] == [1, 2, 3, 4]
    (upper_sideband,) = (
        peak for peak in inner.sidebands if (peak.harmonic, peak.sideband) == (1, 1)
    )
    assert upper_sideband.frequency == pytest.approx((5.4152 + 1) * 1797 / 60, abs=1)
    frequencies = [
        peak.frequency for e in result.evidence.values() for peak in e.harmonics + e.sidebands
    ]
    assert np.diff(np.sort(frequencies)).min() > 0.25


@pytest.mark.parametrize("bearing", [SKF_6205, ZA_2115])
@pytest.mark.parametrize(
    ("per_revolution", "rpm_error"), [(1, 0), (1, 0.013), (1, -0.013), (7, 0), (9, 0)]
)
def test_diagnose_bearing_ignores_synchronous_impacts(rng, bearing, per_revolution, rpm_error):
    times = np.arange(0, 4, 60 / 1797 / per_revolution)
    x = simulate_impact_response(
        times, np.full(len(times), 3.0), [(2900, 0.04)], FS, 48_000
    ) + rng.normal(0, 0.2, 48_000)
    assert diagnose(x, 1797 * (1 + rpm_error), bearing).findings == ()


T = np.arange(4 * FS) / FS
INTERFERENCES = {
    "two tones": lambda frequency: (
        make_tones(len(T), frequency / FS) + 0.5 * make_tones(len(T), 100 / FS)
    ),
    "slot tone": lambda frequency: (
        make_tones(len(T), 44 * frequency / FS) * (1 + np.cos(200 * np.pi * T))
    ),
    "odd mains harmonics": lambda _: sum(make_tones(len(T), 50 * k / FS) for k in range(1, 40, 2)),
    "broken tooth": lambda frequency: simulate_gear(
        "broken_tooth", fs=FS, n_samples=len(T), rpm=60 * frequency
    ),
    "unbalance": lambda frequency: 40 * make_tones(len(T), frequency / FS),
}


@pytest.mark.parametrize("name", INTERFERENCES)
def test_diagnose_bearing_ignores_interference(rng, name):
    near_three = judder.Bearing.from_orders(bpfi=4.96, bpfo=3.04, bsf=1.96, ftf=0.38)
    for rpm in 740, 985, 1154, 1460, 1797, 2950:
        x = INTERFERENCES[name](rpm / 60) + rng.normal(0, 0.1, len(T))
        for bearing in SKF_6205, ZA_2115, near_three:
            assert diagnose(x, rpm, bearing).findings == (), (rpm, bearing)


def test_diagnose_bearing_resolves_fault_near_shaft_harmonic():
    bearing = judder.Bearing.from_orders(bpfi=4.95, bpfo=3.05, bsf=1.99, ftf=0.381)
    x = simulate_bearing("outer", n_samples=2 * FS, bearing=bearing, severity=3)
    assert diagnose(x, bearing=bearing).fault == "outer"


def test_diagnose_bearing_detects_compound_fault():
    x = sum(simulate_bearing(f, n_samples=48_000, severity=2) for f in ("inner", "outer"))
    assert sorted(diagnose(x).faults) == ["inner", "outer"]


@pytest.mark.parametrize("fault", ["normal", "inner", "outer"])
def test_diagnose_bearing_tracks_speed_ramp(fault):
    rpm = np.linspace(1500, 2100, 60_000)
    x, pulses = simulate_bearing(fault, n_samples=len(rpm), rpm=rpm, severity=2, tachometer=True)
    measured = judder.tachometer_speed(pulses, FS)
    np.testing.assert_allclose(measured, rpm, rtol=0.003)
    for speed in measured, (1300, 2400):
        assert diagnose(x, speed).fault == (None if fault == "normal" else fault)


def test_diagnose_bearing_pools_channels_and_excludes_flat_one():
    x = [simulate_bearing(fault, n_samples=48_000, severity=2) for fault in ("normal", "outer")]
    assert diagnose([*x, np.zeros(48_000)]).fault == "outer"


def test_diagnose_bearing_ignores_noise_and_stationary_tones(rng):
    for length in (4000, 12_000, 120_000):
        for _ in range(5):
            assert (
                diagnose(
                    rng.standard_t(4, length) + 3 * make_tones(length, 107.4 / FS, 162.2 / FS)
                ).fault
                is None
            )


@pytest.mark.parametrize(
    ("x", "rpm", "code"),
    [
        (make_tones(2000, 0.1), 1797, "too_few_revolutions"),
        (make_tones(9000, 0.1), 60_000, "low_sample_rate"),
        (np.ones(9000), 1797, "bad_signal"),
        (np.full(9000, np.nan), 1797, "not_finite"),
        (make_tones(9000, 0.1), None, "missing_speed"),
    ],
)
def test_diagnose_bearing_rejects_unusable_recording(x, rpm, code):
    with pytest.raises(judder.InputError) as error:
        diagnose(x, rpm)
    assert error.value.code == code


@pytest.mark.parametrize("rpm", [1750, (1500, 2100), np.full(24_000, 1797.0)])
def test_diagnose_bearing_matches_assess(rpm):
    x = np.array([simulate_bearing("outer", n_samples=24_000, rng=seed) for seed in (0, 1)])
    x[0, 100] = np.nan
    machine = judder.Machine("m", 1797, {"motor": {}}, bearings={"de": SKF_6205})
    assessment = judder.assess(judder.Recording(x, FS), machine, rpm=rpm)
    actual = diagnose(x, rpm)
    assert actual.fault == "outer"
    assert actual.evidence == assessment.bearings["de"].evidence
    assert actual.diagnostics == assessment.diagnostics[:1]
    assert [(item.code, item.channel) for item in actual.diagnostics] == [("not_finite", "0")]
    assert actual.doubts == actual.notes == (actual.diagnostics[0].message,)


def run_bearing_command(directory, x, *options):
    soundfile.write(directory / "x.wav", x.T, FS, "FLOAT")
    orders = ["--bpfi=5.4152", "--bpfo=3.5848", "--bsf=2.3567", "--ftf=0.3983"]
    arguments = ["bearing", str(directory / "x.wav"), "--rpm=1797", *orders, *options]
    return CliRunner().invoke(app, arguments)


def test_bearing_command_is_inconclusive_on_lowpass_signal(tmp_path):
    x = simulate_bearing("normal", n_samples=24_000)
    noise = sosfiltfilt(butter(8, 1000, fs=FS, output="sos"), x)
    result = run_bearing_command(tmp_path, noise)
    assert result.exit_code == 5
    assert "Inconclusive" in result.stdout
    assert "No bearing fault" not in result.stdout
    summary = json.loads(run_bearing_command(tmp_path, noise, "--json").stdout)
    diagnostic = summary["diagnostics"][0]
    assert diagnostic["code"] == "low_bandwidth"
    assert summary["doubts"] == [diagnostic["message"]]
    assert summary["severity"] == "inconclusive"


def test_bearing_command_alarms_on_wrong_geometry(tmp_path):
    x = simulate_bearing("outer", n_samples=48_000, severity=3, bearing=ZA_2115)
    result = run_bearing_command(tmp_path, x, "--json")
    summary = json.loads(result.stdout)
    assert (result.exit_code, summary["fault"], summary["severity"]) == (3, None, "alert")
    assert [finding["fault"] for finding in summary["findings"]] == ["bearing"]
    assert summary["doubts"]
    assert "Bearing fault" in run_bearing_command(tmp_path, x).stdout


def test_bearing_command_excludes_nan_channel(tmp_path):
    x = np.array([simulate_bearing("outer", n_samples=24_000, rng=seed) for seed in (0, 1)])
    x[0, 100] = np.nan
    result = run_bearing_command(tmp_path, x, "--json", "--unit=g", "--channel=all")
    assert result.exit_code == 3
    assert "not_finite" in [item["code"] for item in json.loads(result.stdout)["diagnostics"]]
