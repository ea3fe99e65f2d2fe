"""Grey wolf optimization (Mirjalili, Mirjalili and Lewis, 2014)."""

from collections.abc import Callable

import numpy as np

from judder.validation import FloatArray

LEADER_COUNT = 3


def run_grey_wolf_search(
    cost: Callable[[FloatArray], FloatArray],
    n_dimensions: int,
    *,
    n_wolves: int,
    n_generations: int,
    rng: np.random.Generator,
    progress: Callable[[int, int], object] | None = None,
) -> tuple[FloatArray, FloatArray]:
    """Minimize ``cost``, which evaluates a population of points in the unit cube.

    Return the best point, and the lowest cost after each generation.
    """
    population = rng.random((n_wolves, n_dimensions))
    leaders = population[:0]
    leader_costs: FloatArray = np.empty(0)
    history = np.empty(n_generations)
    for generation in range(n_generations):
        points = np.vstack([leaders, population])
        costs = np.concatenate([leader_costs, cost(population)])
        best = np.argsort(costs, kind="stable")[:LEADER_COUNT]
        leaders = points[best]
        leader_costs = costs[best]
        history[generation] = leader_costs[0]
        if progress:
            progress(generation + 1, n_generations)

        step_scale = 2 * (1 - generation / n_generations)
        r1, r2 = rng.random((2, LEADER_COUNT, *population.shape))
        distance = np.abs(2 * r2 * leaders[:, None] - population)
        targets = leaders[:, None] - step_scale * (2 * r1 - 1) * distance
        population = targets.mean(axis=0).clip(0, 1)
    return leaders[0], history
