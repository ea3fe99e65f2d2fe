"""Order tracking and the cyclic kernels beside their peers, on a simulated run-up."""

from typing import Any, NamedTuple

import numpy as np
import pysdkit
import rota
from scipy import fft

import judder
from benchmarks.speed.comparisons import Comparison, assert_within, load_signal
from trials.agreement import compute_relative_error
from trials.recordings import CWRU_FS

FS = 25_600


class RunUp(NamedTuple):
    x: np.ndarray
    rpm: np.ndarray
    pulses: np.ndarray


def simulate_run_up(seconds: float) -> RunUp:
    rng = np.random.default_rng(0)
    rpm = np.linspace(1000, 4000, round(seconds * FS))
    revolutions = np.cumsum(rpm) / 60 / FS
    orders = {1: 1.0, 2: 0.5, 3.37: 0.3, 4: 0.3, 90: 0.2}
    x = sum(
        amplitude * np.cos(2 * np.pi * order * revolutions + order)
        for order, amplitude in orders.items()
    )
    noise = rng.normal(size=(2, len(rpm)))
    return RunUp(x + 0.1 * noise[0], rpm, 5.0 * (revolutions % 1 < 0.1) + 0.2 * noise[1])


def _compare_speed_errors(ours: np.ndarray, peer_result: np.ndarray) -> str:
    ours, peer_result = (np.nanmedian(np.abs(ratios - 1)) for ratios in (ours, peer_result))
    assert ours < 0.003
    return f"median error {ours:.3%} against {peer_result:.3%}"


def compare_tachometer(seconds: float) -> Comparison:
    _, rpm, pulses = simulate_run_up(seconds)
    return Comparison(
        lambda: judder.tachometer_speed(pulses, FS),
        "rota",
        lambda: rota.speed.tacho_to_rpm(pulses, FS),
        lambda ours, peer_result: _compare_speed_errors(ours / rpm, peer_result / rpm),
    )


def compare_estimate(seconds: float) -> Comparison:
    x, rpm, _ = simulate_run_up(seconds)

    def compare(ours: judder.SpeedEstimate, peer_result: Any) -> str:
        return _compare_speed_errors(
            ours.rpm / rpm, peer_result.rpm / rpm[(peer_result.t * FS).astype(int)]
        )

    return Comparison(
        lambda: judder.estimate_speed(x, FS, rpm=(800, 4500)),
        "rota",
        lambda: rota.speed.rpm_from_ridge(x, FS, (800, 4500)),
        compare,
    )


def compare_resample(seconds: float, samples_per_revolution: int = 256) -> Comparison:
    x, rpm, _ = simulate_run_up(seconds)
    inner = slice(samples_per_revolution, 20 * samples_per_revolution)
    return Comparison(
        lambda: judder.resample_by_angle(x, FS, rpm=rpm, samples_per_turn=samples_per_revolution),
        "rota",
        lambda: rota.angle.angular_resample(x, FS, rpm, samples_per_rev=samples_per_revolution),
        lambda ours, peer_result: assert_within(
            compute_relative_error(ours[inner], peer_result.x[inner]), 0.1, "samples"
        ),
    )


def compare_order_map(seconds: float) -> Comparison:
    x, rpm, _ = simulate_run_up(seconds)

    def compare(ours: judder.OrderMap, peer_result: Any) -> str:
        order_indices = [4, 8, 360]
        ratios = ours.amplitudes[order_indices].mean(axis=1) / np.abs(
            peer_result.values[order_indices]
        ).mean(axis=1)
        return assert_within(np.abs(ratios / np.sqrt(2) - 1).max(), 0.02, "orders")

    return Comparison(
        lambda: judder.order_map(x, FS, rpm=rpm, max_order=100),
        "rota",
        lambda: rota.maps.rpm_order_map(x, FS, rpm, order_resolution=0.25, max_order=100),
        compare,
    )


def compare_waveform(seconds: float, orders: tuple[float, ...] = (2,)) -> Comparison:
    x, rpm, _ = simulate_run_up(seconds)
    return Comparison(
        lambda: judder.order_waveforms(x, FS, rpm=rpm, orders=orders, bandwidth=2),
        "rota",
        lambda: rota.extract.order_waveform(x, FS, rpm, list(orders), bandwidth=2.0),
        lambda ours, peer_result: assert_within(
            compute_relative_error(ours, peer_result.waveforms.T), 0.05, "waveforms"
        ),
    )


def compare_kurtogram(length: int, levels: int = 7) -> Comparison:
    x = load_signal(length)

    def compare(ours: judder.Kurtogram, peer_result: Any) -> str:
        kurtosis_map, metadata = peer_result
        bandwidths = CWRU_FS / 2 / np.round(2 ** metadata["level_w"])
        column_width = CWRU_FS / 2 / kurtosis_map.shape[1]
        low, high = ours.band
        same_band = kurtosis_map[
            np.abs(bandwidths - (high - low)).argmin(), int((low + high) / 2 / column_width)
        ]
        # The peer's first row is the kurtosis of the real signal, not of a complex envelope.
        row, column = np.unravel_index(kurtosis_map[1:].argmax(), kurtosis_map[1:].shape)
        peer_low = column * column_width
        return (
            f"kurtosis {ours.kurtosis:.1f} against {same_band:.1f} at {low:.0f} to {high:.0f} Hz; "
            f"the peer selects {peer_low:.0f} to {peer_low + bandwidths[row + 1]:.0f} Hz"
        )

    return Comparison(
        lambda: judder.kurtogram(x, CWRU_FS, levels=levels),
        "pysdkit",
        lambda: pysdkit.utils.fast_kurtogram(x, levels, float(CWRU_FS)),
        compare,
    )


def _compute_faster_coherence(x: np.ndarray, max_rate: float, window: int = 128) -> np.ndarray:
    """Borghesani and Antoni's estimator: a Dirichlet kernel in one window sums adjacent bins."""
    bin_half_width = int(np.ceil(max_rate * window))
    indices = np.arange(window)
    hop = int(window / (bin_half_width + 2.3))
    taper = np.sin(np.pi * indices / window) ** 2
    angles = 2 * np.pi * (indices - window / 2)
    kernel = np.exp(1j * np.outer(np.arange(bin_half_width + 1) / window, angles)).sum(axis=0)
    frames = judder.windows(x, window, hop=hop)
    stft = fft.rfft(frames * taper)
    dirichlet_stft = fft.fft(frames * (taper * kernel))[:, : window // 2 + 1]
    products = stft * dirichlet_stft.conj()
    size = fft.next_fast_len(len(frames), real=True)
    cyclic_spectra = fft.fft(products - products.mean(axis=0), size, axis=0)[
        : int(max_rate * hop * size)
    ]
    return (
        np.abs(cyclic_spectra)
        / np.linalg.norm(stft, axis=0)
        / np.linalg.norm(dirichlet_stft, axis=0)
    ).T


def compare_coherence(length: int, max_rate: float = 500) -> Comparison:
    x = load_signal(length)

    def compare(ours: judder.SpectralCoherence, peer_result: np.ndarray) -> str:
        # The peer omits the window's gain, which varies smoothly with cyclic frequency.
        correlation = np.corrcoef(
            ours.coherence[:, 1 : peer_result.shape[1]].ravel(), peer_result[:, 1:].ravel()
        )
        assert correlation[0, 1] > 0.7
        return f"correlation {correlation[0, 1]:.2f}"

    return Comparison(
        lambda: judder.spectral_coherence(x, CWRU_FS, max_rate=max_rate),
        "the faster estimator in SciPy",
        lambda: _compute_faster_coherence(x, max_rate / CWRU_FS),
        compare,
    )
