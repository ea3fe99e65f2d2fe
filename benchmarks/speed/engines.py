"""The crank-angle analysis beside the same map and envelopes in plain SciPy."""

import numpy as np
from scipy import fft, signal

import judder
from benchmarks.speed.comparisons import Comparison, assert_within
from judder.datasets import DIESEL_FS, get_diesel_engine, simulate_diesel

FRAME_LENGTH = 32


def _analyze_with_scipy(x: np.ndarray, pulses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Frames start at whole samples, and no event is measured, so this does less work."""
    heights = pulses - pulses.max() / 2
    before = np.flatnonzero((heights[:-1] <= 0) & (heights[1:] > 0))
    edges = before + heights[before] / (heights[before] - heights[before + 1])
    centers = np.interp(np.arange(720 * (len(edges) - 1)) / 720, np.arange(len(edges)), edges)
    starts = (np.rint(centers).astype(int) - FRAME_LENGTH // 2).clip(0, len(x) - FRAME_LENGTH)
    frames = np.lib.stride_tricks.sliding_window_view(x - x.mean(), FRAME_LENGTH)[starts]
    spectra = fft.rfft(frames * signal.get_window("hann", FRAME_LENGTH))[:, 1:]
    power = (spectra.real**2 + spectra.imag**2).reshape(-1, 720, FRAME_LENGTH // 2)
    power *= 16 / 3 / FRAME_LENGTH**2
    return power.mean(axis=0).T, np.sqrt(power.sum(axis=2))


def compare_cycles(seconds: float) -> Comparison:
    x, pulses = simulate_diesel(
        n_samples=round(seconds * DIESEL_FS), rpm=1990, cycle_reference=True
    )
    engine = get_diesel_engine()

    def compare(ours: judder.CycleAnalysis, peer_result: tuple[np.ndarray, np.ndarray]) -> str:
        difference = np.abs(ours.power - peer_result[0]).max() / ours.power.max()
        return assert_within(difference, 0.02, "maps")

    return Comparison(
        lambda: judder.analyze_cycles(x, DIESEL_FS, engine=engine, reference=pulses),
        "SciPy",
        lambda: _analyze_with_scipy(x, pulses),
        compare,
    )
