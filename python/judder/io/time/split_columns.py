"""Times that are split over several columns, such as hour, minute, second and microsecond."""

import re

import numpy as np

from judder.io.channels import Channel, TimestampColumn
from judder.io.time.axes import parse_time_unit
from judder.io.time.dates import parse_datetime
from judder.validation import FloatArray

_SECONDS_PER_DAY = 86_400.0
_ABBREVIATED_UNITS = {"h": 3600.0, "hh": 3600.0, "m": 60.0, "mm": 60.0, "ss": 1.0}
_DATE_NAMES = ["year", "month", "day"]


def merge_time_columns(columns: list[Channel]) -> list[Channel]:
    """Replace the components of a split time, and any date before them, with one time column."""
    for first in range(min(len(columns) - 1, 8)):
        # Without headers, a time is accepted only in the first columns or after a date.
        guesses = _guess_units(columns[first:]) if first in (0, 3) else []
        for units in _parse_units(columns[first:]), *guesses:
            end = first + len(units)
            components = columns[first:end]
            if len(units) < 2 or (times := _combine_components(components, units)) is None:
                continue
            preceding = columns[:first]
            start = components[0].start
            if first >= 3 and (date := _format_date(preceding[-3:])):
                minutes, seconds = divmod(times[0], 60)
                start = parse_datetime(f"{date} {minutes // 60:.0f}:{minutes % 60:.0f}:{seconds:f}")
                preceding = preceding[:-3]
            name = components[0].name or "time"
            merged = (
                TimestampColumn(name, times - times[0], "s", start=start)
                if units[0] > 1
                else Channel(name, times, "s")
            )
            return [*preceding, merged, *columns[end:]]
    return columns


def _parse_units(columns: list[Channel]) -> list[float]:
    """Return the units in seconds of the leading columns that have decreasing time units."""
    units: list[float] = []
    for column in columns:
        word = re.split(r"[ _.]", column.name)[-1].casefold()
        unit = parse_time_unit(column.unit) or parse_time_unit(word) or _ABBREVIATED_UNITS.get(word)
        if not unit or (units and unit >= units[-1]):
            break
        units.append(unit)
    return units


def _guess_units(columns: list[Channel]) -> list[list[float]]:
    """Return candidate units in seconds for unnamed columns that may be a time of day."""
    has_names = any(column.name and not column.name.endswith("]") for column in columns[:4])
    if len(columns) < 4 or has_names:
        return []
    if not (0 <= columns[0].values[0] < 24 and _is_integer(columns[0].values[:50])):
        return []
    max_value = columns[3].values.max()
    if max_value < 1e3:
        subsecond_unit = 1e-3
    elif max_value <= 1e6:
        subsecond_unit = 1e-6
    else:
        subsecond_unit = 1e-9
    sample = columns[3].values[:50]
    if _is_integer(sample) and (subsecond_unit == 1e-3 or np.ptp(sample) >= len(sample)):
        return [[3600, 60, 1, subsecond_unit], [3600, 60, 1]]
    return [[3600, 60, 1]]


def _combine_components(components: list[Channel], units: list[float]) -> FloatArray | None:
    """Return the times in seconds, if each component is within its range and the sum increases."""
    arrays = [component.values for component in components]
    if len(set(map(len, arrays))) > 1 or not all(map(_is_integer, arrays[:-1])):
        return None
    for values, unit, larger_unit in zip(arrays[1:], units[1:], units, strict=False):
        if not 0 <= values.min() <= values.max() <= 1.000001 * larger_unit / unit:
            return None
    times = np.sum([values * unit for values, unit in zip(arrays, units, strict=True)], axis=0)
    if units[0] == 3600:
        times = np.unwrap(times, period=_SECONDS_PER_DAY)
    steps = np.diff(times)
    increase_count = np.count_nonzero(steps > 0)
    decrease_count = np.count_nonzero(steps < 0)
    return times if increase_count >= 3 and decrease_count <= increase_count / 20 else None


def _format_date(columns: list[Channel]) -> str | None:
    """Return the first row of three columns as year-month-day, if they hold a date."""
    by_name = {column.name.casefold(): column.values[0] for column in columns}
    year, month, day = (
        by_name.get(name, column.values[0])
        for name, column in zip(_DATE_NAMES, columns, strict=True)
    )
    is_date = set(by_name) == set(_DATE_NAMES) or (1970 <= year < 2100 and 1 <= month <= 12)
    return f"{year:.0f}-{month:.0f}-{day:.0f}" if is_date else None


def _is_integer(values: FloatArray) -> bool:
    return bool(np.all(values == np.round(values)))
