"""A simulated four-stroke diesel engine, measured on the head of cylinder 1."""

import numpy as np
from numpy.typing import ArrayLike

from judder.datasets.impacts import MAX_SIMULATION_LENGTH, simulate_impact_response
from judder.datasets.motion import PULSE_EDGE_SAMPLES, PULSE_VOLTS, ShaftMotion, SpeedProfile
from judder.errors import InputError
from judder.machine.engines import Engine
from judder.validation import (
    FloatArray,
    Seed,
    as_signal,
    validate_choice,
    validate_float,
    validate_int,
)

DIESEL_FS = 25_600.0

# The change in valve clearance in mm, and the advance of injection in crank degrees.
_CONDITION_OFFSETS = {
    "normal": (0.0, 0.0),
    "small_valve_clearance": (-0.05, 0.0),
    "large_valve_clearance": (0.05, 0.0),
    "small_injection_advance": (0.0, 1.0),
    "large_injection_advance": (0.0, 2.0),
    "small_injection_delay": (0.0, -1.0),
    "large_injection_delay": (0.0, -2.0),
}
DIESEL_CONDITIONS = tuple(_CONDITION_OFFSETS)

_FIRING_ORDERS = {4: (1, 3, 4, 2), 6: (1, 5, 3, 6, 2, 4), 8: (1, 5, 4, 8, 6, 3, 7, 2)}
# Transmission gain from each cylinder to the sensor, by position in the firing order.
_CYLINDER_GAINS = (1.0, 0.5, 0.7, 0.45, 0.85, 0.6, 0.55, 0.75)
# Three of the block, the chamber's, and those of intake and exhaust valve seating.
_RESONANCE_FREQUENCIES = (800.0, 2100.0, 3700.0, 5600.0, 7700.0, 9600.0)
_DAMPING_RATIOS = (0.06, 0.04, 0.03, 0.02, 0.015, 0.015)
# Nominal clearance in mm.
_CLEARANCES = {"intake": 0.30, "exhaust": 0.50}
# Compression without combustion excites the block with this fraction of the amplitude.
_MISFIRE_GAIN = 0.1
_REFERENCE_PULSE_ANGLE = 20.0


def get_diesel_engine(cylinders: int = 6) -> Engine:
    """Return the engine that `simulate_diesel` simulates by default.

    Parameters
    ----------
    cylinders : {4, 6, 8}
        Number of cylinders.

    Returns
    -------
    Engine

    Examples
    --------
    >>> get_diesel_engine(4).firing_order
    (1, 3, 4, 2)
    """
    if validate_int(cylinders, "cylinders", 1) not in _FIRING_ORDERS:
        message = f"`cylinders` must be 4, 6 or 8, not {cylinders}; create an Engine for others"
        raise InputError(message, code="invalid_value", parameter="cylinders")
    order = _FIRING_ORDERS[cylinders]
    return Engine(cylinders=cylinders, firing_order=order, intake_close=580, exhaust_close=375)


def simulate_diesel(
    condition: str = "normal",
    *,
    n_samples: int = 25_600,
    rpm: SpeedProfile = 2000.0,
    noise: float = 0.1,
    tachometer: bool = False,
    rng: Seed = 0,
    cylinder: int | None = None,
    valve: str = "both",
    engine: Engine | int = 6,
    gains: ArrayLike | None = None,
    resonances: ArrayLike = _RESONANCE_FREQUENCIES,
    cycle_reference: bool = False,
) -> FloatArray:
    """Simulate cylinder-head acceleration at `DIESEL_FS` in one of the VMD paper's conditions.

    Advanced injection raises the amplitude and high-frequency content of combustion, and the
    chamber's resonance frequency. A larger clearance makes the valves seat earlier and harder. The
    time and amplitude of each impact vary randomly.

    Parameters
    ----------
    condition : str
        Engine condition: one of `DIESEL_CONDITIONS`, or ``"misfire"``.
    n_samples : int
        Signal length in samples.
    rpm : float or array of shape (n_samples,)
        Crankshaft speed, constant or per sample.
    noise : float
        Standard deviation of the added white noise. A normal combustion peaks near 3.
    tachometer : bool
        Add a second row with one pulse per revolution.
    rng : int or numpy.random.Generator
        Seed or generator. The same seed gives the same samples.
    cylinder : int, optional
        The only cylinder with the fault. The default is all cylinders, or cylinder 1 for a misfire.
    valve : {"both", "intake", "exhaust"}
        The valves with a clearance fault.
    engine : Engine or {4, 6, 8}
        The engine, or the number of cylinders for `get_diesel_engine`.
    gains : array of shape (n_cylinders,), optional
        Transmission gain to the sensor, by cylinder number.
    resonances : array of shape (6,)
        Frequencies in Hz: three of the block, the chamber's, and the intake and exhaust valves'.
    cycle_reference : bool
        Add a last row with one pulse per cycle, which rises at the firing TDC of cylinder 1.

    Returns
    -------
    array of shape (n_samples,) or (n_rows, n_samples)

    Examples
    --------
    >>> simulate_diesel(n_samples=1536).shape
    (1536,)
    """
    validate_choice(condition, "condition", (*DIESEL_CONDITIONS, "misfire"))
    validate_choice(valve, "valve", ("both", *_CLEARANCES))
    engine = engine if isinstance(engine, Engine) else get_diesel_engine(engine)
    count = engine.cylinders
    length = validate_int(n_samples, "n_samples", 1, MAX_SIMULATION_LENGTH)
    fs = DIESEL_FS
    frequencies = _as_values(resonances, "resonances", len(_DAMPING_RATIOS), 10, fs / 2).tolist()
    motion = ShaftMotion(rpm, fs, length, min_rpm=100, max_rpm=10_000)
    generator = np.random.default_rng(rng)
    firing_count = int(360 / engine.firing_interval * motion.total_revolutions)
    firings = np.arange(-2 * count, count + firing_count + 1)
    start_angle = generator.uniform(0, engine.cycle_angle)
    numbers = np.roll(engine.firing_order, -engine.firing_order.index(1))[firings % count]
    if gains is None:
        firing_gains = np.resize(_CYLINDER_GAINS, count)[firings % count]
    else:
        firing_gains = _as_values(gains, "gains", count, 0, 1e6)[numbers - 1]
    if cylinder is None:
        is_faulty = (numbers == 1) | (condition != "misfire")
    else:
        is_faulty = numbers == validate_int(cylinder, "cylinder", 1, count)
    clearance, advance = _CONDITION_OFFSETS.get(condition, (0.0, 0.0))

    def draw_impacts(angle: FloatArray, amplitude: FloatArray) -> tuple[FloatArray, FloatArray]:
        tdc_angles = engine.firing_interval * firings - start_angle
        angles = tdc_angles + angle + generator.normal(0, 0.3, len(firings))
        amplitudes = amplitude * firing_gains * generator.lognormal(0, 0.08, len(firings))
        return motion.compute_times(angles / 360), amplitudes

    times, amplitudes = draw_impacts(-advance * is_faulty, 1 + 0.06 * advance * is_faulty)
    if condition == "misfire":
        amplitudes[is_faulty] *= _MISFIRE_GAIN
    signal = np.zeros(length)
    for mask, shift in ((is_faulty, advance), (~is_faulty, 0.0)):
        modes = zip(
            [*frequencies[:3], frequencies[3] * (1 + 0.015 * shift)], _DAMPING_RATIOS, strict=False
        )
        mode_gains = np.array([1.4, 1.1, 0.9, 0.8]) * (1 + 0.05 * shift * np.arange(4))
        signal += simulate_impact_response(
            times[mask], np.outer(mode_gains, amplitudes[mask]), modes, fs, length
        )
    for index, (name, nominal_clearance) in enumerate(_CLEARANCES.items(), 4):
        if (closing_angle := engine.event_offsets.get(name)) is not None:
            change = clearance * is_faulty * (valve in ("both", name))
            seating = draw_impacts(
                closing_angle - 60 * change, 0.9 * (1 + change / nominal_clearance) ** 2
            )
            mode = frequencies[index], _DAMPING_RATIOS[index]
            signal += simulate_impact_response(*seating, [mode], fs, length)
    signal += generator.normal(0, validate_float(noise, "noise"), length)
    rows = motion.add_tachometer(signal) if tachometer else signal
    if cycle_reference:
        return np.vstack([rows, _simulate_reference(motion, start_angle, engine.cycle_angle)])
    return rows


def _as_values(values: ArrayLike, name: str, count: int, low: float, high: float) -> FloatArray:
    array = as_signal(values, name, min_length=count, max_length=count)
    for extreme in array.min(), array.max():
        validate_float(extreme, name, low, high)
    return array


def _simulate_reference(motion: ShaftMotion, start_angle: float, cycle_angle: float) -> FloatArray:
    half_width = _REFERENCE_PULSE_ANGLE / 2
    angles = 360 * motion.revolutions + start_angle - half_width
    distances = np.abs((angles + cycle_angle / 2) % cycle_angle - cycle_angle / 2)
    edge_width = PULSE_EDGE_SAMPLES * 360 * motion.frequency / motion.fs
    return PULSE_VOLTS * ((half_width - distances) / edge_width + 0.5).clip(0, 1)
