"""MED, MCKD, MOMEDA and CYCBD with an explicit convolution matrix."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def evaluate_med(y, period, shifts):
    return np.mean(y**4) / np.mean(y**2) ** 2, y**3


def evaluate_mckd(y, period, shifts):
    lags = np.floor(np.arange(shifts + 1) * period + 0.5).astype(int)
    indices = np.arange(lags[-1], len(y)) - lags[:, None]
    product = y[indices].prod(axis=0)
    gradient = np.zeros_like(y)
    for shift, row in enumerate(indices):
        gradient[row] += product * np.delete(y[indices], shift, axis=0).prod(axis=0)
    return np.sum(product**2) / np.sum(y**2) ** (shifts + 1), gradient


def evaluate_cycbd(y, period, shifts):
    bin_count = min(int(period), 200)
    bins = ((np.arange(len(y)) + 0.5) * (bin_count / period)).astype(int) % bin_count
    weights = (np.bincount(bins, y**2) / np.bincount(bins))[bins] / np.mean(y**2)
    return weights.var(), (weights - weights.min()) * y


def create_impulse_train(length, period, phase):
    positions = np.arange(phase, length - 1, period)
    return np.maximum(1 - abs(np.arange(length) - positions[:, None]), 0).sum(axis=0)


def evaluate_jittered_train(y, period, jitter):
    radius = int(np.ceil(jitter * period))
    windows = sliding_window_view(y, 2 * radius + 1)
    offsets = (np.arange(len(y) / period) * period).astype(int)
    trains = []
    for phase in range(0, int(period), radius):
        starts = phase + offsets[phase + offsets < len(windows)]
        trains.append(np.bincount(starts + windows[starts].argmax(axis=1), minlength=len(y)))
    correlations = [y @ train / np.linalg.norm(y) / np.linalg.norm(train) for train in trains]
    return max(correlations), trains[np.argmax(correlations)]


def deconvolve(x, method, filter_length, period, n_iter=30, shifts=1, jitter=0.025):
    """Return the highest criterion and its unit-norm filter."""
    matrix = sliding_window_view(x - x.mean(), filter_length)[:, ::-1]
    inverse = np.linalg.pinv(matrix)
    candidates = []
    if method == "momeda":
        for phase in range(0, int(period), (filter_length + 1) // 2):
            target = create_impulse_train(len(matrix), period, phase)
            taps = inverse @ target
            y = matrix @ taps
            candidates.append((y @ target / np.linalg.norm(y) / np.linalg.norm(target), taps))
        if jitter:
            taps = max(candidates, key=lambda candidate: candidate[0])[1]
            candidates = [(evaluate_jittered_train(matrix @ taps, period, jitter)[0], taps)]
            taps = np.eye(filter_length)[filter_length // 2]
            for iteration in range(n_iter + 1):
                criterion, target = evaluate_jittered_train(matrix @ taps, period, jitter)
                candidates.append((criterion, taps))
                if iteration and criterion < 1.02 * candidates[-2][0]:
                    break
                taps = inverse @ target
    else:
        evaluate = {"med": evaluate_med, "mckd": evaluate_mckd, "cycbd": evaluate_cycbd}[method]
        taps = np.eye(filter_length)[filter_length // 2]
        for _ in range(n_iter + 1):
            criterion, target = evaluate(matrix @ taps / np.linalg.norm(taps), period, shifts)
            candidates.append((criterion, taps))
            taps = inverse @ target
    criterion, taps = max(candidates, key=lambda candidate: candidate[0])
    return criterion, taps / np.linalg.norm(taps)
