"""Detection of lost, late and repeated packets from the timestamps of a stream."""

import zlib
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from judder.validation import FloatArray

type Continuity = Literal["contiguous", "gap", "stale"]

HISTORY_LENGTH = 32
# The number of intervals from which the jitter can be estimated.
MIN_INTERVAL_COUNT = 8
# In seconds. It covers timestamps that are rounded to a millisecond.
MIN_TOLERANCE = 0.002
# After more stale packets in a row, or one that is older in seconds, the clock was set back.
MAX_STALE_COUNT = 8
MAX_LATENESS = 60.0
# The fraction of a timestamp's offset that corrects `next_time`, which so follows clock drift.
TRACKING_GAIN = 0.25


@dataclass(eq=False)
class PacketClock:
    """Predicts the timestamp of the next packet. Times are in seconds.

    ``interval_errors`` has the recent differences between a packet's timestamp and the end of the
    packet that arrived before it. ``discarded_count`` counts the samples per channel that were
    discarded since the last result.
    """

    next_time: float
    last_time: float
    last_duration: float = 0.0
    interval_errors: list[float] = field(default_factory=list)
    digests: list[int] = field(default_factory=list)
    stale_count: int = 0
    discarded_count: int = 0

    def register_packet(self, time: float, samples: FloatArray, fs: float) -> Continuity:
        """Advance the clock, and return how the packet relates to the accepted ones."""
        digest = zlib.crc32(samples.tobytes(), zlib.crc32(np.float64(time).tobytes()))
        # A timestamp that stands still is coarser than the packets, unless the samples repeat too.
        is_coarse = time == self.last_time and not self.stale_count
        duration = samples.shape[1] / fs
        if digest in self.digests:
            return "stale"
        self.digests = [*self.digests, digest][-HISTORY_LENGTH:]
        offset = 0.0 if is_coarse else time - self.next_time
        tolerance = self._compute_tolerance(min(duration, self.last_duration))
        if not is_coarse:
            error = time - self.last_time - self.last_duration
            self.interval_errors = [*self.interval_errors, error][-HISTORY_LENGTH:]
        self.last_time, self.last_duration = time, duration

        is_late = max(tolerance, duration / 2) < -offset <= MAX_LATENESS + 2 * duration
        if is_late and self.stale_count < MAX_STALE_COUNT:
            self.stale_count += 1
            return "stale"
        self.stale_count = 0
        if abs(offset) > tolerance:
            self.next_time = time + duration
            return "gap"
        self.next_time += duration + TRACKING_GAIN * offset
        return "contiguous"

    def _compute_tolerance(self, duration: float) -> float:
        """Return the largest offset that is jitter: half a packet, or less for a precise clock."""
        errors = sorted(self.interval_errors)
        if len(errors) < MIN_INTERVAL_COUNT:
            return duration / 2
        # Losses only lengthen intervals, so the short intervals measure the jitter alone.
        jitter = -errors[len(errors) // 4]
        if jitter > 0.35 * duration:
            return 5 * jitter
        median_error = sorted(map(abs, errors))[len(errors) // 2]
        return min(duration / 2, max(MIN_TOLERANCE, 8 * median_error))
