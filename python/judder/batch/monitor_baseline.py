"""Fitting a baseline to recordings that the user declares healthy."""

import math
from dataclasses import replace

import numpy as np

from judder.batch.monitor_ingestion import Ingestor
from judder.diagnostics import Diagnostic
from judder.errors import USER_ERRORS, InputError, format_error
from judder.io.file_changes import RepeatDetector
from judder.monitoring.channel_baselines import ChannelBaselines
from judder.monitoring.history import Snapshot
from judder.recording import Recording
from judder.signal.resampling import compute_decimation_ratio, segment_recording, segment_speeds
from judder.signal.units import convert_recording
from judder.validation import validate_int

# By default, recordings are split to give this many baseline windows, within these lengths.
TARGET_WINDOW_COUNT = 60
MIN_WINDOW_LENGTH = 1024
MAX_WINDOW_LENGTH = 32_768
# Loggers do not always write the same number of samples, so windows leave a margin.
USABLE_LENGTH_FRACTION = 0.98


def fit_snapshot_baseline(
    ingestor: Ingestor, snapshots: list[Snapshot], window: int | None, false_alarm_rate: float
) -> tuple[ChannelBaselines, list[Snapshot]]:
    """Return the baseline, and ``snapshots`` marked ``in_baseline``, with any error of theirs."""
    recordings: list[Recording] = []
    repeats = RepeatDetector[str]()
    marked = []
    exclusions = []
    for snapshot in snapshots:
        error_message = snapshot.error
        if error_message is None:
            try:
                recording = ingestor.read_recording(snapshot.file)
                recording = convert_to_match(recording, recordings[0] if recordings else recording)
            except USER_ERRORS as error:
                error_message = format_error(error, ingestor.source.get_path(snapshot.file))
        if error_message is not None:
            exclusions.append(f"{snapshot.name}: {error_message}")
        elif repeats.register(snapshot.file, [snapshot.digest]):
            exclusions.append(f"{snapshot.name} repeats an earlier file")
        else:
            recordings.append(recording)
        marked.append(replace(snapshot, in_baseline=True, error=error_message))
    if not recordings:
        path = ingestor.source.get_path(marked[0].file)
        raise InputError(f"{path}: {marked[0].error}", code="invalid_baseline", path=str(path))

    baseline = fit_baseline(recordings, window, false_alarm_rate)
    diagnostics = [
        Diagnostic("baseline_file_excluded", f"Excluded from the baseline: {exclusion}")
        for exclusion in exclusions
    ]
    return replace(baseline, diagnostics=(*baseline.diagnostics, *diagnostics)), marked


def fit_baseline(
    recordings: list[Recording], window: int | None, false_alarm_rate: float
) -> ChannelBaselines:
    """Fit a baseline to ``recordings``, which have passed through `convert_to_match`."""
    fs = recordings[0].fs
    if window is None:
        window = _choose_window_length([recording.data.shape[1] for recording in recordings])
    else:
        window = validate_int(window, "window", 2)
    # If all are too short, segmenting the first raises the error.
    long_enough = [recording for recording in recordings if recording.data.shape[1] >= window]
    recordings = long_enough or recordings[:1]
    segments = [segment_recording(recording, fs, window, disjoint=True) for recording in recordings]
    faults = [quality.fault for segment in segments for quality in segment.qualities]
    valid_mask = np.array([fault is None for fault in faults])
    diagnostics = []
    if first_fault := next(filter(None, faults), None):
        message = f"{np.sum(~valid_mask)} baseline windows were excluded for {first_fault}"
        if not valid_mask.any():
            raise InputError(
                f"the baseline has no valid window: {message}", code="invalid_baseline"
            )
        diagnostics.append(Diagnostic("baseline_windows_excluded", message))
    rpm = None
    if all(recording.rpm is not None for recording in recordings):
        speeds = (
            np.asarray(segment_speeds(recording, len(segment.windows), window, fs, disjoint=True))
            for recording, segment in zip(recordings, segments, strict=True)
        )
        rpm = np.concatenate([window_speeds.mean(axis=1) for window_speeds in speeds])[valid_mask]
    windows = np.vstack([segment.windows for segment in segments])[valid_mask]
    baseline = ChannelBaselines.fit(
        windows, fs, false_alarm_rate, rpm, recordings[0].units[0], recordings[0].channels
    )
    diagnostics += dict.fromkeys(
        diagnostic for recording in recordings for diagnostic in recording.diagnostics
    )
    return replace(baseline, diagnostics=(*baseline.diagnostics, *diagnostics))


def convert_to_match(recording: Recording, reference: Recording) -> Recording:
    """Return ``recording`` with the channels and unit of ``reference``, whose rate it must have."""
    low_fs, high_fs = sorted((recording.fs, reference.fs))
    if compute_decimation_ratio(high_fs, low_fs) > 1:
        raise InputError(
            f"its sample rate of {recording.fs:g} Hz is not the baseline's {reference.fs:g} Hz",
            code="sample_rate_mismatch",
            actual=recording.fs,
            expected=reference.fs,
        )
    return convert_recording(recording.match_channels(reference.channels), reference.units[0])


def _choose_window_length(lengths: list[int]) -> int:
    length = int(np.median(lengths))
    target_count = min(math.ceil(TARGET_WINDOW_COUNT / len(lengths)), length // MIN_WINDOW_LENGTH)
    min_count = math.ceil(length / MAX_WINDOW_LENGTH)
    usable_length = int(USABLE_LENGTH_FRACTION * length) if len(set(lengths)) > 1 else length
    return usable_length // max(target_count, min_count)
