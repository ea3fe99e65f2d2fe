"""A simulated pump and its machine configuration."""

from functools import partial

import numpy as np

from judder.datasets.rotating import SKF_6205, simulate_bearing
from judder.machine.configuration import Machine
from judder.recording import Recording
from judder.validation import FloatArray, Seed

PUMP_FS = 12_000.0
PUMP = Machine(
    name="Simulated pump",
    rpm=1480,
    mains=50,
    standard="20816-3 group 2 rigid",
    shafts={"motor": {"vanes": 5}},
    bearings={
        "drive_end": {"bearing": SKF_6205, "channels": "drive_end"},
        "pump_end": {"bearing": SKF_6205, "channels": "pump_end"},
    },
)


def simulate_pump(
    *,
    outer: float = 0.0,
    unbalance: float = 1.0,
    rpm: float = 1462.0,
    seconds: float = 4.0,
    rng: Seed = 0,
) -> Recording:
    """Simulate the two accelerometers of `PUMP`, in g.

    Parameters
    ----------
    outer : float
        Impact amplitude in g of an outer race defect (BPFO) at the drive end. The pump-end sensor
        receives 20 % of it.
    unbalance : float
        Velocity RMS of the 1X component in mm/s.
    rpm : float
        Shaft speed.
    seconds : float
        Duration of the recording.
    rng : int or numpy.random.Generator
        Seed or generator. The same seed gives the same samples.

    Returns
    -------
    Recording

    Examples
    --------
    >>> simulate_pump(outer=0.4).channels
    ['drive_end', 'pump_end']
    """
    generator = np.random.default_rng(rng)
    length = int(seconds * PUMP_FS)
    seed = int(generator.integers(2**32))
    simulate = partial(simulate_bearing, n_samples=length, fs=PUMP_FS, rpm=rpm, noise=0.0, rng=seed)
    impacts = np.subtract(simulate("outer", severity=outer), simulate("normal"))
    angle = 2 * np.pi * rpm / 60 * np.arange(length) / PUMP_FS

    def simulate_order(k: int, velocity: float) -> FloatArray:
        acceleration = velocity * np.sqrt(2) * 2 * np.pi * k * rpm / 60 / 9806.65
        return acceleration * np.sin(k * angle + generator.uniform(0, 2 * np.pi))

    data = [
        gain * impacts
        + simulate_order(1, unbalance)
        + simulate_order(2, 0.4)
        + simulate_order(5, 0.5)
        + generator.normal(0, 0.05, length)
        for gain in (1.0, 0.2)
    ]
    return Recording(np.array(data), PUMP_FS, channels=list(PUMP.bearings), units=["g", "g"])
