"""Detection of baseline windows that do not represent a healthy, running machine."""

import numpy as np

from judder.classification.discriminant import find_clusters
from judder.errors import InputError
from judder.monitoring.speeds import SPEED_TOLERANCE
from judder.monitoring.window_features import WindowFeatures
from judder.validation import BoolArray, FloatArray, IntArray

# A machine below this fraction of its running RMS, or of its running speed, is stopped.
STOPPED_FRACTION = 0.1
# An isolated segment with a higher RMS counts as a load from this fraction of the windows.
MIN_LOAD_FRACTION = 0.3
# In natural logs: the increases that distinguish a segment from the other windows.
MIN_LEVEL_INCREASE = 0.12
MIN_KURTOSIS_INCREASE = 0.15
# A single window is an outlier if it exceeds both this log increase and this robust z-score.
MIN_OUTLIER_INCREASE = 0.25
MIN_OUTLIER_Z_SCORE = 7.0
MIN_QUANTIZATION_LEVELS = 24


def find_stopped_windows(features: WindowFeatures, rpm: FloatArray | None) -> BoolArray:
    """Return a mask of the windows of a stopped machine, from ``rpm`` or else from the RMS."""
    if rpm is not None:
        if not rpm.any():
            return rpm == 0
        return rpm < STOPPED_FRACTION * np.quantile(rpm[rpm > 0], 0.9)
    log_rms = features.log_rms
    running_log_rms = np.sort(log_rms)[-max(3, len(log_rms) // 50)]
    is_low = log_rms < running_log_rms + np.log(STOPPED_FRACTION)
    if not is_low.any():
        return is_low
    is_stopped = is_low & (log_rms < np.median(log_rms) + np.log(STOPPED_FRACTION))
    # Only a wide gap separates stopped from running; a variable-speed machine has none.
    sorted_log_rms = np.sort(log_rms[~is_stopped])
    gaps = np.diff(sorted_log_rms)[:-2]
    if gaps.max(initial=0) < 0.6 * -np.log(STOPPED_FRACTION) or not is_low[~is_stopped].any():
        return is_stopped
    is_low = log_rms <= sorted_log_rms[gaps.argmax()]
    if _is_sensor_noise(features.select(is_low)):
        return is_low
    raise InputError(
        f"{is_low.sum()} of the {len(is_low)} baseline windows are below {STOPPED_FRACTION:.0%} "
        "of the others' RMS, so either the machine is mostly stopped or the others are faulty; "
        "choose a baseline in which it is running and healthy, or pass `rpm`",
        code="invalid_baseline",
        low_rms_count=int(is_low.sum()),
        window_count=len(is_low),
    )


def find_outlier_windows(features: WindowFeatures, rpm: FloatArray | None) -> BoolArray:
    """Return a mask of the windows that look faulty, and would contaminate the baseline.

    These are single outliers, or one contiguous segment with a higher RMS or kurtosis than the
    machine otherwise has at that speed. A state that recurs counts as a load.
    """
    clusters = find_clusters(features.absolute_spectra, np.zeros(features.window_count, int))
    indicators = np.column_stack([features.log_rms, features.log_kurtosis])
    is_outlier = np.zeros(len(clusters), bool)
    for cluster in range(clusters.max() + 1):
        mask = clusters == cluster
        # Across different speeds, any indicator may differ legitimately.
        if rpm is None or np.ptp(rpm[mask]) < SPEED_TOLERANCE * rpm[mask].max():
            increases = indicators[mask] - np.median(indicators[mask], axis=0)
            robust_deviations = 1.5 * np.median(np.abs(increases), axis=0)
            limits = np.maximum(MIN_OUTLIER_INCREASE, MIN_OUTLIER_Z_SCORE * robust_deviations)
            is_outlier[mask] = (increases > limits).any(axis=1)
    for segment in _find_isolated_segments(clusters):
        reference = ~segment
        if rpm is not None:
            reference &= np.abs(rpm / np.median(rpm[segment]) - 1) < SPEED_TOLERANCE
        if reference.sum() >= segment.sum() and _is_faulty_segment(features, segment, reference):
            is_outlier |= segment
    return is_outlier


def _is_sensor_noise(features: WindowFeatures) -> bool:
    """Return whether a typical window has a flat spectrum, or only a few quantization levels."""
    windows = features.standardized[:: 1 + features.window_count // 9]
    level_count = np.median([len(np.unique(window)) for window in windows])
    # The highest bins show only the roll-off of the anti-aliasing filter.
    spectrum = features.spectra.mean(axis=0)[:50]
    is_flat = np.abs(spectrum - np.median(spectrum)).max() < 0.8
    return bool(level_count < MIN_QUANTIZATION_LEVELS or is_flat)


def _find_isolated_segments(clusters: IntArray) -> list[BoolArray]:
    """Return masks of the contiguous segments whose clusters rarely occur elsewhere."""
    indices = np.arange(len(clusters))
    segments = []
    for cluster in range(clusters.max() + 1):
        first, last = indices[clusters == cluster][[0, -1]]
        for segment in (indices >= first) & (indices <= last), indices >= first:
            if not segment.all() and np.isin(clusters[segment], clusters[~segment]).mean() < 0.2:
                segments.append(segment)
    return segments


def _is_faulty_segment(features: WindowFeatures, segment: BoolArray, reference: BoolArray) -> bool:
    def compute_increase(values: FloatArray) -> FloatArray:
        return np.median(values[segment], axis=0) - np.quantile(values[reference], 0.9, axis=0)

    # If the reference itself covers many operating states, the segment is only one more of them.
    reference_range = np.ptp(np.quantile(features.log_rms[reference], [0.1, 0.9]))
    is_reference_steady = reference_range < 2 * MIN_LEVEL_INCREASE
    has_higher_level = (
        compute_increase(features.log_rms) > MIN_LEVEL_INCREASE
        or compute_increase(features.band_levels).max() > 3 * MIN_LEVEL_INCREASE
    )
    is_rare = segment.sum() < MIN_LOAD_FRACTION * (segment.sum() + reference.sum())
    is_impulsive = compute_increase(features.log_kurtosis) > MIN_KURTOSIS_INCREASE
    return bool(is_reference_steady and has_higher_level and (is_rare or is_impulsive))
