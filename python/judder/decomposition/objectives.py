"""Cost functions for adaptive VMD, each evaluated on a batch of trial decompositions."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from judder.signal.components import find_spectral_components
from judder.validation import FloatArray


class TrialMetrics(NamedTuple):
    """Rows are trials. Columns are modes by increasing frequency, padded with NaN."""

    centers: FloatArray
    correlated_kurtosis: FloatArray
    kurtosis: FloatArray
    correlation: FloatArray
    energy_loss: FloatArray


class Objective(NamedTuple):
    """A cost function, and the initial center frequencies for each mode count.

    Centers are in cycles per sample. With ``uses_centers``, the cost depends on the modes' center
    frequencies, and their waveforms only break ties.
    """

    compute_costs: Callable[[TrialMetrics], FloatArray]
    get_initial_centers: Callable[[int], str | tuple[float, ...]] = lambda n_modes: "peaks"
    uses_centers: bool = False


def _build_resolved_objective(signal: FloatArray) -> Objective:
    """Prefer one mode per spectral component, then the most components that keep their mode."""
    low, high = find_spectral_components(signal).T
    component_centers = ((low + high) / 2).clip(0, 0.5).tolist()

    def compute_costs(trials: TrialMetrics) -> FloatArray:
        centers = trials.centers[..., None]
        covered_count = ((centers >= low) & (centers <= high)).any(axis=1).sum(axis=1)
        # A weak component can lose its mode to a strong band. Changing the mode count for that
        # reason would make the count unstable from one window to the next.
        count_error = np.abs(np.isfinite(trials.centers).sum(axis=1) - len(component_centers))
        # Correlated kurtosis is below one, so it only breaks ties.
        return (
            (len(component_centers) + 1) * count_error
            - covered_count
            + _compute_correlated_kurtosis_cost(trials)
        )

    def get_initial_centers(n_modes: int) -> str | tuple[float, ...]:
        if n_modes > len(component_centers):
            return "peaks"
        return tuple(sorted(component_centers[:n_modes]))

    return Objective(compute_costs, get_initial_centers, uses_centers=True)


def _compute_correlated_kurtosis_cost(trials: TrialMetrics) -> FloatArray:
    return -np.nanmax(trials.correlated_kurtosis, axis=1)


def _compute_impacts_cost(trials: TrialMetrics) -> FloatArray:
    """Weight by kurtosis, as correlated kurtosis alone favors a slowly varying narrow band."""
    return -np.nanmax(trials.kurtosis**2 * trials.correlated_kurtosis, axis=1)


def _compute_kurtosis_correlation_cost(trials: TrialMetrics) -> FloatArray:
    return -np.nanmax(trials.kurtosis * np.abs(trials.correlation), axis=1)


OBJECTIVES: dict[str, Callable[[FloatArray], Objective]] = {
    "resolved": _build_resolved_objective,
    "impacts": lambda _: Objective(_compute_impacts_cost),
    "correlated_kurtosis": lambda _: Objective(_compute_correlated_kurtosis_cost),
    "kurtosis_correlation": lambda _: Objective(_compute_kurtosis_correlation_cost),
    "energy_loss": lambda _: Objective(lambda trials: trials.energy_loss),
}
