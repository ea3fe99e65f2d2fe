"""The crank-angle kernel in plain NumPy."""

import numpy as np


def compute_frame_power(signal, centers, length):
    indices = np.floor(centers)[:, None].astype(int) + np.arange(1 - length // 2, 1 + length // 2)
    windows = np.cos(np.pi * (indices - centers[:, None]) / length) ** 2
    spectra = np.fft.rfft((signal - signal.mean())[indices] * windows)[:, 1:]
    return 16 / 3 * np.abs(spectra / length) ** 2
