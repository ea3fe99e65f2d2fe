"""The time at which a series that follows one growth curve will cross a threshold.

Each candidate curve is constant until an onset. It then grows exponentially, or by increments
that are constant or accelerate. The curves are weighted by their Bayesian evidence, so
uncertainty about the curve widens the interval.
"""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from judder.prognostics.trend import LogSeries
from judder.validation import FloatArray

N_ONSETS = 24
# The prior of each additive curve, by its curvature: the log of the factor by which the growth
# rate has increased since the onset.
CURVATURE_PRIORS = {1e-6: 0.2} | dict.fromkeys((0.5, 1, 1.5, 2, 3, 4, 6, 9), 0.03)
EXPONENTIAL_PRIOR = 0.56
# If the residuals' lag-1 autocorrelation exceeds this many standard errors, no curve fits.
MAX_AUTOCORRELATION_Z_SCORE = 3.0
_NORMAL_QUANTILES = np.array([NormalDist().inv_cdf(level) for level in np.arange(0.5, 41) / 41])


class CurveFits(NamedTuple):
    """One row per onset. ``priors`` includes the Occam factor."""

    log_values: FloatArray
    priors: FloatArray
    crossing_times: FloatArray


def compute_crossing_quantiles(series: LogSeries, log_threshold: float) -> FloatArray | None:
    """Return the 5 %, 50 % and 95 % quantiles of the crossing time, or None if no curve fits."""
    point_count = len(series.times)
    lengths = np.append(
        np.geomspace(4, point_count, N_ONSETS), np.linspace(4, point_count, N_ONSETS)
    )
    onsets = np.unique(series.times[-lengths.round().astype(int)])
    onset_ages = -onsets[onsets < 0][:, None]
    # Half of the prior goes to growth that began before the first point.
    onset_priors = np.append(0.5, np.full(len(onset_ages) - 1, 0.5 / len(onset_ages)))
    fits = [
        _fit_curves(series, onset_ages, log_threshold, curvature, prior * onset_priors)
        for curvature, prior in [(None, EXPONENTIAL_PRIOR), *CURVATURE_PRIORS.items()]
    ]
    curves, priors, crossing_times = map(np.concatenate, zip(*fits, strict=True))
    residuals = (series.log_values - curves) * np.sqrt(series.weights)
    squared_errors = np.vecdot(residuals, residuals) + point_count * 1e-6
    log_posteriors = np.log(priors + 1e-300) - (point_count - 2) / 2 * np.log(squared_errors)

    best = log_posteriors.argmax()
    autocorrelation = residuals[best, 1:] @ residuals[best, :-1] / squared_errors[best]
    is_autocorrelated = autocorrelation * np.sqrt(point_count) > MAX_AUTOCORRELATION_Z_SCORE
    if is_autocorrelated and squared_errors[best] > point_count * 0.01**2:
        return None

    order = np.argsort(crossing_times, axis=None)
    weights = np.exp(log_posteriors - log_posteriors[best]).repeat(len(_NORMAL_QUANTILES))
    cumulative = weights[order].cumsum()
    indices = order[np.searchsorted(cumulative / cumulative[-1], [0.05, 0.5, 0.95])]
    quantiles = crossing_times.ravel()[indices]
    return quantiles if quantiles[0] > 0 and np.isfinite(quantiles[2]) else None


def _fit_curves(
    series: LogSeries,
    onset_ages: FloatArray,
    log_threshold: float,
    curvature: float | None,
    priors: FloatArray,
) -> CurveFits:
    """Regress on the time since each onset: the log values, or with ``curvature`` the values."""
    elapsed = (1 + series.times / onset_ages).clip(0)
    log_ratios = series.log_values - log_threshold
    if curvature is None:
        regressors = elapsed
        responses = log_ratios
        weights = series.weights
        threshold = 0.0
    else:
        padded = np.pad(log_ratios, 2, "edge")
        smoothed = np.convolve(padded, np.ones(5) / 5, "valid").clip(-100, 100)
        regressors = np.expm1(curvature * elapsed) / np.expm1(curvature)
        # Linearized about the smoothed series, so that this approximates a fit to the logs.
        responses = np.exp(smoothed) * (1 + log_ratios - smoothed)
        weights = series.weights * np.exp(-2 * smoothed)
        threshold = 1.0

    total_weight = weights.sum()
    mean_regressors = (regressors @ weights / total_weight)[:, None]
    mean_response = responses @ weights / total_weight
    centered = regressors - mean_regressors
    sums_of_squares = (centered**2 @ weights)[:, None] + 1e-300
    slopes = (centered @ (weights * responses))[:, None] / sums_of_squares
    predictions = mean_response + slopes * centered
    variances = ((responses - predictions) ** 2 @ weights)[:, None] / (len(responses) - 2)
    with np.errstate(all="ignore"):
        distances = (threshold - mean_response) / slopes
        errors = np.sqrt(variances * (1 / total_weight + distances**2 / sums_of_squares)) / slopes
        crossings = mean_regressors + distances * np.exp(_NORMAL_QUANTILES * errors / distances)
        if curvature is not None:
            crossings = np.log1p(crossings * np.expm1(curvature)) / curvature
            predictions = np.log(predictions.clip(1e-300))
    is_crossing = (slopes > 0) & ~np.isnan(crossings)
    occam_factors = np.sqrt(total_weight / sums_of_squares[:, 0]).clip(max=100)
    return CurveFits(
        log_values=predictions + log_threshold,
        priors=priors * occam_factors / occam_factors.min(),
        crossing_times=np.where(is_crossing, (crossings - 1) * onset_ages, np.inf),
    )
