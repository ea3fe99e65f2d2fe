"""VMD with automatic selection of the mode count and the bandwidth penalty."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from judder import _core
from judder.decomposition.grey_wolf import LEADER_COUNT, run_grey_wolf_search
from judder.decomposition.objectives import OBJECTIVES, TrialMetrics
from judder.decomposition.vmd import MAX_ALPHA, MAX_MODE_COUNT, VMDResult, VMDSettings, mvmd, vmd
from judder.errors import InputError
from judder.recording import Recording, as_samples_and_rate
from judder.signal.spectra import find_fast_lengths
from judder.validation import (
    MAX_CHANNEL_COUNT,
    FloatArray,
    Seed,
    as_rows,
    as_signals,
    validate_choice,
    validate_float,
    validate_int,
    validate_positive,
)

MAX_SAMPLE_COUNT = 5_000_000
# Trials on a longer signal truncate it to a fast FFT length, and break ties on this many samples.
MAX_FULL_TRIAL_LENGTH = 8192
# Alpha is quantized to steps of 2 % (1 % in bandwidth), so that nearby candidates share a trial.
ALPHA_LOG_STEP = np.log(1.02)


class _Evaluator(NamedTuple):
    """The costs of a generation's trials, and the initial centers for each mode count."""

    compute_costs: Callable[[list[VMDSettings]], list[float]]
    get_initial_centers: Callable[[int], str | tuple[float, ...]]


@dataclass(frozen=True, eq=False)
class AdaptiveVMDResult(VMDResult):
    """The best `VMDResult` of a search, and the settings that produced it.

    Attributes
    ----------
    n_modes : int
        Selected number of modes.
    alpha : float
        Selected bandwidth penalty.
    init : "peaks" or array of shape (n_modes,)
        Initial center frequencies in Hz. Passing all three to `vmd` reproduces the modes.
    history : array of shape (n_generations,)
        Lowest cost after each generation.
    """

    n_modes: int
    alpha: float
    init: Literal["peaks"] | FloatArray
    history: FloatArray


def adaptive_vmd(
    x: ArrayLike | Recording,
    fs: float | None = None,
    *,
    n_modes: tuple[int, int] | int = (2, 10),
    alpha: tuple[float, float] | float = (200, 10000),
    objective: str | Callable[[VMDResult], float] | None = None,
    period: float | None = None,
    n_wolves: int = 100,
    n_generations: int = 20,
    rng: Seed = 0,
    progress: Callable[[int, int], object] | None = None,
) -> AdaptiveVMDResult:
    """Decompose one signal with `vmd`, choosing ``n_modes`` and ``alpha`` by grey wolf search.

    Parameters
    ----------
    x : array of shape (N,) or (n_channels, N), or Recording
        One signal, or several channels to decompose with `mvmd`.
    fs : float, optional
        Sample rate in Hz. Required unless ``x`` is a `Recording`.
    n_modes, alpha : number or (low, high)
        Inclusive search ranges for the number of modes and the bandwidth penalty. A single value
        fixes that setting.
    objective : str or callable, optional
        Search criterion. Defaults to ``"resolved"``, or ``"impacts"`` with ``period``. A callable
        takes a `VMDResult` and returns a cost to minimize.

        - ``"resolved"``: exactly one mode for each prominent spectral component.
        - ``"impacts"``: maximize a mode's squared kurtosis times its correlated kurtosis.
        - ``"correlated_kurtosis"``: maximize a mode's correlated kurtosis, as in the paper.
        - ``"kurtosis_correlation"``: maximize a mode's kurtosis times its correlation with ``x``.
        - ``"energy_loss"``: minimize the energy of the residual.
    period : float, optional
        Impact spacing in samples, for correlated kurtosis. Defaults to the period of each mode's
        center frequency.
    n_wolves, n_generations : int
        Population size and number of iterations of the search. Larger values take longer.
    rng : int or numpy.random.Generator
        Seed or generator for the search.
    progress : callable, optional
        Called as ``progress(completed_generations, n_generations)``.

    Returns
    -------
    AdaptiveVMDResult

    See Also
    --------
    vmd : Decompose with fixed settings.

    Examples
    --------
    >>> from judder.datasets import tones_and_bursts
    >>> adaptive_vmd(tones_and_bursts(noise_variance=0.1), 1024).frequencies.round(-1)
    array([120., 230., 400.])
    """
    x, fs = as_samples_and_rate(x, fs)
    min_modes, max_modes = _validate_range(
        n_modes, "n_modes", lambda value: validate_int(value, "n_modes", 1, MAX_MODE_COUNT)
    )
    min_alpha, max_alpha = _validate_range(
        alpha, "alpha", lambda value: validate_positive(value, "alpha", MAX_ALPHA)
    )
    signal = _validate_signal(x, min_length=max(16, max_modes))
    if period is not None:
        period = validate_float(period, "period", 1, signal.shape[-1] - 1)
    if objective is None:
        objective = "resolved" if period is None else "impacts"
    if callable(objective):
        evaluator = _build_custom_evaluator(signal, fs, objective)
    else:
        evaluator = _build_named_evaluator(signal, objective, period)

    space = _SearchSpace(evaluator, range(min_modes, max_modes + 1), min_alpha, max_alpha)
    best_point, history = run_grey_wolf_search(
        space.compute_costs,
        n_dimensions=2,
        n_wolves=validate_int(n_wolves, "n_wolves", LEADER_COUNT, 100_000),
        n_generations=validate_int(n_generations, "n_generations", 1, 100_000),
        rng=np.random.default_rng(rng),
        progress=progress,
    )
    (best,) = space.decode_points(best_point[None])
    init = best.init if isinstance(best.init, str) else np.array(best.init) * fs
    options: dict[str, Any] = {"n_modes": best.n_modes, "alpha": best.alpha, "init": init}
    return AdaptiveVMDResult(**vars(_decompose(signal, fs, **options)), **options, history=history)


class _SearchSpace:
    """Maps points of the unit square to VMD settings, and caches their costs."""

    def __init__(
        self, evaluator: _Evaluator, mode_counts: range, min_alpha: float, max_alpha: float
    ) -> None:
        step_count = max(1, round(np.log(max_alpha / min_alpha) / ALPHA_LOG_STEP))
        alphas = np.geomspace(min_alpha, max_alpha, step_count + 1)
        self._alphas = alphas.clip(min_alpha, max_alpha).tolist()
        self._mode_counts = mode_counts
        self._initial_centers = {k: evaluator.get_initial_centers(k) for k in mode_counts}
        self._evaluator = evaluator
        self._costs: dict[VMDSettings, float] = {}

    def decode_points(self, points: FloatArray) -> list[VMDSettings]:
        positions = self._mode_counts[0] + points[:, 0] * len(self._mode_counts)
        mode_counts = np.minimum(positions, self._mode_counts[-1]).astype(int)
        alpha_indices = np.rint(points[:, 1] * (len(self._alphas) - 1)).astype(int)
        return [
            VMDSettings(n_modes, self._alphas[index], init=self._initial_centers[n_modes])
            for n_modes, index in zip(mode_counts.tolist(), alpha_indices.tolist(), strict=True)
        ]

    def compute_costs(self, points: FloatArray) -> FloatArray:
        trials = self.decode_points(points)
        if uncached := [trial for trial in dict.fromkeys(trials) if trial not in self._costs]:
            self._costs.update(zip(uncached, self._evaluator.compute_costs(uncached), strict=True))
        return np.array([self._costs[trial] for trial in trials])


def _decompose(signal: FloatArray, fs: float, **options: Any) -> VMDResult:
    decompose = vmd if signal.ndim == 1 else mvmd
    return decompose(signal, fs, **options)


def _build_named_evaluator(signal: FloatArray, name: str, period: float | None) -> _Evaluator:
    objective = OBJECTIVES[validate_choice(name, "objective", OBJECTIVES)](signal)
    channels = as_rows(signal)
    is_long = signal.shape[-1] > MAX_FULL_TRIAL_LENGTH
    if is_long:
        # A length with large prime factors would make every trial several times slower.
        channels = np.ascontiguousarray(channels[:, : find_fast_lengths(signal.shape[-1], 2)[0]])
    excerpt = channels
    if objective.uses_centers and is_long and period is None:
        start = (channels.shape[1] - MAX_FULL_TRIAL_LENGTH) // 2
        excerpt = np.ascontiguousarray(channels[:, start : start + MAX_FULL_TRIAL_LENGTH])

    def compute_costs(trials: list[VMDSettings]) -> list[float]:
        mode_metrics, energy_loss = _core.score_candidates(excerpt, trials, period, True)
        if excerpt is not channels:
            # The center frequencies come from the full signal.
            mode_metrics[0] = _core.score_candidates(channels, trials, period, False)[0][0]
        return objective.compute_costs(TrialMetrics._make([*mode_metrics, energy_loss])).tolist()

    return _Evaluator(compute_costs, objective.get_initial_centers)


def _build_custom_evaluator(
    signal: FloatArray, fs: float, objective: Callable[[VMDResult], float]
) -> _Evaluator:
    def compute_cost(trial: VMDSettings) -> float:
        cost = float(objective(_decompose(signal, fs, n_modes=trial.n_modes, alpha=trial.alpha)))
        if np.isnan(cost):
            raise InputError(
                f"`objective` returned NaN for n_modes={trial.n_modes}, alpha={trial.alpha:g}",
                code="not_finite",
                parameter="objective",
            )
        return cost

    return _Evaluator(lambda trials: list(map(compute_cost, trials)), lambda n_modes: "peaks")


def _validate_signal(x: ArrayLike, min_length: int) -> FloatArray:
    signal = as_signals(x, min_length=min_length, max_length=MAX_SAMPLE_COUNT)
    has_valid_shape = signal.ndim <= 2 and len(as_rows(signal)) <= MAX_CHANNEL_COUNT
    if not has_valid_shape or signal.size > MAX_SAMPLE_COUNT:
        raise InputError(
            f"`x` has shape {signal.shape}, but must be one signal or up to {MAX_CHANNEL_COUNT} "
            f"channels, with at most {MAX_SAMPLE_COUNT:,} samples in total",
            code="too_large" if has_valid_shape else "invalid_shape",
            parameter="x",
            shape=signal.shape,
        )
    return signal


def _validate_range[Bound: (int, float)](
    value: Any, name: str, validate_bound: Callable[[Any], Bound]
) -> tuple[Bound, Bound]:
    bounds = [validate_bound(bound) for bound in (value if np.ndim(value) else (value, value))]
    if len(bounds) != 2 or bounds[0] > bounds[1]:
        raise InputError(
            f"`{name}` must be one value or a (low, high) pair, not {value!r}",
            code="invalid_value",
            parameter=name,
        )
    return bounds[0], bounds[1]
