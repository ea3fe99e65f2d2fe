"""Rolling-element bearing kinematics: BPFI, BPFO, BSF and FTF."""

import math
from dataclasses import dataclass
from typing import Any, Literal, Self

from judder.errors import InputError, InputTypeError
from judder.results import Result
from judder.validation import validate_choice, validate_float, validate_int, validate_positive

RotatingRing = Literal["inner", "outer"]

BEARING_FAULTS = ("inner", "outer", "ball", "cage")
ORDERS = ("bpfi", "bpfo", "bsf", "ftf")
GEOMETRY = ("n_elements", "element_diameter", "pitch_diameter")
MAX_ELEMENT_COUNT = 1000
# The cage of a planet bearing can be faster than the shaft, but not by this factor.
MAX_FTF = 5.0


class _DerivedOrder(float):
    """An order computed from geometry, which is recomputed when `dataclasses.replace` passes it."""


@dataclass(frozen=True, init=False)
class Bearing(Result):
    """A rolling-element bearing, defined by its geometry or by its fault frequency orders.

    Parameters
    ----------
    n_elements : int, optional
        Number of balls or rollers in one row. None for a bearing that is defined by its orders.
    element_diameter, pitch_diameter : float, optional
        Diameter of an element, and of the circle through the elements' centres, in the same unit.
    contact_angle : float
        Contact angle in degrees.
    bpfi, bpfo : float, optional
        Ball pass frequency of the inner and the outer race, as multiples of the shaft speed.
    bsf, ftf : float, optional
        Ball spin frequency and fundamental train (cage) frequency, as multiples of the shaft speed.
    rotating_ring : {"inner", "outer"}
        The ring that rotates; the other is stationary. A rotating outer ring, as in a wheel hub or
        an idler, raises FTF and moves the 1X sidebands from BPFI to BPFO. A catalog's ``ftf`` for a
        rotating inner ring is converted.

    See Also
    --------
    diagnose_bearing : Detect faults at these frequencies.

    Examples
    --------
    >>> skf_6205 = Bearing(n_elements=9, element_diameter=0.3126, pitch_diameter=1.537)
    >>> round(skf_6205.bpfo, 4), round(skf_6205.fault_frequencies(1797)["inner"], 1)
    (3.5848, 162.2)
    """

    bpfi: float
    bpfo: float
    bsf: float
    ftf: float
    n_elements: int | None
    element_diameter: float | None
    pitch_diameter: float | None
    contact_angle: float
    rotating_ring: RotatingRing = "inner"

    def __init__(
        self,
        *,
        n_elements: int | None = None,
        element_diameter: float | None = None,
        pitch_diameter: float | None = None,
        contact_angle: float = 0.0,
        bpfi: float | None = None,
        bpfo: float | None = None,
        bsf: float | None = None,
        ftf: float | None = None,
        rotating_ring: RotatingRing = "inner",
    ) -> None:
        validate_choice(rotating_ring, "rotating_ring", ("inner", "outer"))
        geometry = (n_elements, element_diameter, pitch_diameter)
        orders = (bpfi, bpfo, bsf, ftf)
        no_geometry = (None, None, None)
        has_supplied_order = any(not isinstance(order, _DerivedOrder | None) for order in orders)
        if None not in geometry and not has_supplied_order:
            orders = _compute_orders(*geometry, contact_angle, rotating_ring)
        elif None not in orders and (has_supplied_order or geometry == no_geometry):
            # A supplied order overrides the geometry, which then no longer describes the bearing.
            geometry = no_geometry
            contact_angle = 0.0
            orders = _validate_orders(*orders)
            if rotating_ring == "outer" and _is_outer_ring_stationary(*orders[:2], orders[3]):
                orders = (*orders[:3], max(orders[3], 1 - orders[3]))
        else:
            raise InputTypeError(
                "define a bearing either by `n_elements`, `element_diameter` and `pitch_diameter`, "
                "or by `bpfi`, `bpfo`, `bsf` and `ftf`",
                code="missing_argument",
            )
        values = zip(ORDERS + GEOMETRY, orders + geometry, strict=True)
        vars(self).update(values, contact_angle=float(contact_angle), rotating_ring=rotating_ring)

    def __repr__(self) -> str:
        names = ORDERS if self.n_elements is None else (*GEOMETRY, "contact_angle")
        arguments = [f"{name}={getattr(self, name)}" for name in names]
        if self.rotating_ring == "outer":
            arguments.append("rotating_ring='outer'")
        return f"Bearing({', '.join(arguments)})"

    @classmethod
    def from_orders(
        cls,
        *,
        bpfi: float,
        bpfo: float,
        bsf: float,
        ftf: float,
        rotating_ring: RotatingRing = "inner",
    ) -> Self:
        """Create a bearing from catalogue fault frequencies.

        Parameters
        ----------
        bpfi, bpfo, bsf, ftf : float
            Fault frequencies as multiples of the shaft speed. ``bsf`` is the ball spin frequency,
            not twice it.
        rotating_ring : {"inner", "outer"}
            The ring that rotates.

        Returns
        -------
        Bearing
            A bearing without geometry.
        """
        return cls(bpfi=bpfi, bpfo=bpfo, bsf=bsf, ftf=ftf, rotating_ring=rotating_ring)

    def fault_frequencies(self, rpm: float) -> dict[str, float]:
        """Compute the impact frequency of each defect.

        Parameters
        ----------
        rpm : float
            Speed of the bearing's shaft.

        Returns
        -------
        dict
            Frequencies in Hz: ``"inner"`` (BPFI), ``"outer"`` (BPFO), ``"ball"`` (2 x BSF, since a
            defect strikes both races) and ``"cage"`` (FTF).
        """
        shaft_frequency = validate_positive(rpm, "rpm") / 60
        orders = {"inner": self.bpfi, "outer": self.bpfo, "ball": 2 * self.bsf, "cage": self.ftf}
        return {fault: order * shaft_frequency for fault, order in orders.items()}

    @property
    def sideband_orders(self) -> dict[str, float]:
        """Sideband spacing of each defect: its passes through the load zone per revolution."""
        return dict.fromkeys(BEARING_FAULTS, 0.0) | {self.rotating_ring: 1.0, "ball": self.ftf}


def _compute_orders(
    n_elements: Any,
    element_diameter: Any,
    pitch_diameter: Any,
    contact_angle: Any,
    rotating_ring: RotatingRing,
) -> tuple[float, float, float, float]:
    n_elements = validate_int(n_elements, "n_elements", 3, MAX_ELEMENT_COUNT)
    element_diameter = validate_positive(element_diameter, "element_diameter")
    pitch_diameter = validate_positive(pitch_diameter, "pitch_diameter")
    ratio = element_diameter / pitch_diameter
    if ratio >= 1:
        raise InputError(
            f"`element_diameter` ({element_diameter:g}) must be below `pitch_diameter` "
            f"({pitch_diameter:g}); use the same unit for both",
            code="out_of_range",
            parameter="element_diameter",
            actual=element_diameter,
            maximum=pitch_diameter,
        )
    angle = math.radians(validate_float(contact_angle, "contact_angle", 0, 90))
    projected_ratio = ratio * math.cos(angle)
    cage_offset = projected_ratio if rotating_ring == "outer" else -projected_ratio
    return (
        _DerivedOrder(n_elements / 2 * (1 + projected_ratio)),
        _DerivedOrder(n_elements / 2 * (1 - projected_ratio)),
        _DerivedOrder((1 - projected_ratio**2) / (2 * ratio)),
        _DerivedOrder((1 + cage_offset) / 2),
    )


def _is_outer_ring_stationary(bpfi: float, bpfo: float, ftf: float) -> bool:
    element_count = bpfi + bpfo
    return (
        abs(min(bpfi, bpfo) / (element_count * ftf) - 1) < 0.03
        and abs(element_count - round(element_count)) < 0.15
    )


def _validate_orders(*orders: Any) -> tuple[float, float, float, float]:
    bpfi, bpfo, bsf, ftf = map(validate_positive, orders, ORDERS, strict=True)
    if ftf >= MAX_FTF:
        raise InputError(
            f"`ftf` is {ftf}, but must be below {MAX_FTF:g}; use multiples of shaft speed, not Hz",
            code="out_of_range",
            parameter="ftf",
            actual=ftf,
            maximum=MAX_FTF,
        )
    # The remaining rules hold only for a stationary outer ring, so not for a planet bearing.
    if not _is_outer_ring_stationary(bpfi, bpfo, ftf):
        return bpfi, bpfo, bsf, ftf
    if bpfi < bpfo:
        raise InputError(
            f"`bpfi` ({bpfi}) cannot be below `bpfo` ({bpfo}); check whether they are swapped",
            code="out_of_range",
            parameter="bpfi",
            actual=bpfi,
            minimum=bpfo,
        )
    projected_ratio = (bpfi - bpfo) / (bpfi + bpfo)
    if projected_ratio > 0.03:
        max_bsf = (1 - projected_ratio**2) / (2 * projected_ratio)
        if bsf > 1.25 * max_bsf:
            raise InputError(
                f"`bsf` is {bsf}, but the other three orders allow at most {max_bsf:.3g}; "
                "if the catalogue lists the defect frequency (2 x BSF), halve it",
                code="out_of_range",
                parameter="bsf",
                actual=bsf,
                maximum=max_bsf,
            )
    return bpfi, bpfo, bsf, ftf
