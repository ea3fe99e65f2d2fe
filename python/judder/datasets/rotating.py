"""Simulators of a rolling-element bearing and of a gear pair."""

import numpy as np

from judder.datasets.impacts import MAX_SIMULATION_LENGTH, simulate_impact_response
from judder.datasets.motion import ShaftMotion, SpeedProfile
from judder.machine.bearings import Bearing
from judder.validation import FloatArray, Seed, validate_choice, validate_float, validate_int

BEARING_FAULTS = ("normal", "inner", "outer", "ball", "cage")
GEAR_CONDITIONS = ("normal", "broken_tooth", "pitch_error", "wear")

SKF_6205 = Bearing(n_elements=9, element_diameter=0.3126, pitch_diameter=1.537)
PINION_TEETH = 20
WHEEL_TEETH = 37


def simulate_bearing(
    fault: str = "normal",
    *,
    n_samples: int = 12_000,
    fs: float = 12_000.0,
    rpm: SpeedProfile = 1797.0,
    bearing: Bearing = SKF_6205,
    severity: float = 1.0,
    noise: float = 0.2,
    tachometer: bool = False,
    rng: Seed = 0,
) -> FloatArray:
    """Simulate acceleration: shaft harmonics, white noise, and a bearing defect's impacts.

    The impacts excite two resonances. Their spacing has 1 % random slip, and their amplitude is
    modulated as the defect passes through the load zone.

    Parameters
    ----------
    fault : {"normal", "inner", "outer", "ball", "cage"}
        Defect location, which selects BPFI, BPFO, the ball defect frequency or FTF. ``"normal"`` is
        a healthy bearing.
    n_samples : int
        Signal length in samples.
    fs : float
        Sample rate in Hz.
    rpm : float or array of shape (n_samples,)
        Shaft speed, constant or per sample.
    bearing : Bearing
        Bearing geometry, which determines the fault frequency.
    severity : float
        Amplitude of the impacts. For comparison, 1X has an amplitude of 0.2.
    noise : float
        Standard deviation of the added white noise.
    tachometer : bool
        Add a second row with one pulse per revolution.
    rng : int or numpy.random.Generator
        Seed or generator. The same seed gives the same samples.

    Returns
    -------
    array of shape (n_samples,) or (2, n_samples)

    Examples
    --------
    >>> simulate_bearing("outer", n_samples=2048).shape
    (2048,)
    """
    validate_choice(fault, "fault", BEARING_FAULTS)
    length = validate_int(n_samples, "n_samples", 1, MAX_SIMULATION_LENGTH)
    fs = validate_float(fs, "fs", 100, 1e7)
    motion = ShaftMotion(rpm, fs, length)
    generator = np.random.default_rng(rng)
    revolutions = motion.revolutions + generator.random()
    signal = generator.normal(0, validate_float(noise, "noise"), length)
    signal += sum(0.2 / k * np.sin(2 * np.pi * k * revolutions + k) for k in (1, 2, 3))
    if fault != "normal":
        order = bearing.fault_frequencies(60)[fault]
        intervals = generator.normal(1, 0.01, int(1.1 * order * motion.total_revolutions) + 3)
        angles = (np.cumsum(intervals) - 1 - generator.random()) / order
        sideband_order = bearing.sideband_orders[fault]
        load_cycles = sideband_order * angles + generator.random()
        modulation_depth = 0.8 if sideband_order > 0 else 0.0
        load = 1 + modulation_depth * np.cos(2 * np.pi * load_cycles)
        severity = validate_float(severity, "severity")
        amplitudes = severity * load * generator.lognormal(0, 0.1, len(angles))
        resonances = (0.22 * fs, 0.04), (0.31 * fs, 0.05)
        times = motion.compute_times(angles)
        signal += simulate_impact_response(times, amplitudes, resonances, fs, length)
    return motion.add_tachometer(signal) if tachometer else signal


def simulate_gear(
    condition: str = "normal",
    *,
    n_samples: int = 12_000,
    fs: float = 2000.0,
    rpm: SpeedProfile = 1154.0,
    noise: float = 0.3,
    tachometer: bool = False,
    rng: Seed = 0,
) -> FloatArray:
    """Simulate acceleration of a 20-tooth pinion driving a 37-tooth wheel, as in the DMD paper.

    A broken tooth causes one impact per wheel revolution. A pitch error modulates the phase of the
    gear mesh frequency (GMF). Wear raises the GMF harmonics and adds a random impact at every
    tooth.

    Parameters
    ----------
    condition : {"normal", "broken_tooth", "pitch_error", "wear"}
        Gear condition. ``"normal"`` is a healthy pair.
    n_samples : int
        Signal length in samples.
    fs : float
        Sample rate in Hz.
    rpm : float or array of shape (n_samples,)
        Pinion speed. A single value is nominal: the simulated speed deviates by about 0.2 %.
    noise : float
        Standard deviation of the added white noise.
    tachometer : bool
        Add a second row with one pulse per pinion revolution.
    rng : int or numpy.random.Generator
        Seed or generator. The same seed gives the same samples.

    Returns
    -------
    array of shape (n_samples,) or (2, n_samples)

    Examples
    --------
    >>> simulate_gear("wear", tachometer=True).shape
    (2, 12000)
    """
    validate_choice(condition, "condition", GEAR_CONDITIONS)
    length = validate_int(n_samples, "n_samples", 1, MAX_SIMULATION_LENGTH)
    fs = validate_float(fs, "fs", 100, 1e7)
    generator = np.random.default_rng(rng)
    speed_factor = generator.normal(1, 0.002)
    motion = ShaftMotion(rpm, fs, length, speed_factor=1 if np.ndim(rpm) else speed_factor)
    start = generator.uniform(0, WHEEL_TEETH)
    pinion = motion.revolutions + start
    wheel = pinion * PINION_TEETH / WHEEL_TEETH
    phase_error = (0.6 if condition == "pitch_error" else 0.05) * np.sin(2 * np.pi * wheel)
    mesh_phase = 2 * np.pi * PINION_TEETH * pinion + phase_error
    harmonics = (1.0, 0.7, 0.5) if condition == "wear" else (1.0, 0.35, 0.15)
    signal = 0.15 * np.sin(2 * np.pi * pinion)
    for k, amplitude in enumerate(harmonics, 1):
        is_below_nyquist = k * PINION_TEETH * motion.frequency < fs / 2
        if is_below_nyquist.any():
            modulation = 1 + 0.1 * np.cos(2 * np.pi * pinion)
            harmonic = (
                amplitude * generator.lognormal(0, 0.05) * modulation * np.sin(k * mesh_phase)
            )
            signal += np.where(is_below_nyquist, harmonic, 0)
    if condition in ("broken_tooth", "wear"):
        tooth_spacing = WHEEL_TEETH if condition == "broken_tooth" else 1
        teeth = np.arange(0, PINION_TEETH * pinion[-1], tooth_spacing)
        times = motion.compute_times(teeth / PINION_TEETH - start)
        times = times[times > -0.1]
        mean = 3.0 if condition == "broken_tooth" else 0.0
        signal += simulate_impact_response(
            times, generator.normal(mean, 0.25, len(times)), [(0.3 * fs, 0.05)], fs, length
        )
    signal += generator.normal(0, validate_float(noise, "noise"), length)
    return motion.add_tachometer(signal) if tachometer else signal
