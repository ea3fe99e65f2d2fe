"""Interpolation of a healthy machine's levels between the shaft speeds of its baseline."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from judder.classification.discriminant import compute_cluster_means
from judder.monitoring.window_features import (
    DB_PER_NEPER,
    N_BANDS,
    WindowFeatures,
    compute_band_levels,
)
from judder.validation import BoolArray, FloatArray, IntArray

# Speeds with a smaller relative difference count as equal.
SPEED_TOLERANCE = 0.03
# The baseline's levels remain valid up to this fraction outside its speed range.
MAX_EXTRAPOLATION = 0.1
# Unbalance grows with the square of the speed, and few sources grow faster than its cube.
MAX_SPEED_EXPONENT = 3.0
# Floors on the interpolation error: 6 dB for each level, and 1.9 dB RMS for the spectral shape.
MIN_TOLERANCES = np.append(np.full(2 + N_BANDS, 6.0), 1.9) / DB_PER_NEPER
MAX_VALIDATION_WINDOWS = 40


@dataclass(frozen=True, eq=False)
class SpeedTrend:
    """The mean features at each knot, which is one distinct speed of the baseline.

    ``overall`` holds the log RMS and log kurtosis, ``spectra`` the absolute log spectra, and
    ``regimes`` a mask of the regimes that occurred. ``tolerances`` has the threshold for each
    column of `compute_log_changes`.
    """

    rpm: FloatArray
    overall: FloatArray
    spectra: FloatArray
    regimes: BoolArray
    tolerances: FloatArray

    @classmethod
    def fit(cls, healthy: WindowFeatures, rpm: FloatArray, clusters: IntArray) -> Self:
        knots = _assign_knots(np.log(rpm))

        def average_by_knot(values: FloatArray) -> FloatArray:
            return compute_cluster_means(values, np.zeros_like(knots), knots)[0]

        regime_mask = np.zeros((knots.max() + 1, clusters.max() + 1), bool)
        regime_mask[knots, clusters] = True
        trend = cls(
            rpm=np.exp(average_by_knot(np.log(rpm)[:, None])[:, 0]),
            overall=average_by_knot(np.column_stack([healthy.log_rms, healthy.log_kurtosis])),
            spectra=average_by_knot(healthy.absolute_spectra),
            regimes=regime_mask,
            tolerances=MIN_TOLERANCES,
        )

        def compute_errors(knot: int, model: SpeedTrend) -> FloatArray:
            indices = np.flatnonzero(knots == knot)
            indices = indices[:: 1 + len(indices) // MAX_VALIDATION_WINDOWS]
            return np.abs(model.compute_log_changes(healthy.select(indices), rpm[indices]))

        knot_count = len(trend.rpm)
        training_errors = np.vstack([compute_errors(knot, trend) for knot in range(knot_count)])
        # Leaving a knot out is conservative: the gap is twice as wide as any that is interpolated.
        leave_one_out_errors = [
            np.median(compute_errors(knot, trend._drop_knot(knot)), axis=0)
            for knot in range(1, knot_count - 1)
        ]
        training_bounds = 2.2 * np.quantile(training_errors, 0.9, axis=0)
        bounds = [MIN_TOLERANCES, training_bounds, *leave_one_out_errors]
        return replace(trend, tolerances=np.max(bounds, axis=0))

    def get_regime_mask(self, rpm: FloatArray) -> BoolArray:
        """Return the regimes that occurred at each ``rpm``: none, if it is not at a knot."""
        return (np.abs(rpm[:, None] / self.rpm - 1) <= SPEED_TOLERANCE) @ self.regimes

    def compute_extrapolation(self, rpm: float) -> float:
        """Return the fraction by which ``rpm`` lies outside the baseline's range, or 0."""
        return max(0.0, rpm / self.rpm[-1] - 1, 1 - rpm / self.rpm[0])

    def compute_log_changes(self, features: WindowFeatures, rpm: FloatArray) -> FloatArray:
        """Return each window's log excess over the trend: RMS, kurtosis, bands, spectral shape."""
        overall = np.column_stack([features.log_rms, features.log_kurtosis])
        spectra = features.absolute_spectra
        return np.array(list(map(self._compare_window, overall, spectra, rpm, strict=True)))

    def _compare_window(self, overall: FloatArray, spectrum: FloatArray, rpm: float) -> FloatArray:
        position = float(np.interp(np.log(rpm), np.log(self.rpm), np.arange(len(self.rpm))))
        knots = [int(position), int(np.ceil(position))]
        fraction = position % 1
        weights = np.array([1 - fraction, fraction])
        slower, faster = self.spectra[knots]
        gain = np.median(faster - slower)
        neighbors = np.array([slower + fraction * gain, faster - (1 - fraction) * gain])
        expected = weights @ neighbors

        # Resonances have fixed frequencies, but tones scale with the speed. A tone may therefore
        # vanish from its bin in either neighbor, and appear where both neighbors' orders agree.
        tones = (neighbors - _filter_moving_window(neighbors, 7, np.median)).clip(0)
        moving_tones = weights @ (tones - tones.min(axis=0))
        bins = np.arange(len(spectrum))
        order_aligned = [
            np.interp(bins * knot_rpm / rpm, bins, neighbor)
            for knot_rpm, neighbor in zip(self.rpm[knots], neighbors, strict=True)
        ]
        upper_bound = np.maximum(expected, np.min(order_aligned, axis=0))

        shape = spectrum - np.median(spectrum - expected)
        excess = shape - shape.clip(expected - moving_tones, upper_bound)
        excess = _filter_moving_window(excess, 3, np.mean) / 2
        shape_error = np.sqrt(max(0.0, np.mean(excess**2) - 0.1 * np.mean(moving_tones**2)))
        allowed_growth = MAX_SPEED_EXPONENT * max(0.0, np.log(rpm / self.rpm[-1]))
        return np.hstack(
            [
                overall - weights @ self.overall[knots] - [allowed_growth, 0],
                compute_band_levels(spectrum) - compute_band_levels(upper_bound) - allowed_growth,
                shape_error if self.compute_extrapolation(rpm) <= MAX_EXTRAPOLATION else 0,
            ]
        )

    def _drop_knot(self, knot: int) -> Self:
        mask = np.arange(len(self.rpm)) != knot
        return replace(
            self, rpm=self.rpm[mask], overall=self.overall[mask], spectra=self.spectra[mask]
        )


def _assign_knots(log_rpm: FloatArray) -> IntArray:
    """Group nearly equal speeds, and return each one's group index, in ascending order of speed."""
    lower_edges = [log_rpm.min()]
    while len(remaining := log_rpm[log_rpm > lower_edges[-1] + SPEED_TOLERANCE]):
        lower_edges.append(remaining.min())
    return np.searchsorted(lower_edges, log_rpm, "right") - 1


def _filter_moving_window(
    values: FloatArray, width: int, statistic: Callable[..., FloatArray]
) -> FloatArray:
    length = values.shape[-1]
    edge_padded = values[..., np.arange(-(width // 2), length + width // 2).clip(0, length - 1)]
    return statistic(sliding_window_view(edge_padded, width, axis=-1), axis=-1)
