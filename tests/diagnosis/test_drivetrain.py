"""Planetary gears, gear wear, belts, rotor bars, oil whirl and direction.

Tests without `data` are simulated.
"""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest

import judder
from judder.datasets import simulate_gear
from judder.datasets.impacts import simulate_impact_response
from tests.diagnosis.test_assessment import create_gearbox, get_codes
from tests.diagnosis.test_grading import create_rotor, create_two_stage_gearbox

FS = 12_800
T = np.arange(6 * FS) / FS
RPM = 1470
SHAFT_HZ = RPM / 60
SHAFT_TONES = {SHAFT_HZ: 1.2, 2 * SHAFT_HZ: 0.4, 3 * SHAFT_HZ: 0.2}
BELT = {"driver_diameter": 160, "driven_diameter": 250, "length": 1800}
BELT_HZ = 0.99 * SHAFT_HZ * np.pi * 160 / 1800
STAGES = [
    {"sun": 20, "planet": 37, "ring": 94, "planets": 3},
    {"sun": 28, "planet": 36, "ring": 100, "planets": 4},
    {"sun": 24, "planet": 24, "ring": 72, "planets": 3},
]
DRIVETRAIN_FAULTS = {"tooth", "gear_wear", "belt", "rotor_bar", "oil_whirl"}


def get_faults(assessment):
    return [(f.part, f.fault, f.severity) for f in assessment.findings + assessment.observations]


def create_machine(shafts=None, rpm=1480, **rest):
    return judder.Machine("m", rpm, {"motor": {}} | (shafts or {}), **rest)


def simulate_tones(*channels, seed=0):
    """Simulate acceleration in m/s^2. Each channel maps frequencies to velocity RMS in mm/s."""
    rng = np.random.default_rng(seed)
    data = rng.normal(0, 0.1, (len(channels), len(T)))
    for row, tones in zip(data, channels, strict=True):
        for frequency, velocity in tones.items():
            omega = 2 * np.pi * frequency
            row += velocity / 1000 * omega * np.sqrt(2) * np.sin(omega * T + rng.uniform(0, 7))
    names = list("xyz"[: len(channels)])
    return judder.Recording(data, FS, channels=names, units=["m/s^2"] * len(channels))


def simulate_planetary(stage, member=None, size=6.0, seed=0):
    """Sum the planets' meshes and noise, each weighted by its distance from the sensor."""
    rng = np.random.default_rng(seed)
    carrier = SHAFT_HZ / (1 + stage["ring"] / stage["sun"])
    mesh, count = carrier * stage["ring"], stage["planets"]

    def get_gain(times, planet):
        return 0.2 + (0.5 + 0.5 * np.cos(2 * np.pi * (carrier * times + planet / count))) ** 4

    x = simulate_tones(SHAFT_TONES, seed=seed).data[0]
    for planet in range(count):
        phase = 2 * np.pi * (mesh * T + stage["ring"] * planet / count)
        tones = sum(np.sin(k * phase) / k for k in (1, 2, 3))
        x += rng.uniform(0.9, 1.1) * get_gain(T, planet) * (tones + rng.normal(0, 0.3, len(T)))
    if member:
        frequency = mesh / stage[member] * (2 if member == "planet" else count)
        times = np.arange(0.013, T[-1], 1 / frequency)
        planets = {"sun": np.arange(len(times)), "planet": 0, "ring": -np.arange(len(times))}
        amplitudes = size * get_gain(times, planets[member]) * rng.uniform(0.8, 1.2, len(times))
        x += simulate_impact_response(times, amplitudes, [(3400, 0.05)], FS, len(T))
    return judder.Recording(x, FS, units=["m/s^2"])


def create_planetary(stage, **rest):
    return create_machine({"carrier": {"driven_by": "motor", "planetary": stage}}, **rest)


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize("member", [None, "sun", "planet", "ring"])
def test_planetary_fault_is_located(stage, member):
    actual = judder.assess(simulate_planetary(stage, member), create_planetary(stage))
    expected = [(f"carrier.{member}", "tooth", "alert")] if member else []
    assert [fault for fault in get_faults(actual) if fault[1] == "tooth"] == expected
    assert actual.checks["planetary"] == ("flagged" if member else "passed")


@pytest.mark.parametrize("order", [1, 20 / 114, 3.58])
def test_other_impacts_are_no_planetary_fault(order):
    recording = simulate_planetary(STAGES[0])
    times = np.arange(0.01, T[-1], 1 / (order * SHAFT_HZ))
    impacts = simulate_impact_response(times, np.full(len(times), 6.0), [(3400, 0.05)], FS, len(T))
    recording = replace(recording, data=recording.data + impacts)
    assert judder.assess(recording, create_planetary(STAGES[0])).checks["planetary"] == "passed"


def test_planetary_fault_needs_half_of_the_snapshots():
    healthy, faulty = (simulate_planetary(STAGES[1], member) for member in (None, "sun"))
    for last, expected in (healthy, "passed"), (faulty, "flagged"):
        actual = judder.assess([healthy, faulty, last], create_planetary(STAGES[1]))
        assert actual.checks["planetary"] == expected


def simulate_mesh(harmonics=(1, 0.3, 0.1), modulation=0.05, gain=1, seed=0):
    phase = 2 * np.pi * SHAFT_HZ * T
    mesh = sum(a * np.sin(23 * k * phase) for k, a in enumerate(harmonics, 1))
    envelope = 1 + modulation * (np.sin(phase) + np.sin(23 / 61 * phase))
    x = simulate_tones(SHAFT_TONES, seed=seed).data[0] + mesh * envelope
    return judder.Recording(gain * x, FS)


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        ({}, None),
        ({"harmonics": (3, 0.4, 0.1)}, None),
        ({"gain": 3}, None),
        ({"harmonics": (1, 0.54, 0.18)}, "watch"),
        ({"harmonics": (1.5, 1, 0.6), "modulation": 0.2}, "alert"),
    ],
)
def test_gear_wear_is_graded_against_baseline(parameters, expected):
    machine = replace(create_gearbox([23, 61]), rpm=RPM)
    actual = judder.assess(simulate_mesh(**parameters), machine, baseline=simulate_mesh(seed=1))
    faults = [fault for fault in get_faults(actual) if fault[1] in DRIVETRAIN_FAULTS]
    assert faults == ([("wheel", "gear_wear", expected)] if expected else [])
    assert actual.checks["gear_wear"] == ("flagged" if expected else "passed")


@pytest.mark.parametrize("condition", ["normal", "broken_tooth", "wear"])
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_only_simulated_wear_is_wear(condition, seed):
    recording, baseline = (
        judder.Recording(simulate_gear(name, fs=FS, n_samples=len(T), rng=rng), FS)
        for name, rng in ((condition, seed), ("normal", 0))
    )
    actual = judder.assess(recording, create_gearbox([20, 37]), baseline=baseline)
    assert actual.checks["gear_wear"] == ("flagged" if condition == "wear" else "passed")


@pytest.mark.parametrize(
    ("harmonics", "expected"),
    [
        ({1: 0.2, 2: 0.3}, []),
        ({1: 0.5, 2: 1}, [("fan", "belt", "watch")]),
        ({1: 2, 2: 5, 3: 1.5, 4: 1}, [("fan", "belt", "alert")]),
        ({2: 6}, [("", "high_vibration", "alert")]),
    ],
)
def test_belt_fault_needs_two_harmonics(harmonics, expected):
    machine = create_machine(
        {"fan": {"driven_by": "motor", "belt": BELT}}, standard="20816-3 group 2 flexible"
    )
    tones = SHAFT_TONES | {0.63 * SHAFT_HZ: 1} | {k * BELT_HZ: v for k, v in harmonics.items()}
    actual = judder.assess(simulate_tones(tones), machine)
    assert get_faults(actual) == expected
    assert (actual.checks["belts"] == "flagged") == any(f[1] == "belt" for f in expected)


@pytest.mark.parametrize(
    ("spacing", "ratio", "sides", "settings", "expected"),
    [
        (2.0, 0.2, (-1, 1), {"mains": 50}, "alert"),
        (2.0, 0.2, (-1, 1), {}, "alert"),
        (2.0, 0.2, (-1, 1), {"rpm": (1000, 1600)}, "alert"),
        (2.0, 0.05, (-1, 1), {"mains": 50}, "watch"),
        (2.0, 0.01, (-1, 1), {"mains": 50}, None),
        (2.0, 0.2, (1,), {"mains": 50}, None),
        (3.5, 0.2, (-1, 1), {"mains": 50}, None),
    ],
)
def test_rotor_bar_needs_pole_pass_sidebands(spacing, ratio, sides, settings, expected):
    sidebands = {f + k * spacing: ratio * v for f, v in SHAFT_TONES.items() for k in sides}
    recording = simulate_tones(SHAFT_TONES | sidebands | {100: 0.3})
    actual = judder.assess(recording, create_machine(motor={"poles": 4}, **settings))
    assert get_faults(actual) == ([("motor", "rotor_bar", expected)] if expected else [])
    assert actual.checks["rotor_bars"] == ("flagged" if expected else "passed")


def test_unresolved_pole_pass_is_skipped():
    recording = simulate_tones(SHAFT_TONES)
    short = replace(recording, data=recording.data[:, :FS])
    actual = judder.assess(short, create_machine(motor={"poles": 4}, mains=50))
    assert actual.checks["rotor_bars"] == "skipped"
    assert "rotor_bars_not_checked" in get_codes(actual)


@pytest.mark.parametrize(
    ("order", "velocity", "expected"),
    [(0.42, 1, True), (0.48, 6, True), (0.45, 0.05, False), (0.5, 2, False), (0.33, 2, False)],
)
def test_oil_whirl_is_just_below_half_order(order, velocity, expected):
    bearings = {name: {"type": "journal", "channels": name} for name in "xy"}
    machine = create_machine(bearings=bearings, standard="20816-3 group 1 rigid")
    channels = (SHAFT_TONES | {order * SHAFT_HZ: gain * velocity} for gain in (0.4, 1))
    actual = judder.assess(simulate_tones(*channels), machine)
    assert get_faults(actual) == [("y", "oil_whirl", "alert")] * expected
    assert actual.checks["x.oil_whirl"] == "passed"


def test_slower_shaft_is_no_oil_whirl():
    machine = create_machine(
        {"fan": {"driven_by": "motor", "ratio": 0.45}},
        bearings={"sleeve": {"type": "journal", "shaft": "motor"}},
    )
    actual = judder.assess(simulate_tones(SHAFT_TONES | {0.445 * SHAFT_HZ: 2}), machine)
    assert actual.checks["sleeve.oil_whirl"] == "passed"


def test_harmonic_of_slower_family_is_no_oil_whirl():
    family = {0.15 * k * SHAFT_HZ: 2 for k in range(1, 6)}
    machine = create_machine(bearings={"sleeve": {"type": "journal"}})
    actual = judder.assess(simulate_tones(SHAFT_TONES | family), machine)
    assert actual.checks["sleeve.oil_whirl"] == "passed"


def test_machine_without_these_parts_has_no_such_check():
    checks = judder.assess(simulate_tones(SHAFT_TONES), create_machine()).checks
    assert {name for name in checks if not name.startswith("motor.")} == {"shafts", "overall"}


@pytest.mark.parametrize("has_baseline", [False, True])
@pytest.mark.parametrize(
    ("velocities", "direction", "expected"),
    [
        ((7, 2), {"x": "horizontal", "y": "axial"}, "unbalance"),
        ((2, 7), {"x": "horizontal", "y": "axial"}, "misalignment"),
        ((2, 7), {"x": "horizontal", "y": "vertical"}, "unbalance"),
        ((2, 7), None, "unbalance"),
    ],
)
def test_axial_1x_is_misalignment(velocities, direction, expected, has_baseline):
    recording = simulate_tones(*(SHAFT_TONES | {SHAFT_HZ: velocity} for velocity in velocities))
    baseline = simulate_tones(SHAFT_TONES, SHAFT_TONES, seed=1) if has_baseline else None
    machine = create_machine(recordings={"direction": direction})
    actual = judder.assess(recording, machine, baseline=baseline)
    assert get_faults(actual) == [("motor", expected, "alert")]


@pytest.mark.parametrize("rpm", [1800, 3000])
@pytest.mark.parametrize("step", [1, 2, 3, 4])
def test_real_unbalance_with_baseline_is_no_misalignment(data, rpm, step):
    archive = np.load(data / "rotor/unloaded.npz")
    recording, baseline = (
        judder.Recording(archive[f"{condition}_{rpm}"] / 500, 20_000, units=["g"] * 3)
        for condition in (f"unbalance{step}", "healthy")
    )
    actual = judder.assess(recording, create_rotor(rpm), baseline=baseline)
    faults = {fault for _, fault, _ in get_faults(actual)}
    assert faults & {"unbalance", "misalignment", "looseness"} == {"unbalance"}


@pytest.mark.slow
def test_load_is_no_wear_on_real_gearbox(data):
    archive = np.load(data / "gearbox/four_sensors.npz")
    recordings = [judder.Recording(archive[key] / 20, 12_800) for key in archive]
    machine = create_two_stage_gearbox(1780, [32, 80], [48, 64])
    for recording, baseline in permutations(recordings, 2):
        actual = judder.assess(recording, machine, baseline=baseline)
        assert actual.checks["gear_wear"] == "passed"


@pytest.mark.slow
@pytest.mark.parametrize("rpm", [1200, 1800, 2400, 3000])
def test_real_healthy_rotor_has_no_drivetrain_fault(data, rpm):
    """The rotor has none of these parts, so this tests each rule on real noise and harmonics."""
    samples = np.load(data / "rotor/unloaded.npz")[f"healthy_{rpm}"] / 500
    shafts = {
        "carrier": {"driven_by": "motor", "planetary": STAGES[0]},
        "fan": {"driven_by": "motor", "belt": BELT},
    }
    bearings = {"sleeve": {"type": "journal", "shaft": "motor"}}
    machine = create_machine(shafts, rpm, motor={"poles": 4}, bearings=bearings)
    actual = judder.assess(judder.Recording(samples, 20_000, units=["g"] * 3), machine)
    assert not {fault for _, fault, _ in get_faults(actual)} & DRIVETRAIN_FAULTS
