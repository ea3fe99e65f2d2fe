import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def approximate_entropy(x, m, tolerance):
    def compute_phi(length):
        templates = sliding_window_view(x, length)
        distance = np.abs(templates[:, None] - templates).max(axis=-1)
        return np.log((distance <= tolerance).mean(axis=1)).mean()

    return compute_phi(m) - compute_phi(m + 1)


def correlated_kurtosis(x, period, shifts):
    product = x[shifts * period :]
    for shift in range(1, shifts + 1):
        product = product * x[(shifts - shift) * period : len(x) - shift * period]
    return product @ product / (x @ x) ** (shifts + 1)
