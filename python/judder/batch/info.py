"""Summaries of recording files and model files."""

from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from judder.diagnostics import Diagnostic, ResultWithRemarks
from judder.errors import prefix_errors
from judder.io.channels import Channel, collect_diagnostics
from judder.io.outputs import detect_output_kind
from judder.io.recordings import Reader, ReadOptions
from judder.io.speeds import extract_speed
from judder.io.time.sample_rates import is_rate_compatible, resolve_sample_rate
from judder.model_registry import MODEL_REGISTRY
from judder.recording import Role
from judder.results import Result
from judder.rotation.tachometer import is_pulse_train
from judder.signal.quality import check_signal_quality
from judder.signal.windowing import standardize
from judder.validation import FilePath, FloatArray


@dataclass(frozen=True)
class ChannelInfo(Result):
    """One channel of a `RecordingInfo`. ``fs`` and ``seconds`` are None if unknown."""

    index: int
    channel: str
    role: Role
    unit: str | None
    fs: float | None
    samples: int
    seconds: float | None
    rms: float | None
    usable: bool
    quality: str


@dataclass(frozen=True)
class RecordingInfo(ResultWithRemarks):
    """A summary of a recording file.

    Attributes
    ----------
    file : str
        The path of the file.
    channels : list
        For each channel: its ``index``, name (``channel``), ``role``, ``unit``, sample rate in Hz
        (``fs``), length in ``samples`` and ``seconds``, ``rms``, whether it can be read
        (``usable``), and the result of the signal quality check (``quality``).
    start : datetime or None
        The time of the first sample, if the file stores it.
    rpm : (low, high) or None
        The minimum and maximum shaft speed in rpm, if the file stores the speed.
    diagnostics : tuple of Diagnostic
        Warnings from reading the file.
    remarks : tuple of str
        The messages of ``diagnostics``.
    """

    file: str
    channels: list[ChannelInfo]
    start: datetime | None
    rpm: tuple[float, float] | None
    diagnostics: tuple[Diagnostic, ...]


@dataclass(frozen=True)
class ModelInfo(ResultWithRemarks):
    """A summary of a model file.

    Attributes
    ----------
    file : str
        The path of the file.
    kind : str
        The class name of the estimator.
    format : int
        The version of the file format.
    judder : str
        The version of judder that wrote the file.
    fs : float
        The sample rate of the training data in Hz.
    window : int
        The length of the training windows in samples.
    unit : str or None
        The unit of the training data, if known.
    parameters : dict
        The constructor parameters of the estimator.
    labels : list or None
        The class labels of a classifier.
    rpm : (low, high) or None
        The speed range of a monitor's baseline in rpm, if it was fitted with speeds.
    snapshots : int or None
        The number of snapshots in a monitor's history, if it has one.
    diagnostics : tuple of Diagnostic
        Warnings from fitting a monitor's baseline.
    remarks : tuple of str
        The messages of ``diagnostics``.
    """

    file: str
    kind: str
    format: int
    judder: str
    fs: float
    window: int
    unit: str | None
    parameters: dict[str, Any]
    labels: list[Any] | None = None
    rpm: tuple[float, float] | None = None
    snapshots: int | None = None
    diagnostics: tuple[Diagnostic, ...] = ()


def describe_file(path: FilePath, **options: Unpack[ReadOptions]) -> RecordingInfo | ModelInfo:
    """Summarize a recording's channels and their quality, or a model's kind and parameters.

    Parameters
    ----------
    path : path
        A recording file or a model file.
    **options
        The options of `read`, for a recording. ``fs`` is optional even if the file has no
        sample rate.

    Returns
    -------
    RecordingInfo or ModelInfo
        The summary for that kind of file.

    See Also
    --------
    read : Read the samples of a recording.

    Examples
    --------
    >>> describe_file("pump.judder").labels
    ['normal', 'outer']
    """
    path = Path(path)
    if path.is_file() and (detect_output_kind(path) == "model" or path.suffix == ".judder"):
        return _describe_model(path)
    reader = Reader(**options)
    with prefix_errors(path):
        return _describe_recording(path, reader)


def _describe_recording(path: Path, reader: Reader) -> RecordingInfo:
    channels = reader.read_channels(path)
    valid_channels = [channel for channel in channels if not channel.error]
    if not valid_channels and (error := channels[0].error):
        raise error.to_error()
    if reader.fs and not any(is_rate_compatible(channel, reader.fs) for channel in valid_channels):
        # This raises the error that `read` would.
        resolve_sample_rate(valid_channels[0], reader.fs)
    roles = reader.infer_roles(channels)
    reference = max(valid_channels, key=lambda channel: len(channel.values))
    rpm: float | FloatArray | None = reference.rpm
    speed_diagnostics: list[Diagnostic] = []
    if fs := reference.fs or reader.fs:
        rpm, speed_diagnostics = extract_speed(
            channels,
            roles,
            reference,
            fs=fs,
            pulses_per_turn=reader.pulses_per_turn,
            tachometer=reader.tachometer,
        )
    return RecordingInfo(
        file=str(path),
        channels=[
            _describe_channel(index, channel, roles[index], channel.fs or reader.fs)
            for index, channel in enumerate(channels)
        ],
        start=reference.start,
        rpm=None if rpm is None else (float(np.min(rpm)), float(np.max(rpm))),
        diagnostics=(*collect_diagnostics(channels), *speed_diagnostics),
    )


def _describe_channel(index: int, channel: Channel, role: Role, fs: float | None) -> ChannelInfo:
    values = np.asarray(channel.values, float)
    quality = "not judged"
    if channel.error:
        quality = channel.error.message
    elif role == "vibration":
        diagnostic = check_signal_quality(values[None])[0].diagnostic
        if diagnostic is None:
            quality = "good"
        elif is_pulse_train(values):
            role = "tachometer"
        else:
            quality = diagnostic.message
    return ChannelInfo(
        index=index,
        channel=channel.name,
        role=role,
        unit=channel.unit,
        fs=fs,
        samples=len(values),
        seconds=len(values) / fs if fs else None,
        rms=float(standardize(values)[1]) if np.all(np.abs(values) < 1e150) else None,
        usable=channel.error is None,
        quality=quality,
    )


def _describe_model(path: Path) -> ModelInfo:
    # Imported here so that describing a recording does not load the estimators.
    from judder.classification.classifier import Classifier
    from judder.io.models import read_model

    stored, format_version, judder_version = read_model(path)
    model = stored.model if isinstance(stored.model, Classifier) else stored.model.channel_baselines
    info = ModelInfo(
        file=str(path),
        kind=MODEL_REGISTRY[stored.kind].class_name,
        format=format_version,
        judder=judder_version,
        fs=model.fs,
        window=model.window_length,
        unit=model.unit,
        parameters=stored.parameters,
    )
    if isinstance(model, Classifier):
        return replace(info, labels=model.labels.tolist())
    speeds = model.baselines[0].speeds
    return replace(
        info,
        rpm=(float(speeds.rpm[0]), float(speeds.rpm[-1])) if speeds else None,
        snapshots=None if stored.history is None else len(stored.history),
        diagnostics=tuple(model.diagnostics),
    )
