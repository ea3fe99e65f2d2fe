"""Detection of a sensor whose recordings have stopped arriving."""

import statistics
from datetime import datetime, timedelta
from itertools import pairwise

from judder.surveys.store import Row

# Times without a zone may be hours off, and files often arrive in daily batches.
MIN_STALE_TIMEOUT = timedelta(days=1)
# Assumed until a machine has two recordings.
DEFAULT_INTERVAL = timedelta(days=10)
MAX_MISSED_INTERVALS = 3
RECENT_RECORDING_COUNT = 60


def summarize_arrivals(rows: list[Row]) -> Row:
    """Return the stored state's latest recording time, arrival time, and timeout in days."""
    if not rows:
        return {"time": None, "arrived": None, "patience": None}
    recent_rows = rows[-RECENT_RECORDING_COUNT:]
    return {
        "time": rows[-1]["time"],
        "arrived": max(row["modified"] for row in recent_rows),
        "patience": _compute_stale_timeout(recent_rows) / timedelta(days=1),
    }


def is_stale(state: Row, plant_time: datetime | None, now: datetime) -> bool:
    """Return whether files have stopped arriving, or lag those of the other machines."""
    if not state.get("time"):
        return True
    delay = now - datetime.fromisoformat(state["arrived"])
    if plant_time:
        delay = max(delay, plant_time - datetime.fromisoformat(state["time"]))
    return delay / timedelta(days=1) > state["patience"]


def _compute_stale_timeout(rows: list[Row]) -> timedelta:
    times = sorted({datetime.fromisoformat(row["time"]) for row in rows})
    intervals = sorted(later - earlier for earlier, later in pairwise(times)) or [DEFAULT_INTERVAL]
    # The 90th percentile allows for a machine that is not measured at weekends.
    long_interval = intervals[int(0.9 * (len(intervals) - 1))]
    median_interval = statistics.median_low(intervals)
    return max(MIN_STALE_TIMEOUT, MAX_MISSED_INTERVALS * median_interval, 1.5 * long_interval)
