"""Gear kinematics."""

import math
from dataclasses import dataclass

from judder.results import Result
from judder.validation import validate_int, validate_positive


@dataclass(frozen=True)
class GearFrequencies(Result):
    """The characteristic frequencies of a gear pair.

    Attributes
    ----------
    mesh : float
        Gear mesh frequency (GMF) in Hz.
    driver, driven : float
        Rotation frequency of the driving and the driven shaft in Hz.
    hunting_tooth : float
        Frequency in Hz at which the same two teeth meet.
    """

    mesh: float
    driver: float
    driven: float
    hunting_tooth: float


def gear_frequencies(*, rpm: float, driver_teeth: int, driven_teeth: int) -> GearFrequencies:
    """Compute the mesh, shaft and hunting tooth frequencies of a gear pair.

    Parameters
    ----------
    rpm : float
        Speed of the driving gear.
    driver_teeth, driven_teeth : int
        Tooth counts of the driving and the driven gear.

    Returns
    -------
    GearFrequencies
        The frequencies in Hz.

    Examples
    --------
    >>> gear_frequencies(rpm=1200, driver_teeth=20, driven_teeth=40)
    GearFrequencies(mesh=400.0, driver=20.0, driven=10.0, hunting_tooth=10.0)
    """
    driver = validate_int(driver_teeth, "driver_teeth", 1)
    driven = validate_int(driven_teeth, "driven_teeth", 1)
    mesh = validate_positive(rpm, "rpm") / 60 * driver
    return GearFrequencies(
        mesh=mesh,
        driver=mesh / driver,
        driven=mesh / driven,
        hunting_tooth=mesh / math.lcm(driver, driven),
    )
