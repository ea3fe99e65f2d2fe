"""EMD and improved CEEMDAN in NumPy and SciPy."""

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.signal import find_peaks


def is_trend(x):
    return len(find_peaks(x)[0]) + len(find_peaks(-x)[0]) < 3


def compute_upper_envelope(x):
    peaks = find_peaks(x)[0]
    end_values = []
    for end, nearest in ((0, peaks[:2]), (len(x) - 1, peaks[::-1][:2])):
        near, far = nearest[0], nearest[-1]
        fraction = abs(end - near) / max(abs(end - near), abs(near - far))
        end_values.append(max(x[end], x[near] + (x[near] - x[far]) * fraction))
    values = [end_values[0], *x[peaks], end_values[1]]
    return CubicSpline([0, *peaks, len(x) - 1], values, bc_type="natural")(np.arange(len(x)))


def extract_mode(x, n_siftings=10):
    if is_trend(x):
        return np.zeros_like(x)
    for _ in range(n_siftings):
        if not is_trend(x):
            x = x - (compute_upper_envelope(x) - compute_upper_envelope(-x)) / 2
    return x


def emd(x, n_siftings=10):
    modes = []
    while len(modes) < int(np.log2(len(x))) and not is_trend(x):
        modes.append(extract_mode(x, n_siftings))
        x = x - modes[-1]
    return np.reshape(modes, (-1, len(x)))


def ceemdan(x, n_trials, noise_ratio, seed):
    noise = np.random.default_rng(seed).standard_normal(((n_trials + 1) // 2, len(x)), np.float32)
    modes = []
    while len(modes) < int(np.log2(len(x))) and not is_trend(x):
        noise_modes = np.array([extract_mode(row) for row in noise.astype(float)])
        noise = (noise - noise_modes).astype(np.float32)
        if not modes:
            noise_modes /= noise_modes.std(axis=1, keepdims=True)
        signed = [sign * row for row in noise_modes for sign in (1, -1)][:n_trials]
        trials = x + noise_ratio * x.std() * np.array(signed)
        residual = np.mean([trial - extract_mode(trial) for trial in trials], axis=0)
        modes.append(x - residual)
        x = residual
    return np.array(modes)
