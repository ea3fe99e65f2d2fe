"""The entropies, directly from their definitions."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.spatial.distance import pdist
from scipy.special import logsumexp, ndtr


def sample_entropy(x, m, tolerance):
    templates = sliding_window_view(x, m + 1)
    short_count = np.sum(pdist(templates[:, :m], "chebyshev") <= tolerance)
    long_count = np.sum(pdist(templates, "chebyshev") <= tolerance)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.log(short_count / long_count)


def compute_block_means(x, scale):
    return x[: len(x) - len(x) % scale].reshape(-1, scale).mean(axis=1)


def fuzzy_entropy(x, m, r):
    def compute_log_sum(templates):
        centered = templates - templates.mean(axis=1, keepdims=True)
        return logsumexp(-(pdist(centered, "chebyshev") ** 2) / r)

    templates = sliding_window_view(x / x.std(), m + 1)
    return compute_log_sum(templates[:, :m]) - compute_log_sum(templates)


def permutation_entropy(x, order, delay):
    patterns = sliding_window_view(x, (order - 1) * delay + 1)[:, ::delay]
    return compute_pattern_entropy(np.argsort(patterns, axis=1, kind="stable"))


def dispersion_entropy(x, m, class_count):
    classes = np.minimum(np.floor(class_count * ndtr((x - x.mean()) / x.std())), class_count - 1)
    return compute_pattern_entropy(sliding_window_view(classes, m))


def compute_pattern_entropy(patterns):
    probabilities = np.unique(patterns, axis=0, return_counts=True)[1] / len(patterns)
    return -probabilities @ np.log(probabilities)
