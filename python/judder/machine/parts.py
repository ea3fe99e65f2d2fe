"""The tables of a machine configuration. Each key is one annotated field.

msgspec validates values against these annotations, and generates machine.schema.json from them.
After a change, run ``python -m judder.machine.schema`` to update that file.
"""

import math
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from msgspec import Meta

from judder.machine.bearings import MAX_ELEMENT_COUNT, Bearing, RotatingRing
from judder.machine.designations import Range, compute_order_ranges, parse_designation
from judder.results import Result
from judder.validation import MAX_RPM

MAX_TOOTH_COUNT = 10_000
MAX_PART_COUNT = 200
MAX_CYLINDER_COUNT = 24

# Not `type` statements: `get_type_hints` cannot strip the constraints from those.
Text = Annotated[str, Meta(pattern=r"\S")]
Positive = Annotated[float, Meta(ge=1e-15, le=1e15)]
Rpm = Annotated[float, Meta(ge=1e-15, le=MAX_RPM)]
# msgspec 0.23 crashes on a union of a constrained float and `tuple[Rpm, Rpm]`.
RpmRange = Annotated[tuple[Rpm, ...], Meta(min_length=2, max_length=2)]
Count = Annotated[int, Meta(ge=1, le=MAX_TOOTH_COUNT)]
Channel = Text | Annotated[int, Meta(ge=0, le=2**31 - 1)]
Channels = Annotated[tuple[Channel, ...], Meta(min_length=1)]
BaselineCount = Annotated[int, Meta(ge=1, le=2**31 - 1)]
Direction = Literal["horizontal", "vertical", "axial"]
CylinderNumber = Annotated[int, Meta(ge=1, le=MAX_CYLINDER_COUNT)]
CrankAngle = Annotated[float, Meta(ge=0, le=720)]


class DefaultCount(int):
    """A default value, which can be told from the same number in a configuration."""


def _describe(description: str) -> Meta:
    return Meta(description=description)


@dataclass(frozen=True)
class PlanetaryStage(Result):
    """A planetary gear stage with a stationary ring."""

    sun: Annotated[Count, _describe("Tooth count of the sun gear.")]
    planet: Annotated[Count, _describe("Tooth count of one planet gear.")]
    ring: Annotated[Count, _describe("Tooth count of the ring gear.")]
    planets: Annotated[int, Meta(ge=1, le=20, description="Number of planet gears.")]
    input: Annotated[
        Literal["sun", "carrier"],
        _describe("The member on the driving shaft. This shaft carries the other one."),
    ] = "sun"

    @property
    def drive_ratio(self) -> float:
        """The output's speed divided by the input's."""
        reduction = 1 + self.ring / self.sun
        return 1 / reduction if self.input == "sun" else reduction

    @property
    def orders(self) -> dict[str, float]:
        """The mesh and defect frequencies as multiples of the input's speed."""
        mesh = self.ring * min(self.drive_ratio, 1.0)
        return {
            "mesh": mesh,
            "sun": self.planets * mesh / self.sun,
            "planet": mesh / self.planet,
            "ring": self.planets * mesh / self.ring,
        }


@dataclass(frozen=True)
class BeltDrive(Result):
    """A belt drive. All lengths have the same unit."""

    driver_diameter: Annotated[Positive, _describe("Pitch diameter of the driving pulley.")]
    driven_diameter: Annotated[Positive, _describe("Pitch diameter of this shaft's pulley.")]
    length: Annotated[Positive, _describe("Pitch length of the belt.")]

    @property
    def order(self) -> float:
        """The belt frequency as a multiple of the driving shaft's speed."""
        return math.pi * self.driver_diameter / self.length


@dataclass(frozen=True)
class Motor(Result):
    """An induction motor on the first shaft."""

    poles: Annotated[
        int, Meta(ge=2, le=200, multiple_of=2, description="Number of poles, not of pole pairs.")
    ]
    rotor_bars: Annotated[Count | None, _describe("Number of rotor bars.")] = None


@dataclass(frozen=True, kw_only=True)
class EngineTable(Result):
    """A reciprocating engine whose crankshaft is the first shaft."""

    cylinders: Annotated[CylinderNumber, _describe("Number of cylinders.")]
    firing_order: Annotated[
        tuple[CylinderNumber, ...], _describe("Cylinder numbers in the order in which they fire.")
    ]
    strokes: Annotated[Literal[2, 4], _describe("Strokes per working cycle.")] = 4
    intake_close: Annotated[
        CrankAngle | None, _describe("Intake valve closing, in crank degrees after firing TDC.")
    ] = None
    exhaust_close: Annotated[
        CrankAngle | None, _describe("Exhaust valve closing, in crank degrees after firing TDC.")
    ] = None


@dataclass(frozen=True)
class MachineShaft(Result):
    """A shaft and its drive. Without teeth, ratio, planetary or belt, it is directly coupled."""

    driven_by: Annotated[
        Text | None, _describe("Name of the driving shaft. Required on all but the first shaft.")
    ] = None
    teeth: Annotated[
        tuple[Count, Count] | None, _describe("Tooth counts of a gear pair: [driver, driven].")
    ] = None
    ratio: Annotated[
        Positive | None, _describe("Belt drive: this shaft's speed divided by its driver's.")
    ] = None
    vanes: Annotated[Count | None, _describe("Number of impeller vanes or fan blades.")] = None
    planetary: Annotated[
        PlanetaryStage | None, _describe("A planetary stage whose output is this shaft.")
    ] = None
    belt: Annotated[BeltDrive | None, _describe("A belt drive's dimensions, instead of ratio.")] = (
        None
    )

    @property
    def is_belt_driven(self) -> bool:
        """Whether the drive can slip."""
        return bool(self.ratio or self.belt)

    @property
    def drive_ratio(self) -> float:
        """This shaft's speed divided by its driver's."""
        if self.teeth:
            return self.teeth[0] / self.teeth[1]
        if self.planetary:
            return self.planetary.drive_ratio
        if self.belt:
            return self.belt.driver_diameter / self.belt.driven_diameter
        return self.ratio or 1.0


@dataclass(frozen=True)
class MachineBearing(Result):
    """A bearing with its shaft and sensors."""

    # None if neither the geometry nor the orders are known, and for a journal bearing.
    bearing: Bearing | None = None
    shaft: Annotated[
        Text | None, _describe("Name of the bearing's shaft. Required if there are several.")
    ] = None
    channels: Annotated[
        Channels | None, _describe("Names or indices of the bearing's sensors. The default is all.")
    ] = None
    limit: Annotated[
        Positive | None,
        _describe("Failure threshold for RUL: a fault amplitude in the recordings' unit."),
    ] = None
    type: Annotated[
        Literal["rolling", "journal"], _describe("A rolling-element or a journal (plain) bearing.")
    ] = "rolling"
    designation: Annotated[
        Text | None,
        _describe("Such as '6205'. It selects an entry of bearing_catalog, or bounds the orders."),
    ] = None
    rotating_ring: Annotated[
        RotatingRing, _describe("The ring that rotates; the other is stationary.")
    ] = "inner"

    @property
    def order_ranges(self) -> dict[str, Range] | None:
        """Lowest and highest order of each fault, if only a common designation is known."""
        if self.bearing or not self.designation or self.type == "journal":
            return None
        envelope = parse_designation(self.designation)
        return dict(compute_order_ranges(envelope, self.rotating_ring)) if envelope else None


@dataclass(frozen=True)
class BearingOrders:
    """Fault frequencies as multiples of the speed of the bearing's shaft."""

    bpfi: Annotated[Positive, _describe("Ball pass frequency of the inner race (BPFI).")]
    bpfo: Annotated[Positive, _describe("Ball pass frequency of the outer race (BPFO).")]
    bsf: Annotated[Positive, _describe("Ball spin frequency (BSF), not twice it.")]
    ftf: Annotated[Positive, _describe("Fundamental train (cage) frequency (FTF).")]


@dataclass(frozen=True)
class BearingTable(MachineBearing):
    """A bearing. Its geometry, orders or designation identify a damaged element."""

    # A `Bearing` object, which only Python can supply.
    bearing: Any = None
    channels: Annotated[
        Channel | Channels | None,
        _describe("Name or index of the bearing's sensor, or a list of them. The default is all."),
    ] = None  # type: ignore[assignment]
    rotating_ring: Annotated[
        RotatingRing | None, _describe("The ring that rotates. The default is the inner ring.")
    ] = None  # type: ignore[assignment]
    orders: Annotated[
        BearingOrders | None, _describe("Catalogue fault frequencies, instead of the geometry.")
    ] = None
    elements: Annotated[
        Annotated[int, Meta(ge=3, le=MAX_ELEMENT_COUNT)] | None,
        _describe("Number of balls or rollers in one row."),
    ] = None
    element_diameter: Annotated[
        Positive | None, _describe("Ball or roller diameter, in the unit of pitch_diameter.")
    ] = None
    pitch_diameter: Annotated[
        Positive | None, _describe("Diameter of the circle through the elements' centres.")
    ] = None
    contact_angle: Annotated[
        Annotated[float, Meta(ge=0, le=90)] | None,
        _describe("Contact angle in degrees. The default is 0."),
    ] = None


@dataclass(frozen=True)
class RecordingSettings(Result):
    """How the machine's recordings are found and read."""

    unit: Annotated[
        Text | None, _describe("Vibration unit, such as g, mm/s or um, for files that store none.")
    ] = None
    fs: Annotated[Positive | None, _describe("Sample rate in Hz, for files that store none.")] = (
        None
    )
    scale: Annotated[
        Positive | None, _describe("Factor that converts raw samples, such as volts, to unit.")
    ] = None
    tachometer: Annotated[Channel | None, _describe("Name or index of the tachometer channel.")] = (
        None
    )
    pulses_per_turn: Annotated[Positive, _describe("Tachometer pulses per revolution.")] = 1.0
    files: Annotated[
        Text | None, _describe("Survey: glob pattern of the recordings, in the plant directory.")
    ] = None
    baseline: Annotated[
        BaselineCount,
        _describe("Survey: number of initial recordings in the healthy baseline; 20 by default."),
    ] = field(default_factory=lambda: DefaultCount(20))
    channels: Annotated[
        Channels | None,
        _describe("Names or indices of the only channels to assess. The default is all vibration."),
    ] = None
    direction: Annotated[
        Direction | dict[str, Direction] | None,
        _describe("Direction of measurement of all channels, or a table of them by channel name."),
    ] = None
    cycle_reference: Annotated[
        Channel | None,
        _describe("Engine: the channel with one pulse at each firing TDC of cylinder 1."),
    ] = None

    @property
    def is_baseline_set(self) -> bool:
        """Whether the configuration sets ``baseline``."""
        return not isinstance(self.baseline, DefaultCount)


@dataclass(frozen=True)
class MeasurementPoint(Result):
    """A sensor position whose recordings are separate files. Unset keys follow recordings."""

    files: Annotated[
        Text | None, _describe("Glob pattern of the point's recordings, in the plant directory.")
    ] = None
    bearing: Annotated[Text | None, _describe("Name of the bearing at this point.")] = None
    direction: Annotated[Direction | None, _describe("Direction of measurement.")] = None
    unit: Annotated[Text | None, _describe("Vibration unit, for files that store none.")] = None
    scale: Annotated[Positive | None, _describe("Factor that converts raw samples to unit.")] = None
    channels: Annotated[
        Channels | None, _describe("Names or indices of the only channels to assess.")
    ] = None
    baseline: Annotated[
        BaselineCount | None, _describe("Number of initial recordings that form the baseline.")
    ] = None


@dataclass(frozen=True)
class MachineTable(Result):
    """A machine configuration for judder."""

    name: Annotated[Text, _describe("Name of the machine in results and reports.")]
    rpm: Annotated[
        Rpm | RpmRange,
        _describe("Nominal speed of the first shaft within 6 %, or [low, high] on a VFD."),
    ]
    shafts: Annotated[
        dict[str, MachineShaft],
        Meta(min_length=1, max_length=MAX_PART_COUNT, description="Shafts by name."),
    ]
    bearings: Annotated[
        dict[str, BearingTable], Meta(max_length=MAX_PART_COUNT, description="Bearings by name.")
    ] = field(default_factory=dict)
    mains: Annotated[
        Annotated[float, Meta(ge=10, le=1000)] | None,
        _describe("Line frequency in Hz. Required to detect electrical vibration (2xLF)."),
    ] = None
    standard: Annotated[
        Text | None, _describe("ISO machine class, such as '20816-3 group 2 rigid'.")
    ] = None
    limits: Annotated[
        tuple[Positive, Positive, Positive] | None,
        _describe("Instead of standard: velocity RMS in mm/s at the boundaries A/B, B/C and C/D."),
    ] = None
    recordings: Annotated[RecordingSettings, _describe("How recordings are found and read.")] = (
        field(default_factory=RecordingSettings)
    )
    bearing_catalog: Annotated[
        Text | None,
        _describe("CSV file of designations and their orders, relative to this configuration."),
    ] = None
    criticality: Annotated[
        Literal["low", "medium", "high"],
        _describe("Survey: orders the worklist within a severity."),
    ] = "medium"
    points: Annotated[
        dict[str, MeasurementPoint],
        Meta(max_length=MAX_PART_COUNT, description="Survey: measurement points by name."),
    ] = field(default_factory=dict)
    motor: Annotated[Motor | None, _describe("The induction motor on the first shaft.")] = None
    engine: Annotated[
        EngineTable | None, _describe("The engine whose crankshaft is the first shaft.")
    ] = None
