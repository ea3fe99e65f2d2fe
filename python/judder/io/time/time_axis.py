"""Derivation of a signal's sample rate and start time from a time column."""

import re
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import numpy as np

from judder.diagnostics import Diagnostic
from judder.errors import ReadError
from judder.io.channels import Channel, DeferredError, LocationFormatter, TimestampColumn
from judder.io.time.axes import MIN_PLAUSIBLE_SAMPLE_RATE, parse_time_unit
from judder.io.time.sample_rates import find_standard_rate, is_rate_compatible, round_sample_rate
from judder.io.time.spacing import Spacing, measure_spacing
from judder.validation import SAMPLE_RATE_TOLERANCE

# Relative deviation of a logger's actual sample rate from its nominal one.
NOMINAL_RATE_TOLERANCE = 0.02
# The years 2001 to 2039, in seconds.
_UNIX_TIME_RANGE = (1e9, 2.2e9)


@dataclass(frozen=True, eq=False)
class TimeAxis:
    """A time ``column``, with the sample rate, start, error and diagnostics derived from it."""

    column: Channel
    # Relative uncertainty of the sample rate.
    uncertainty: float = 0.0
    # The first time in seconds, relative to any start time in the file's metadata.
    offset: float = 0.0


def read_time_axis(column: Channel, format_location: LocationFormatter) -> TimeAxis:
    times = column.values
    diagnostics = []
    if column.error and len(times) > 3 and np.isnan(times[0]) and np.isfinite(times[1:]).all():
        message = f"{column.error.message}; the sample rate is from the other rows"
        diagnostics.append(Diagnostic("first_time_invalid", message))
        times = np.concatenate([[2 * times[1] - times[2]], times[1:]])
    column = replace(column, fs=None, fs_tolerance=0.0, error=None, diagnostics=tuple(diagnostics))
    try:
        spacing = measure_spacing(times, format_location)
    except ReadError as error:
        return TimeAxis(column.with_error(DeferredError.from_error(error)))
    name_suffix = re.split(r"[ _/.]", column.name)[-1]
    unit_seconds = parse_time_unit(column.unit) or parse_time_unit(name_suffix)
    if not isinstance(column, TimestampColumn):
        unix_unit = infer_unix_unit(times[0], spacing.step)
        start = None
        if unix_unit and unit_seconds in (None, unix_unit):
            start = datetime.fromtimestamp(times[0] * unix_unit, UTC)
            unit_seconds = unix_unit
        column = replace(column, start=start)
    if unit_seconds is None:
        if column.unit or 1 / spacing.step < MIN_PLAUSIBLE_SAMPLE_RATE:
            reason = f"the time column has a step of {spacing.step:g}, but no known time unit"
            return TimeAxis(replace(column, fs_required_reason=reason))
        unit_seconds = 1.0
    column = _set_sample_rate(column, 1 / spacing.step / unit_seconds, spacing, format_location)
    return TimeAxis(column, spacing.uncertainty, offset=times[0] * unit_seconds)


def infer_unix_unit(first_time: float, step: float) -> float | None:
    """Return the unit in seconds if the magnitude and the step are those of Unix times."""
    low, high = _UNIX_TIME_RANGE
    for unit in 1.0, 1e-3, 1e-6, 1e-9:
        if low < first_time * unit < high and step * unit <= 0.11:
            return unit
    return None


def apply_time_axis(signal: Channel, axis: TimeAxis, *, prefer_axis: bool = False) -> Channel:
    """Give ``signal`` the sample rate and start of ``axis``.

    An existing ``signal.fs`` is from the header, and must agree with the axis unless
    ``prefer_axis`` is set.
    """
    times = axis.column
    header_start = signal.start if abs(axis.offset) < 1 else None
    signal = replace(
        signal,
        error=signal.error or times.error,
        start=times.start or header_start,
        diagnostics=(*signal.diagnostics, *times.diagnostics),
    )
    if times.fs is None:
        return signal if signal.fs else replace(signal, fs_required_reason=times.fs_required_reason)
    if signal.fs is None:
        return _copy_sample_rate(signal, times)
    deviation = abs(signal.fs / times.fs - 1)
    tolerance = max(SAMPLE_RATE_TOLERANCE, times.fs_tolerance)
    if deviation <= min(2 * axis.uncertainty + 1e-6, tolerance):
        return replace(signal, fs_tolerance=times.fs_tolerance)
    if deviation <= SAMPLE_RATE_TOLERANCE:
        return _copy_sample_rate(signal, replace(times, fs_required_reason=None))
    if is_rate_compatible(signal, times.fs):
        return _copy_sample_rate(signal, times)
    conflict = f"the header states {signal.fs:g} Hz, but the time column gives {times.fs:g} Hz"
    is_near_nominal = deviation <= NOMINAL_RATE_TOLERANCE
    if prefer_axis or (is_near_nominal and not times.fs_required_reason):
        if is_near_nominal:
            tolerance = max(times.fs_tolerance, deviation + SAMPLE_RATE_TOLERANCE)
            times = replace(times, fs_tolerance=tolerance)
        diagnostic = Diagnostic("header_rate_ignored", f"{conflict}, which was used")
        return _copy_sample_rate(signal.with_diagnostics(diagnostic), times)
    remedy = times.fs_required_reason or (
        f"set `time_column` to {times.name or 0!r} to use the column, "
        "or to 'none' to use the header"
    )
    values = {"expected": signal.fs, "actual": times.fs}
    return signal.with_error(DeferredError("sample_rate_mismatch", f"{conflict}; {remedy}", values))


def _copy_sample_rate(signal: Channel, times: Channel) -> Channel:
    return replace(
        signal,
        fs=times.fs,
        fs_tolerance=times.fs_tolerance,
        fs_required_reason=times.fs_required_reason,
        fs_source=times.fs_source,
    )


def _set_sample_rate(
    column: Channel, measured_rate: float, spacing: Spacing, format_location: LocationFormatter
) -> Channel:
    fs = round_sample_rate(measured_rate, min(spacing.uncertainty, SAMPLE_RATE_TOLERANCE))
    column = replace(column, fs=fs, fs_tolerance=min(spacing.uncertainty, NOMINAL_RATE_TOLERANCE))
    if spacing.drift is not None:
        message = (
            f"the sample clock drifts by up to {100 * spacing.drift:.2g} % of its mean rate of "
            f"{fs:g} Hz; the samples are treated as uniformly spaced"
        )
        column = replace(column, fs_tolerance=NOMINAL_RATE_TOLERANCE)
        return column.with_diagnostics(Diagnostic("clock_drift", message))
    if spacing.ambiguous_row is not None:
        message = (
            f"the time step doubles at {format_location(spacing.ambiguous_row)}, and periodically "
            f"after it: either the times are rounded and the sample rate is {fs:g} Hz, "
            "or samples were dropped"
        )
        if not find_standard_rate(measured_rate, max(spacing.uncertainty, 1e-4)):
            return replace(column, fs_required_reason=message)
        column = replace(column, fs_source=message)
        return column.with_diagnostics(Diagnostic("possible_dropped_samples", message))
    return column
