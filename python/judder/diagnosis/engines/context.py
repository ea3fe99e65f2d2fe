"""The context of an engine's assessment, whose speed comes from its cycles."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from judder.diagnosis.engines.cycles import CycleLocation, compute_rpm, locate_cycles
from judder.diagnosis.findings import AssessmentContext
from judder.diagnosis.spectra import SpectrumCache
from judder.diagnosis.speed import MAX_CONSTANT_VARIATION, Speed
from judder.diagnostics import Diagnostic
from judder.errors import InputError
from judder.machine.configuration import Machine
from judder.machine.engines import Engine
from judder.recording import Recording, find_channel
from judder.rotation.crank_angle import CycleTiming
from judder.rotation.shaft import Shaft
from judder.validation import as_signal, parse_rpm

# A reference with one pulse per revolution gives twice the speed, within this fraction.
DOUBLE_SPEED_TOLERANCE = 0.06


@dataclass(frozen=True, eq=False, kw_only=True)
class EngineContext(AssessmentContext):
    engine: Engine
    location: CycleLocation
    # Why the configured cycle reference was not used.
    reference_problem: Diagnostic | None


def create_engine_context(
    original: Recording,
    recording: Recording,
    machine: Machine,
    bearing_channels: Mapping[str, list[int]],
    rpm: Any,
) -> EngineContext:
    """Locate the cycles. ``original`` is ``recording`` before channel selection."""
    engine, fs, length = machine.engine, recording.fs, recording.data.shape[1]
    assert engine is not None
    reference = _read_reference(original, machine, engine)
    if isinstance(reference, CycleTiming):
        location = CycleLocation(reference, has_reference=True, is_tracked=True)
    else:
        location = locate_cycles(recording.data, fs, engine, parse_rpm(rpm, length))
        # A reader takes an unnamed cycle reference for a tachometer, which halves the speed.
        if np.mean(rpm) < 0.7 * np.min(machine.rpm) and rpm is original.rpm:
            nominal = locate_cycles(recording.data, fs, engine, parse_rpm(machine.rpm, length))
            is_double = abs(2 * nominal.timing.period / location.timing.period - 1) < 0.02
            location = nominal if nominal.is_tracked and is_double else location
    timing = location.timing
    mean_rpm = compute_rpm(timing.period, fs, engine)
    speeds = np.gradient(timing.phases, timing.indices + 1e-9 * timing.phases) * timing.period
    is_steady = speeds.std() < MAX_CONSTANT_VARIATION
    profile = mean_rpm * (
        1.0 if is_steady else np.interp(np.arange(length), timing.indices, speeds)
    )
    spectra = SpectrumCache(recording.data, Shaft(profile, fs, length))
    return EngineContext(
        machine=machine,
        recording=recording,
        speed=Speed(spectra, mean_rpm, MAX_CONSTANT_VARIATION if location.is_tracked else 1.0),
        speed_ratios=machine.compute_speed_ratios(),
        bearing_channels=bearing_channels,
        envelope_ranges={},
        engine=engine,
        location=location,
        reference_problem=reference if isinstance(reference, Diagnostic) else None,
    )


def _read_reference(
    recording: Recording, machine: Machine, engine: Engine
) -> CycleTiming | Diagnostic | None:
    if (key := machine.recordings.cycle_reference) is None:
        return None
    index = find_channel(recording.channels, key)
    name = recording.channels[index]
    try:
        timing = CycleTiming.from_reference(as_signal(recording.data[index]), recording.fs)
    except InputError:
        problem = "has no regular pulses; check its sensor"
    else:
        ratio = compute_rpm(timing.period, recording.fs, engine) / np.max(machine.rpm)
        if engine.strokes == 2 or abs(ratio / 2 - 1) > DOUBLE_SPEED_TOLERANCE:
            return timing
        problem = "gives twice `rpm`; it must have one pulse per cycle, not per revolution"
    return Diagnostic("cycle_reference_invalid", f"channel {name} {problem}", channel=name)
