"""The geometry of an engine's working cycle."""

from dataclasses import dataclass

from judder.errors import InputError, InputTypeError
from judder.machine.parts import MAX_CYLINDER_COUNT, EngineTable
from judder.validation import validate_float, validate_int


@dataclass(frozen=True, kw_only=True)
class Engine(EngineTable):
    """A reciprocating engine whose cylinders fire at equal intervals.

    Parameters
    ----------
    cylinders : int
        Number of cylinders, at most 24.
    firing_order : sequence of int
        The cylinder numbers, from 1, in the order in which they fire.
    strokes : {4, 2}
        Strokes per working cycle.
    intake_close, exhaust_close : float, optional
        Crank angle at which the valve seats, in degrees after its cylinder's firing top dead centre
        (TDC). A valve without an angle is not measured.

    See Also
    --------
    analyze_cycles : Measure each cylinder's events.

    Examples
    --------
    >>> engine = Engine(cylinders=4, firing_order=[1, 3, 4, 2], intake_close=580)
    >>> engine.firing_angles
    {1: 0.0, 2: 540.0, 3: 180.0, 4: 360.0}
    >>> engine.event_angles["intake"][3]
    40.0
    """

    def __post_init__(self) -> None:
        count = validate_int(self.cylinders, "cylinders", 1, MAX_CYLINDER_COUNT)
        strokes = validate_int(self.strokes, "strokes", 2, 4)
        if strokes == 3:
            raise InputError(
                "`strokes` must be 2 or 4, not 3", code="invalid_value", parameter="strokes"
            )
        if isinstance(self.firing_order, str) or not hasattr(self.firing_order, "__len__"):
            raise InputTypeError(
                f"`firing_order` must be a list of cylinder numbers, not {self.firing_order!r:.80}",
                parameter="firing_order",
            )
        order = tuple(validate_int(item, "firing_order", 1, count) for item in self.firing_order)
        if sorted(order) != list(range(1, count + 1)):
            raise InputError(
                f"`firing_order` must list each cylinder from 1 to {count} once, "
                f"not {list(order)!s:.80}",
                code="invalid_value",
                parameter="firing_order",
            )
        vars(self).update(cylinders=count, strokes=strokes, firing_order=order)
        for name in ("intake_close", "exhaust_close"):
            if (angle := getattr(self, name)) is not None:
                vars(self)[name] = validate_float(angle, name, 0, self.cycle_angle)

    @property
    def cycle_angle(self) -> float:
        """Crank degrees per working cycle."""
        return 180.0 * self.strokes

    @property
    def firing_interval(self) -> float:
        """Crank degrees between two firings."""
        return self.cycle_angle / self.cylinders

    @property
    def firing_angles(self) -> dict[int, float]:
        """Each cylinder's firing TDC in degrees after that of cylinder 1."""
        first = self.firing_order.index(1)
        return {
            number: (self.firing_order.index(number) - first)
            % self.cylinders
            * self.firing_interval
            for number in range(1, self.cylinders + 1)
        }

    @property
    def event_offsets(self) -> dict[str, float]:
        """The angle after firing TDC of "combustion", and of "intake" and "exhaust" if known."""
        offsets = {"combustion": 0.0, "intake": self.intake_close, "exhaust": self.exhaust_close}
        return {event: angle for event, angle in offsets.items() if angle is not None}

    @property
    def event_angles(self) -> dict[str, dict[int, float]]:
        """By event and cylinder, the nominal angle after the firing TDC of cylinder 1."""
        return {
            event: {
                number: (angle + offset) % self.cycle_angle
                for number, angle in self.firing_angles.items()
            }
            for event, offset in self.event_offsets.items()
        }
