"""Bounds on a bearing's fault orders, from the boundary dimensions that its designation fixes.

Manufacturers fit different internal geometries into one envelope, so a designation gives ranges.
"""

import itertools
import math
import re
from functools import lru_cache
from typing import NamedTuple

from judder.machine.bearings import BEARING_FAULTS, Bearing, RotatingRing

type Range = tuple[float, float]


class _Design(NamedTuple):
    """The usual proportions of one type of bearing."""

    # The last digit of the `series` group is the ISO 15 diameter series.
    series_pattern: str
    # Element diameter divided by (outside diameter - bore).
    element_ratio: Range
    # The fraction of the pitch circle that one row of elements occupies.
    fill_ratio: Range
    contact_angle: Range


_DEEP_GROOVE = (0.265, 0.335), (0.53, 0.65), (0, 0)
_DESIGNS = (
    # Cylindrical roller.
    _Design(r"N(?:UP|U|J|F)?[ -]?(?P<series>10|2?[23]|4)", (0.22, 0.31), (0.62, 0.9), (0, 0)),
    # Deep groove ball, and inserts.
    _Design(r"(?:W|S|SS)?(?P<series>6[023489]|61[89]|160)", *_DEEP_GROOVE),
    _Design(r"(?:UC[A-Z]{0,2}|YA[RT]|YE[LT]) ?(?P<series>[23])", *_DEEP_GROOVE),
    # Angular contact ball, in one or two rows.
    _Design(r"(?P<series>7[023]|719|[35][23])", (0.24, 0.35), (0.6, 0.93), (15, 40)),
    # Self-aligning ball.
    _Design(r"(?P<series>[12][23])", (0.2, 0.31), (0.6, 0.92), (7, 17)),
    # Spherical roller.
    _Design(r"(?P<series>213|22[23]|23[02]|240)", (0.19, 0.29), (0.7, 0.95), (7, 16)),
    # Tapered roller.
    _Design(r"(?:HR)?(?P<series>30[23]|32[023])", (0.19, 0.28), (0.72, 0.95), (10, 18)),
)
# Pitch diameter divided by the mean of the bore and the outside diameter.
_PITCH_RATIO = (0.995, 1.02)
# A seal suffix such as 2RS may follow without a separator.
_BORE_CODE = r"(?P<code>\d\d)(?=\D|2[RZ]|$)"
_MANUFACTURER = re.compile(r"\b(SKF|FAG|INA|NSK|NTN|SNR|KOYO|NACHI|TIMKEN|ZKL|NKE|MRC)")

# ISO 15 boundary dimensions in mm. From 20 mm upwards, the bore code is a fifth of the bore.
_BORES = (12, 15, 17, *range(20, 111, 5), *range(120, 201, 10))
_BORE_CODES = (1, 2, 3, *(bore // 5 for bore in _BORES[3:]))
_OUTSIDE_DIAMETERS = {
    "8": (21, 24, 26, 32, 37, 42, 47, 52, 58, 65, 72, 78, 85, 90, 95, 100, 110, 115, 120, 125,
          130, 140, 150, 165, 175, 190, 200, 215, 225, 240, 250),
    "9": (24, 28, 30, 37, 42, 47, 55, 62, 68, 72, 80, 85, 90, 100, 105, 110, 120, 125, 130, 140,
          145, 150, 165, 180, 190, 210, 220, 230, 250, 260, 280),
    "0": (28, 32, 35, 42, 47, 55, 62, 68, 75, 80, 90, 95, 100, 110, 115, 125, 130, 140, 145, 150,
          160, 170, 180, 200, 210, 225, 240, 260, 280, 290, 310),
    "2": (32, 35, 40, 47, 52, 62, 72, 80, 85, 90, 100, 110, 120, 125, 130, 140, 150, 160, 170, 180,
          190, 200, 215, 230, 250, 270, 290, 310, 320, 340, 360),
    "3": (37, 42, 47, 52, 62, 72, 80, 90, 100, 110, 120, 130, 140, 150, 160, 170, 180, 190, 200,
          215, 225, 240, 260, 280, 300, 320, 340, 360, 380, 400, 420),
    "4": (None, None, 62, 72, 80, 90, 100, 110, 120, 130, 140, 150, 160, 180, 190, 200, 210, 225),
}  # fmt: skip


class Envelope(NamedTuple):
    """A bearing's boundary dimensions in mm, and its type's proportions."""

    bore: int
    outside_diameter: int
    design: _Design


def parse_designation(designation: str) -> Envelope | None:
    """Parse a designation such as "SKF 6205-2RS". One outside the common series gives None."""
    text = _MANUFACTURER.sub(" ", designation.upper())
    matches = [
        (match, design)
        for design in _DESIGNS
        if (match := re.search(rf"(?<![A-Z\d]){design.series_pattern}{_BORE_CODE}", text))
    ]
    if not matches:
        return None
    match, design = min(matches, key=lambda item: item[0].start())
    diameters = dict(zip(_BORE_CODES, _OUTSIDE_DIAMETERS[match["series"][-1]], strict=False))
    code = int(match["code"])
    if (outside_diameter := diameters.get(code)) is None:
        return None
    return Envelope(_BORES[_BORE_CODES.index(code)], outside_diameter, design)


@lru_cache
def compute_order_ranges(envelope: Envelope, rotating_ring: RotatingRing) -> dict[str, Range]:
    """Return the lowest and highest order of each fault, over the geometries that fit."""
    design = envelope.design
    section = envelope.outside_diameter - envelope.bore
    mean_diameter = (envelope.outside_diameter + envelope.bore) / 2
    smallest = design.element_ratio[0] * section / (_PITCH_RATIO[1] * mean_diameter)
    largest = design.element_ratio[1] * section / (_PITCH_RATIO[0] * mean_diameter)
    min_arc, max_arc = (math.pi * fill for fill in design.fill_ratio)
    orders = [
        Bearing(
            n_elements=count,
            element_diameter=diameter,
            pitch_diameter=1,
            contact_angle=angle,
            rotating_ring=rotating_ring,
        ).fault_frequencies(60)
        for count in range(math.ceil(min_arc / largest), math.floor(max_arc / smallest) + 1)
        for diameter, angle in itertools.product(
            (max(smallest, min_arc / count), min(largest, max_arc / count)), design.contact_angle
        )
    ]
    return {
        fault: (min(item[fault] for item in orders), max(item[fault] for item in orders))
        for fault in BEARING_FAULTS
    }
