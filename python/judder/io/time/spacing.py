"""Measurement of the step of a time column, and detection of dropped samples."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from judder.errors import ReadError
from judder.io.channels import LocationFormatter
from judder.validation import FloatArray

# In steps: the deviation of a time from a uniform grid, and of one step from the mean step.
MAX_JITTER = 0.25
MAX_STEP_DEVIATION = 0.3
# Relative to the mean sample rate. A larger deviation is a change of sample rate.
MAX_DRIFT = 0.05
# In rows: the period of the pattern of steps that rounding produces.
MAX_ROUNDING_PERIOD = 200
CHUNK_LENGTH = 1 << 15

_IGNORE_COLUMN_REMEDY = "if only that column is wrong, set `time_column` to 'none' and pass `fs`"


@dataclass(frozen=True)
class Spacing:
    """The ``step`` of a column. ``uncertainty`` and the peak ``drift`` are fractions of it."""

    step: float
    uncertainty: float
    drift: float | None = None
    # The first row with a double step that may be either rounding or a dropped sample.
    ambiguous_row: int | None = None


def measure_spacing(
    times: FloatArray, format_location: LocationFormatter, *, is_counter: bool = False
) -> Spacing:
    """Return the spacing of ``times``, or raise `ReadError` if it is not uniform.

    With ``is_counter`` the values are sample numbers, which cannot have been rounded.
    """
    label = "sample counter" if is_counter else "time"

    def create_error(problem: str, row: int, remedy: str = "") -> ReadError:
        location = format_location(row)
        message = f"the {label} {problem} at {location}{remedy}"
        return ReadError(message, code="irregular_times", index=row, location=location)

    if len(times) < 2:
        raise ReadError(f"the {label} column has only one row", code="too_short", minimum=2)
    step = float(times[-1] - times[0]) / (len(times) - 1)
    if 0 < step < np.inf and (jitter := _measure_jitter(times, step)) <= MAX_JITTER * step:
        return Spacing(step, 2 * jitter / (len(times) - 1) / step)
    if not np.isfinite(times).all():
        raise create_error("is missing", int(np.isfinite(times).argmin()))
    steps = np.diff(times)
    if steps.min() < 0:
        raise create_error("goes backwards", int(np.argmax(steps < 0)) + 1)
    if not 0 < step < np.inf:
        raise create_error("is constant, starting", 0, f"; {_IGNORE_COLUMN_REMEDY}")
    resolution = 0.0 if is_counter else _estimate_resolution(times, steps)
    spacing = (
        (None if is_counter else _fit_significant_digits(times))
        or _fit_rounded(times, steps, resolution)
        or _fit_drifting(times, steps, resolution)
    )
    if spacing is None:
        raise _create_step_error(steps, label, format_location)
    return spacing


def _create_step_error(
    steps: FloatArray, label: str, format_location: LocationFormatter
) -> ReadError:
    median_step = float(np.median(steps[steps > 0]))
    deviations = np.abs(steps - median_step)
    is_outlier = deviations > MAX_JITTER * median_step
    index = int(is_outlier.argmax() if is_outlier.any() else deviations.argmax())
    location = format_location(index + 1)
    detail = (
        f"at {location}: the {label} step is {steps[index]:.6g}, but its median is "
        f"{median_step:.6g}; use a uniformly sampled segment"
    )
    if steps[index] > 1.5 * median_step and steps.min() > 0.5 * median_step:
        code = "dropped_samples"
        message = f"there is a gap {detail}"
    else:
        code = "irregular_times"
        message = f"the sampling is not uniform {detail}, or {_IGNORE_COLUMN_REMEDY}"
    return ReadError(
        message,
        code=code,
        index=index + 1,
        location=location,
        actual=float(steps[index]),
        expected=median_step,
    )


def _measure_jitter(times: FloatArray, step: float) -> float:
    """Return the largest deviation from a uniform grid, computed in cache-sized chunks."""
    grid = times[0] + step * np.arange(min(CHUNK_LENGTH, len(times)))
    deviations = []
    for start in range(0, len(times), CHUNK_LENGTH):
        offsets = times[start : start + CHUNK_LENGTH] - grid[: len(times) - start]
        deviations += [offsets.max() - start * step, start * step - offsets.min()]
    return float(np.max(deviations))


def _estimate_resolution(times: FloatArray, steps: FloatArray) -> float:
    """Return the power of ten or two to which ``times`` are rounded, or 0 if none fits."""
    step_range = float(np.ptp(steps))
    float_error = 2 * float(np.spacing(np.abs(times).max()))
    # The last times are the largest, so their rounding is the coarsest.
    last_steps = steps[-20:]
    for estimate in step_range, step_range / 2:
        if not estimate > 0:
            continue
        for base in 10.0, 2.0:
            resolution = float(base ** np.round(np.log(estimate) / np.log(base)))
            # Short steps that are off the grid are inserted rows, not rounding.
            checked = np.append(last_steps, np.sort(steps)[2:3] if base == 10 else [])
            residual = np.abs(checked - resolution * np.round(checked / resolution)).max()
            is_on_grid = residual <= 0.005 * resolution + float_error
            if abs(estimate / resolution - 1) < 0.3 and is_on_grid:
                return resolution
    return 0.0


def _fit_rounded(times: FloatArray, steps: FloatArray, resolution: float) -> Spacing | None:
    """Fit rounded times: two step sizes in a periodic pattern, within ``resolution`` of a line."""
    long_steps = np.flatnonzero(steps > steps.min() + resolution / 2)
    if not resolution or len(long_steps) < 3:
        return None
    centered_rows = np.arange(len(times)) - (len(times) - 1) / 2
    step = float(centered_rows @ (times - times[0]) / (centered_rows @ centered_rows))
    step_error = resolution / len(times)
    if step < resolution / 20:
        # If many rows share a time, only the rows at which it changes determine the step.
        first, last = long_steps[[0, -1]]
        step = float(times[last + 1] - times[first + 1]) / (last - first)
        step_error = step / (last - first)
    elif len(long_steps) < 4 or np.median(np.diff(long_steps)) > MAX_ROUNDING_PERIOD:
        return None
    if np.ptp(times - times[0] - step * centered_rows) > 1.05 * resolution:
        return None
    is_float32 = resolution == np.spacing(np.float32(np.abs(times).max()))
    is_ambiguous = steps.min() > resolution / 2 and step < 1.51 * resolution and not is_float32
    ambiguous_row = int(long_steps[0]) + 1 if is_ambiguous else None
    return Spacing(step, step_error / step, ambiguous_row=ambiguous_row)


def _fit_significant_digits(times: FloatArray) -> Spacing | None:
    """Fit times in a field of fixed width, whose rounding becomes coarser as they increase."""

    def find_resolution(candidates: Iterable[FloatArray]) -> FloatArray | None:
        return next((c for c in candidates if np.allclose(times / c, np.round(times / c), 0)), None)

    decades = np.floor(np.log10(np.maximum(np.abs(times), 1e-12)))
    relative = find_resolution(10 ** (decades - digits) for digits in range(2, 6))
    if relative is None:
        return None
    absolute = find_resolution(np.array(10.0**-digits) for digits in range(8))
    resolutions = np.maximum(relative, 0 if absolute is None else absolute)
    if resolutions[-1] < 5 * resolutions[0]:
        return None
    rows = np.arange(1, len(times))
    margins = 0.55 * (resolutions[1:] + (resolutions[0] if times[0] else 0))
    low = float(((times[1:] - times[0] - margins) / rows).max())
    high = float(((times[1:] - times[0] + margins) / rows).min())
    return Spacing((low + high) / 2, (high - low) / (high + low)) if 0 < low <= high else None


def _fit_drifting(times: FloatArray, steps: FloatArray, resolution: float) -> Spacing | None:
    """Fit a drifting clock, whose times deviate from a line although no step is an outlier."""
    step = float(steps.mean())
    deviations = np.abs(steps - step)
    if resolution and step < 0.95 * resolution:
        max_deviation = resolution
    elif resolution and step > 1.55 * resolution:
        max_deviation = max(1.1 * resolution, MAX_STEP_DEVIATION * step)
    else:
        # Integer multiples of the smallest step indicate dropped samples.
        multiples = steps / max(float(steps.min()), step / 100)
        if multiples.max() > 1.5 and np.abs(multiples - multiples.round()).max() < 0.1:
            return None
        robust_limit = 9 * np.median(deviations)
        max_deviation = float(np.clip(robust_limit, MAX_STEP_DEVIATION * step, 0.5 * step))
    if deviations.max() > max_deviation:
        return None
    stride = min(max(len(steps) // 16, 32), len(steps))
    drift = float(np.abs(np.diff(times[::stride]) / (stride * step) - 1).max())
    if drift > MAX_DRIFT + min(2 * deviations.max() / (stride * step), MAX_DRIFT):
        return None
    return Spacing(step, uncertainty=5e-5, drift=drift)
