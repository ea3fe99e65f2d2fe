"""Downsampling to a model's sample rate, with quality checked on the original samples."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from judder import _core
from judder.diagnostics import Diagnostic
from judder.errors import InputError
from judder.recording import Recording
from judder.signal.quality import Quality, check_signal_quality, combine_channel_qualities
from judder.signal.spectra import round_down_to_power_of_two
from judder.signal.windowing import split_into_frames, windows
from judder.validation import SAMPLE_RATE_TOLERANCE, FloatArray, as_signal, validate_positive

MAX_SINGLE_FFT_LENGTH = 1 << 19


class Segmentation(NamedTuple):
    windows: FloatArray
    qualities: list[Quality]
    diagnostics: list[Diagnostic]


def segment_signal(
    signal: FloatArray,
    fs: float,
    target_fs: float,
    length: int,
    *,
    min_length: int | None = None,
    disjoint: bool = False,
) -> Segmentation:
    """Return windows of ``length`` samples at ``target_fs``, and their quality before resampling.

    The windows cover the whole signal, with overlap if necessary, unless ``disjoint`` is set. A
    signal of ``min_length`` to ``length`` samples gives one short window.
    """
    ratio = compute_decimation_ratio(fs, target_fs)
    signal = as_signal(
        signal, min_length=int(np.ceil((min_length or length) * ratio)), finite=False
    )
    resampled = _downsample_finite(signal, round(len(signal) / ratio))
    length = min(length, len(resampled))
    original_length = length * len(signal) // len(resampled)
    if disjoint:
        frames = windows(resampled, length)
        original_frames = windows(signal, original_length)[: len(frames)]
    else:
        frames = split_into_frames(resampled, length)
        original_frames = (
            frames if ratio == 1 else split_into_frames(signal, original_length, len(frames))
        )
    diagnostics = []
    if ratio > 1:
        diagnostics.append(Diagnostic("resampled", f"resampled from {fs:g} Hz to {target_fs:g} Hz"))
    return Segmentation(
        np.ascontiguousarray(frames), check_signal_quality(original_frames), diagnostics
    )


def segment_recording(
    recording: Recording,
    target_fs: float,
    length: int,
    *,
    min_length: int | None = None,
    disjoint: bool = False,
) -> Segmentation:
    """Apply `segment_signal` to each channel. Windows have shape (n_windows, n_channels, N)."""
    segmentations = [
        segment_signal(
            signal, recording.fs, target_fs, length, min_length=min_length, disjoint=disjoint
        )
        for signal in recording.data
    ]
    if len(segmentations) == 1:
        frames = segmentations[0].windows[:, None]
    else:
        frames = np.stack([segmentation.windows for segmentation in segmentations], axis=1)
    qualities = combine_channel_qualities(
        [segmentation.qualities for segmentation in segmentations], recording.channels
    )
    return Segmentation(frames, qualities, segmentations[0].diagnostics)


def segment_speeds(
    recording: Recording, count: int, length: int, fs: float, *, disjoint: bool = False
) -> FloatArray | None:
    """Return one row per window of `segment_recording`, with one speed or one per sample."""
    rpm = recording.rpm
    if rpm is None:
        return None
    if isinstance(rpm, float):
        return np.full((count, 1), rpm)
    resampled_length = round(len(rpm) / compute_decimation_ratio(recording.fs, fs))
    if resampled_length != len(rpm):
        rpm = rpm[np.arange(resampled_length) * len(rpm) // resampled_length]
    return windows(rpm, length) if disjoint else split_into_frames(rpm, length, count)


def compute_decimation_ratio(fs: float, model_fs: float) -> float:
    """Return ``fs / model_fs``, or exactly 1 if the sample rates match within the tolerance."""
    ratio = validate_positive(fs, "fs") / model_fs
    if ratio < 1 - SAMPLE_RATE_TOLERANCE:
        raise InputError(
            f"the recording is sampled at {fs:g} Hz, below the model's {model_fs:g} Hz; "
            "record at the model's sample rate, or train at the lower one",
            code="low_sample_rate",
            parameter="fs",
            actual=fs,
            minimum=model_fs,
        )
    return ratio if ratio > 1 + SAMPLE_RATE_TOLERANCE else 1.0


def downsample(signals: FloatArray, length: int) -> FloatArray:
    """Resample to ``length`` samples by FFT, keeping everything below the new Nyquist limit."""
    return np.fft.irfft(np.fft.rfft(signals, norm="forward"), length, norm="forward")


def _downsample_finite(signal: FloatArray, length: int) -> FloatArray:
    """Downsample after replacing non-finite samples, which the FFT would spread."""
    if length == len(signal):
        return signal
    if not _core.all_finite(signal):
        is_finite = np.abs(signal) < 1e150
        signal = np.where(is_finite, signal, np.median(signal[is_finite]) if is_finite.any() else 0)
    if len(signal) <= MAX_SINGLE_FFT_LENGTH:
        return downsample(signal, length)
    # Process overlapping blocks whose input and output lengths have the ratio of the rates.
    ratio = Fraction(length, len(signal)).limit_denominator(max(10_000, len(signal) // length))
    block_periods = round_down_to_power_of_two(
        max(32, MAX_SINGLE_FFT_LENGTH / 4 / ratio.denominator)
    )
    margin = block_periods // 16
    hop = block_periods - block_periods // 8
    output = np.empty(length)
    for first in range(0, -(-length // ratio.numerator), hop):
        indices = (first - margin) * ratio.denominator + np.arange(
            block_periods * ratio.denominator
        )
        block = downsample(signal.take(indices, mode="wrap"), block_periods * ratio.numerator)
        target = output[first * ratio.numerator :][: hop * ratio.numerator]
        target[:] = block[margin * ratio.numerator :][: len(target)]
    return output
