"""Detection of a significant rising trend at the end of a series."""

from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from judder.validation import FloatArray

MIN_TREND_POINTS = 8
# This many of the latest points are kept. Older points are averaged into at most as many bins.
RECENT_POINT_COUNT = 200
# A trend's slope must exceed this many standard errors, and its total log increase this much.
MIN_T_STATISTIC = 4.5
MIN_LOG_INCREASE = 0.1
# A point that is this many standard deviations from the moving median is replaced by it.
SPIKE_Z_SCORE = 4.0
# Idle values are separated from running ones by a gap of this ratio, and their median is at most
# this fraction of the lowest running values. One rise from a low level is more probably a fault.
MIN_IDLE_GAP_RATIO = 2.0
MAX_IDLE_FRACTION = 0.25
MAX_IDLE_FRACTION_BEFORE_SINGLE_RISE = 0.02
# Fewer high values than this are spikes.
MIN_RUNNING_FRACTION = 0.15


class LogSeries(NamedTuple):
    """Log values at ``times`` from -1 to 0. ``noise`` is the standard deviation at weight 1."""

    times: FloatArray
    log_values: FloatArray
    weights: FloatArray
    noise: float

    @classmethod
    def from_samples(cls, times: FloatArray, log_values: FloatArray) -> Self:
        """Estimate the noise, remove spikes, and average old points into bins."""
        # Reflection lets a spike in the last value be removed like any other.
        medians = np.median(sliding_window_view(np.pad(log_values, 2, "reflect"), 5), axis=1)
        second_differences = np.abs(np.diff(log_values, 2))
        relative_noise = _estimate_relative_noise(medians, second_differences)
        noise = max(float(np.median(second_differences / relative_noise[1:-1])) / 1.65, 1e-4)
        steps = np.abs(np.gradient(medians))
        steps[-2:] = 2 * abs(log_values[-2] - log_values[-4])
        is_spike = np.abs(log_values - medians) > SPIKE_Z_SCORE * noise * relative_noise + steps
        log_values = np.where(is_spike, medians, log_values)

        old_count = max(len(log_values) - RECENT_POINT_COUNT, 0)
        old_starts = np.linspace(0, old_count, min(old_count, RECENT_POINT_COUNT), endpoint=False)
        bin_starts = np.append(old_starts, np.arange(old_count, len(log_values))).astype(int)
        point_weights = relative_noise**-2
        weights = np.add.reduceat(point_weights, bin_starts)
        return cls(
            times=np.add.reduceat(point_weights * times, bin_starts) / weights,
            log_values=np.add.reduceat(point_weights * log_values, bin_starts) / weights,
            weights=weights,
            noise=noise,
        )


class LinearTrend(NamedTuple):
    """A line fitted to the last ``duration`` of a `LogSeries`. ``intercept`` is at time 0."""

    intercept: float
    slope: float
    slope_error: float
    duration: float


def find_idle_values(values: FloatArray) -> NDArray[np.bool_]:
    """Return a mask of the values near zero that a stopped machine gives."""
    magnitudes = np.abs(values)
    ordered = np.sort(magnitudes)
    min_running_count = max(MIN_TREND_POINTS, MIN_RUNNING_FRACTION * len(values))
    idle_counts = 1 + np.flatnonzero(ordered[1:] > MIN_IDLE_GAP_RATIO * ordered[:-1])
    for idle_count in idle_counts[len(values) - idle_counts >= min_running_count][::-1]:
        is_idle = magnitudes < ordered[idle_count]
        is_single_rise = is_idle[0] and np.count_nonzero(np.diff(is_idle)) <= 2
        fraction = MAX_IDLE_FRACTION_BEFORE_SINGLE_RISE if is_single_rise else MAX_IDLE_FRACTION
        low_running_level = ordered[idle_count + (len(values) - idle_count) // 10]
        if ordered[idle_count // 2] <= fraction * low_running_level:
            return is_idle
    return np.zeros(len(values), bool)


def is_falling(series: LogSeries) -> bool:
    trend = _fit_line(series, len(series.times))
    return trend.slope < -MIN_T_STATISTIC * trend.slope_error


def find_rising_trend(series: LogSeries) -> LinearTrend | None:
    """Return the most significant rising line that continues to the last point, if any."""
    lengths = np.geomspace(MIN_TREND_POINTS, len(series.times), 16)
    candidates = []
    for length in np.unique(lengths.round().astype(int)):
        trend = _fit_line(series, length)
        is_significant = trend.slope > MIN_T_STATISTIC * trend.slope_error
        if is_significant and trend.slope * trend.duration > MIN_LOG_INCREASE:
            # A step, or a rise that has ended, also gives a positive slope.
            last_third = _fit_line(series, max(length // 3, 4))
            if last_third.slope + 2 * last_third.slope_error > trend.slope / 2:
                candidates.append(trend)
    return max(candidates, key=lambda trend: trend.slope / trend.slope_error, default=None)


def _estimate_relative_noise(log_levels: FloatArray, second_differences: FloatArray) -> FloatArray:
    """Return each point's noise relative to the last point's.

    In the log domain, additive noise shrinks as the level grows.
    """
    centered = log_levels[1:-1] - log_levels.mean()
    log_noise = np.log(second_differences + 0.1 * second_differences.mean() + 1e-12)
    sum_of_squares = centered @ centered + 1e-12
    exponent = centered @ (log_noise - log_noise.mean()) / sum_of_squares
    if exponent < -2 * log_noise.std() / np.sqrt(sum_of_squares):
        return np.exp(max(exponent, -1) * (log_levels - log_levels[-1]).clip(-4, 1))
    return np.ones_like(log_levels)


def _fit_line(series: LogSeries, length: int) -> LinearTrend:
    """Fit the last ``length`` points by weighted least squares."""
    times = series.times[-length:]
    log_values = series.log_values[-length:]
    weights = series.weights[-length:]
    mean_time, mean_value = np.average([times, log_values], axis=1, weights=weights)
    centered_times = times - mean_time
    sum_of_squares = weights @ centered_times**2 + 1e-300
    slope = weights @ (centered_times * (log_values - mean_value)) / sum_of_squares
    residuals = (log_values - mean_value - slope * centered_times) * np.sqrt(weights)
    residual_energy = residuals @ residuals
    variance = max(residual_energy / (length - 2), series.noise**2)
    # Autocorrelated residuals reduce the effective number of points.
    autocorrelation = np.clip(residuals[1:] @ residuals[:-1] / (residual_energy + 1e-300), 0, 0.7)
    slope_error = np.sqrt(variance / sum_of_squares * (1 + autocorrelation) / (1 - autocorrelation))
    return LinearTrend(
        intercept=float(mean_value - slope * mean_time),
        slope=float(slope),
        slope_error=float(slope_error),
        duration=float(-times[0]),
    )
