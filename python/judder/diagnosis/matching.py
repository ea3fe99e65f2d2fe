"""Matching further recordings of the same sensors to the assessed one: a baseline, or snapshots."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from judder.diagnosis.channels import select_valid_channels
from judder.diagnosis.findings import AssessmentContext
from judder.errors import InputError, prefix_errors
from judder.machine.configuration import Machine
from judder.recording import Recording
from judder.signal.units import convert_value
from judder.validation import SAMPLE_RATE_TOLERANCE

# Vibration levels are comparable only within this relative difference in speed.
MAX_SPEED_DIFFERENCE = 0.1

type ContextFactory = Callable[
    [Recording, Machine, Mapping[str, list[int]], Any], AssessmentContext
]


def create_matching_context(
    context: AssessmentContext,
    original: Recording,
    other: Recording,
    rpm: Any,
    name: str,
    create_context: ContextFactory,
) -> AssessmentContext | str:
    """Return the context of ``other`` with the channels and units of ``context``.

    ``original`` is the recording of ``context`` before channel selection. Other channels, units or
    sample rates raise an error that starts with ``name``. A recording that matches but cannot be
    compared, for an invalid channel or another speed, gives the reason.
    """
    with prefix_errors(name, InputError):
        _validate_sample_rate(original, other)
        selection = select_valid_channels(_match_channel_names(original, other), context.machine)
        valid = selection.recording
        expected = context.recording.channels
        if missing := [key for key in expected if valid is None or key not in valid.channels]:
            return f"its channel {missing[0]} is not valid"
        assert valid is not None
        if valid.channels != expected:
            valid = valid.select(*map(valid.channels.index, expected))
        matched = create_context(
            _match_units(context.recording, valid), context.machine, context.bearing_channels, rpm
        )
    speeds = context.speed, matched.speed
    if context.speed.is_usable and not matched.speed.is_found:
        return f"its speed could not be matched to {context.speed.rpm:.0f} rpm"
    if all(speed.is_found for speed in speeds):
        expected_rpm, actual_rpm = (speed.rpm for speed in speeds)
        if abs(actual_rpm - expected_rpm) > MAX_SPEED_DIFFERENCE * expected_rpm:
            return f"its speed is {actual_rpm:.0f} rpm, not {expected_rpm:.0f} rpm"
    return matched


def _validate_sample_rate(expected: Recording, actual: Recording) -> None:
    if abs(actual.fs / expected.fs - 1) > SAMPLE_RATE_TOLERANCE:
        raise InputError(
            f"it is sampled at {actual.fs:g} Hz, but the assessed recording at {expected.fs:g} Hz; "
            "record both with the same settings",
            code="sample_rate_mismatch",
            expected=expected.fs,
            actual=actual.fs,
        )


def _match_channel_names(expected: Recording, actual: Recording) -> Recording:
    """Match by name, or else by position if no vibration channel has the same name."""
    expected_names = expected.vibration().channels
    actual_names = actual.vibration().channels
    if set(expected_names) <= set(actual_names):
        return actual
    # Data loggers put a run's number in its channel names.
    if len(actual_names) == len(expected_names) and set(actual_names).isdisjoint(expected_names):
        names = iter(expected_names)
        channels = [
            next(names) if role == "vibration" else name
            for name, role in zip(actual.channels, actual.roles, strict=True)
        ]
        return replace(actual, channels=channels)
    raise InputError(
        f"it has the channels {actual_names}, but the assessed recording has {expected_names}; "
        "record both with the same sensors",
        code="channel_mismatch",
        expected=expected_names,
        actual=actual_names,
    )


def _match_units(expected: Recording, actual: Recording) -> Recording:
    if actual.units == expected.units:
        return actual
    factors = [
        np.nan if (source is None) != (target is None) else convert_value(1.0, source, target)
        for source, target in zip(actual.units, expected.units, strict=True)
    ]
    if np.isnan(factors).any():
        raise InputError(
            f"its units {actual.units} cannot be converted to the assessed recording's "
            f"{expected.units}; give both a unit of the same quantity, or set `recordings.unit`",
            code="unit_mismatch",
            expected=expected.units,
            actual=actual.units,
        )
    return replace(actual, data=actual.data * np.c_[factors], units=expected.units)
