"""Distances between two solutions of the same problem."""

import numpy as np
from scipy.optimize import linear_sum_assignment


def compute_relative_error(actual: np.ndarray, expected: np.ndarray) -> float:
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def compute_matched_distance(actual: np.ndarray, expected: np.ndarray) -> float:
    """Return the maximum distance between two sets of eigenvalues after optimal matching."""
    assert len(actual) == len(expected)
    distance = np.abs(actual[:, None] - expected)
    return distance[linear_sum_assignment(distance)].max()
