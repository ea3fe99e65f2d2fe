"""Conversion of a sample interval to a sample rate, and its reconciliation with ``fs``."""

import math
from dataclasses import replace

from judder.diagnostics import Diagnostic
from judder.errors import ReadError
from judder.io.channels import Channel
from judder.validation import SAMPLE_RATE_TOLERANCE

# An ADC divides a crystal frequency by powers of two and five.
_STANDARD_RATES = sorted(2**twos * 5**fives for twos in range(18) for fives in range(7))


def is_rate_compatible(channel: Channel, fs: float) -> bool:
    """Return whether the channel's sample rate is unknown, or equals ``fs`` within tolerance."""
    tolerance = max(SAMPLE_RATE_TOLERANCE, channel.fs_tolerance)
    return channel.fs is None or abs(fs / channel.fs - 1) <= tolerance


def resolve_sample_rate(channel: Channel, fs: float | None) -> float:
    """Return ``fs``, which must be compatible with the channel, or else the channel's rate."""
    if fs is None:
        if channel.fs is None or channel.fs_required_reason:
            reason = channel.fs_required_reason or "the file does not store its sample rate"
            raise ReadError(
                f"{reason}; pass the sample rate in Hz as `fs`",
                code="missing_sample_rate",
                parameter="fs",
            )
        return channel.fs
    if not is_rate_compatible(channel, fs):
        message = f"the file is sampled at {channel.fs:g} Hz, but `fs` is {fs:g} Hz"
        if detail := channel.fs_required_reason or channel.fs_source:
            message += f"; {detail}"
        raise ReadError(
            message, code="sample_rate_mismatch", parameter="fs", expected=channel.fs, actual=fs
        )
    return fs


def round_sample_rate(sample_rate: float, tolerance: float, max_digits: int = 17) -> float | None:
    """Round to the fewest significant digits within a relative tolerance: 11999.98 to 12000."""
    for digit_count in range(1, max_digits + 1):
        rounded = float(f"{sample_rate:.{digit_count}g}")
        if abs(rounded - sample_rate) <= (tolerance + 1e-12) * sample_rate:
            return rounded
    return None


def find_standard_rate(sample_rate: float, tolerance: float) -> float | None:
    nearest = min(_STANDARD_RATES, key=lambda standard: abs(standard - sample_rate))
    return float(nearest) if abs(nearest - sample_rate) <= tolerance * sample_rate else None


def apply_sample_interval(channel: Channel, interval: float, resolution: float = 0.0) -> Channel:
    """Set the sample rate from an ``interval`` that is rounded to ``resolution``, in seconds."""
    if not 1e-15 < interval < math.inf:
        return channel
    raw_rate = 1 / interval
    tolerance = min(resolution / 2 / interval, 0.05)
    if tolerance <= SAMPLE_RATE_TOLERANCE:
        return replace(channel, fs=round_sample_rate(raw_rate, tolerance))
    fs = round_sample_rate(raw_rate, 0, max_digits=4)
    if not fs:
        fs = (
            round_sample_rate(raw_rate, tolerance, max_digits=2)
            or find_standard_rate(raw_rate, tolerance)
            or raw_rate
        )
        message = (
            f"the sample interval of {interval:g} s has few digits, so the sample rate of "
            f"{fs:g} Hz is uncertain by {100 * tolerance:.1g} %; pass `fs` if it is known"
        )
        channel = channel.with_diagnostics(Diagnostic("imprecise_sample_rate", message))
    fs_tolerance = tolerance / (1 - tolerance) + abs(fs / raw_rate - 1)
    return replace(channel, fs=fs, fs_tolerance=fs_tolerance)
