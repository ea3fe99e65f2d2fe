"""Evaluation zones for velocity and displacement RMS, after ISO 20816-3 and ISO 10816-7."""

import re
from bisect import bisect_left
from functools import lru_cache

from judder.errors import InputError

type Limits = tuple[float, float, float]

# Velocity RMS in mm/s at the boundaries A/B, B/C and C/D.
STANDARDS: dict[str, Limits] = {
    "20816-3 group 1 rigid": (2.3, 4.5, 7.1),
    "20816-3 group 1 flexible": (3.5, 7.1, 11.0),
    "20816-3 group 2 rigid": (1.4, 2.8, 4.5),
    "20816-3 group 2 flexible": (2.3, 4.5, 7.1),
    "10816-7 category 1 up to 200 kW": (2.5, 4.0, 6.6),
    "10816-7 category 1 above 200 kW": (3.5, 5.0, 7.6),
    "10816-7 category 2 up to 200 kW": (3.2, 5.1, 8.5),
    "10816-7 category 2 above 200 kW": (4.2, 6.1, 9.5),
}
# Displacement RMS in µm at the same boundaries.
DISPLACEMENT_LIMITS: dict[str, Limits] = {
    "20816-3 group 1 rigid": (29, 57, 90),
    "20816-3 group 1 flexible": (45, 90, 140),
    "20816-3 group 2 rigid": (22, 45, 71),
    "20816-3 group 2 flexible": (37, 71, 113),
}
# The scope of ISO 20816-3. Outside it, 1X is at or beyond the edge of the measured band.
MIN_STANDARD_RPM = 120.0
MAX_STANDARD_RPM = 30_000.0
ZONE_DESCRIPTIONS = {
    "A": "typical of a new machine",
    "B": "acceptable for long-term operation",
    "C": "unsatisfactory for long-term operation",
    "D": "damage likely",
}
_SPELLINGS = {
    r"\biso": "",
    r"\bii\b": "2",
    r"\bi\b": "1",
    "10816-3": "20816-3",
    r"over|>": "above",
    r"<=?|≤": "upto",
    r"pumps?|\W": "",
}


@lru_cache
def find_standard(standard: str) -> str:
    """Return the key in `STANDARDS` for any spelling of a machine class."""
    for name in STANDARDS:
        if _normalize_standard(name) == _normalize_standard(standard):
            return name
    raise InputError(
        f"{standard!r} is not a known class; set `limits`, or use one of "
        + ", ".join(map(repr, STANDARDS)),
        code="invalid_configuration",
        actual=standard,
        expected=tuple(STANDARDS),
    )


def get_zone(level: float, limits: Limits) -> str:
    """Return the zone letter. A value on a boundary is in the lower zone."""
    return "ABCD"[bisect_left(limits, level)]


def _normalize_standard(name: str) -> str:
    name = name.casefold()
    for pattern, replacement in _SPELLINGS.items():
        name = re.sub(pattern, replacement, name)
    return name
