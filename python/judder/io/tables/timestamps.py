"""Parsing of columns of textual timestamps."""

import re
from typing import Any

import numpy as np
import pandas as pd

from judder.io.channels import TimestampColumn
from judder.io.time.dates import TIME_OF_DAY, parse_datetime
from judder.validation import FloatArray

# A 12-hour clock wraps around after this many seconds.
CLOCK_PERIOD = 43_200
_ISO_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d([.,]\d+)? ?(Z|[+-]\d\d:?\d\d)?")


def parse_timestamps(name: str, cells: Any, date: str = "") -> TimestampColumn:
    """Parse a column, with NaN for invalid cells. ``date`` completes a bare time of day.

    Steps between non-ISO timestamps use only the time of day, so the date format is irrelevant.
    """
    cells = pd.Series(cells, dtype=str).fillna("").str.strip()
    first_cell = cells.iloc[0]
    if _ISO_TIMESTAMP.fullmatch(first_cell):
        text = cells.str.replace(",", ".")
        times = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)
        seconds = (times - times.iloc[0]).dt.total_seconds().to_numpy(float, na_value=np.nan)
    else:
        seconds = _parse_times_of_day(cells)
    start = parse_datetime(first_cell)
    has_hours = first_cell.count(":") > 1
    if start is None and has_hours:
        start = parse_datetime(f"{date} {first_cell}")
    return TimestampColumn(name, seconds, "s", start=start)


def _parse_times_of_day(cells: Any) -> FloatArray:
    """Return the seconds since the first valid cell."""
    groups = cells.str.extract(TIME_OF_DAY)
    hours, minutes, seconds, subseconds = (
        pd.to_numeric(groups[index].str.replace(",", "."), errors="coerce").to_numpy(float)
        for index in range(4)
    )
    # A fourth field counts milliseconds or a smaller unit, and may lack its leading zeros.
    digit_count = min(max(3, groups[3].fillna("").str.len().max()), 12)
    times: FloatArray = 3600 * np.nan_to_num(hours) + 60 * minutes + seconds
    times += np.nan_to_num(subseconds) / 10.0**digit_count
    is_finite = np.isfinite(times)
    times[is_finite] = np.unwrap(times[is_finite] - times[is_finite][:1], period=CLOCK_PERIOD)
    return times
