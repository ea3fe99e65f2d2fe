"""Extraction of the shaft speed from a file's rpm channel, tachometer channel or metadata."""

import numpy as np

from judder.diagnostics import Diagnostic
from judder.errors import InputError
from judder.io.channels import Channel
from judder.recording import ChannelKey, Role, find_channel, infer_role
from judder.rotation.tachometer import (
    MIN_PULSE_COUNT,
    is_increasing,
    is_pulse_train,
    tachometer_speed,
)
from judder.validation import FloatArray

SPEED_ROLES = ("rpm", "tachometer")
# Relative difference up to which a speed channel spans the same time as the signal.
DURATION_TOLERANCE = 0.05
SECONDS_PER_TIME_UNIT = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9}


def infer_roles(channels: list[Channel], tachometer: ChannelKey | None) -> list[Role]:
    roles = [infer_role(channel.name, channel.unit, channel.values) for channel in channels]
    if tachometer is not None:
        index = find_channel([channel.name for channel in channels], tachometer)
        roles[index] = infer_role("tachometer", None, channels[index].values)
    pulse_mask = [
        role == "vibration" and len(channels) > 1 and is_pulse_train(channel.values)
        for channel, role in zip(channels, roles, strict=True)
    ]
    # If no vibration channel would remain, the pulses may be a saturated sensor.
    if sum(pulse_mask) == roles.count("vibration"):
        return roles
    return [
        "tachometer" if has_pulses else role
        for has_pulses, role in zip(pulse_mask, roles, strict=True)
    ]


def drop_unsampled_speeds(
    indices: list[int], channels: list[Channel], roles: list[Role]
) -> list[int]:
    """Exclude the speed channels that are not as long as a vibration, such as pulse times."""
    lengths = {len(channels[index].values) for index in indices if roles[index] == "vibration"}
    return [
        index
        for index in indices
        if roles[index] not in SPEED_ROLES or not lengths or len(channels[index].values) in lengths
    ]


def extract_speed(
    channels: list[Channel],
    roles: list[Role],
    signal: Channel,
    *,
    fs: float,
    pulses_per_turn: float,
    tachometer: ChannelKey | None,
) -> tuple[float | FloatArray | None, list[Diagnostic]]:
    """Return the speed in rpm during ``signal``, which is sampled at ``fs``, and diagnostics.

    An invalid speed channel raises an error only if ``tachometer`` selects it. If that channel has
    no pulses at all, the machine may be stopped or the sensor dead: the speed is then zero, with
    the diagnostic ``no_tachometer_pulses``.
    """
    if tachometer is None:
        indices = [index for index, role in enumerate(roles) if role in SPEED_ROLES]
    else:
        indices = [find_channel([channel.name for channel in channels], tachometer)]
    # An rpm channel is preferred, because it does not depend on `pulses_per_turn`.
    indices = [index for index in indices if roles[index] == "rpm"] or indices
    if len(indices) > 1:
        names = " and ".join(repr(channels[index].name) for index in indices)
        message = f"{names} are all speed channels; select one with `tachometer`"
        return None, [Diagnostic("ambiguous_speed_channel", message)]
    if not indices:
        return signal.rpm, []
    source = channels[indices[0]]
    length = len(signal.values)
    resembles_rpm = roles[indices[0]] == "rpm"
    times = _extract_pulse_times(source, resembles_rpm, length / fs, fs)
    is_rpm = resembles_rpm and times is None
    try:
        if times is not None:
            rpm = tachometer_speed(times, fs, pulses_per_turn=pulses_per_turn, n_samples=length)
        elif is_rpm and len(_strip_padding(source.values)) == 1:
            rpm = np.full(length, float(source.values[0]))
        else:
            rpm = _compute_speed_profile(source, is_rpm, signal, fs, pulses_per_turn)
    except InputError as error:
        if tachometer is not None and _has_no_pulses(error):
            message = (
                f"channel {source.name!r} has no regular pulses: the machine is stopped, or the "
                "tachometer is dead"
            )
            diagnostic = Diagnostic("no_tachometer_pulses", message, channel=source.name)
            return signal.rpm or np.zeros(length), [diagnostic]
        if tachometer is not None:
            message = f"channel {source.name!r}: {error}"
            raise InputError(message, code=error.code, **error.values) from None
        message = f"channel {source.name!r} gives no speed: {error}"
        return signal.rpm, [Diagnostic("invalid_speed_channel", message, channel=source.name)]
    if is_rpm or tachometer is not None:
        return rpm, []
    message = (
        f"the speed is from channel {source.name!r}, at {pulses_per_turn:g} pulse(s) per revolution"
    )
    return rpm, [Diagnostic("tachometer_detected", message, channel=source.name)]


def _has_no_pulses(error: InputError) -> bool:
    return error.values.get("start") == 0 and error.values["stop"] == error.values["duration"]


def _strip_padding(values: FloatArray) -> FloatArray:
    """Remove the zeros, blanks or repeats that fill a table's column below its last value."""
    is_new = np.isfinite(values) & (values != 0)
    is_new[1:] &= values[1:] != values[:-1]
    return values[: len(values) - is_new[::-1].argmax()] if is_new.any() else values[:0]


def _extract_pulse_times(
    source: Channel, resembles_rpm: bool, duration: float, fs: float
) -> FloatArray | None:
    """Return the pulse times in seconds, if ``source`` lists them instead of being sampled."""
    if not is_increasing(source.values[:MIN_PULSE_COUNT]):
        return None
    values = _strip_padding(source.values)
    # A run-up's rpm increases too, but has a value for the whole duration.
    is_sampled = len(values) / (source.fs or fs) > (1 - DURATION_TOLERANCE) * duration
    has_rpm_label = "rpm" in f"{source.name} {source.unit}".casefold()
    if is_sampled or has_rpm_label or len(values) < MIN_PULSE_COUNT or not is_increasing(values):
        return None
    # Without a unit, the times are in seconds or are sample indices, whichever fits the signal.
    stated_scale = SECONDS_PER_TIME_UNIT.get(source.unit or "")
    for scale in [stated_scale] if stated_scale else [1.0, 1 / fs]:
        times = values * scale
        # Values that could be something else must last until the end of the signal.
        is_ambiguous = not stated_scale and (resembles_rpm or scale != 1)
        min_end = 1 - 2 * DURATION_TOLERANCE if is_ambiguous else 0
        if min_end * duration < times[-1] <= (1 + DURATION_TOLERANCE) * duration:
            return times
    return None


def _compute_speed_profile(
    source: Channel, is_rpm: bool, signal: Channel, fs: float, pulses_per_turn: float
) -> FloatArray:
    """Return the speed from ``source`` at each sample of ``signal``."""
    if source.error:
        raise source.error.to_error()
    length = len(signal.values)
    source_fs = source.fs if source.fs and source.fs != signal.fs else fs
    duration = length / fs
    source_duration = len(source.values) / source_fs
    if abs(source_duration - duration) > DURATION_TOLERANCE * duration + 1 / source_fs:
        raise InputError(
            f"its duration is {source_duration:g} s, but that of {signal.name!r} is {duration:g} s",
            code="invalid_speed",
            actual=source_duration,
            expected=duration,
        )
    if not is_rpm and is_increasing(source.values):
        raise InputError("it is a ramp, not pulses", code="invalid_speed")
    if is_rpm:
        rpm = source.values.clip(0)
    else:
        rpm = tachometer_speed(source.values, source_fs, pulses_per_turn=pulses_per_turn)
    is_finite = np.isfinite(rpm)
    if len(rpm) == length and is_finite.all():
        return rpm
    return np.interp(np.arange(length) / fs, np.flatnonzero(is_finite) / source_fs, rpm[is_finite])
