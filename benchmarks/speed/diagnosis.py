"""`assess` and `envelope_spectrum` against a Hilbert envelope spectrum in SciPy."""

import numpy as np
import scipy

import judder
from benchmarks.speed.comparisons import Comparison, assert_within, load_signal
from judder.datasets import simulate_bearing, simulate_gear
from trials.bearings import SKF_6205
from trials.recordings import CWRU_FS

FS = 25_600
RPM = 1797
PEER_NAME = "SciPy's Hilbert envelope spectrum"


def simulate_machine(
    seconds: int, *, has_gears: bool, fault: str = "outer"
) -> tuple[judder.Recording, judder.Machine]:
    """Simulate three channels of a pump with one bearing, or of a gearbox with two."""
    options = {"fs": FS, "n_samples": seconds * FS, "rpm": RPM}
    signals = np.array([simulate_bearing(fault, rng=seed, **options) for seed in range(3)])
    shafts = {"motor": {"vanes": 5}}
    if has_gears:
        signals += simulate_gear(**options)
        shafts = {"motor": {}, "wheel": {"driven_by": "motor", "teeth": [20, 37], "vanes": 5}}
    bearings = {name: {"bearing": SKF_6205, "shaft": name} for name in shafts}
    machine = judder.Machine(name="drive", rpm=1780, mains=60, shafts=shafts, bearings=bearings)
    return judder.Recording(signals, FS, units=["g"] * 3), machine


def _compute_hilbert_spectrum(signals: np.ndarray) -> np.ndarray:
    envelopes = np.abs(scipy.signal.hilbert(signals))
    return np.abs(scipy.fft.rfft(envelopes - envelopes.mean(axis=-1, keepdims=True)))


def compare_assess(seconds: int, has_gears: bool = False, fault: str = "outer") -> Comparison:
    recording, machine = simulate_machine(seconds, has_gears=has_gears, fault=fault)
    return Comparison(
        lambda: judder.assess(recording, machine),
        f"{PEER_NAME} alone",
        lambda: _compute_hilbert_spectrum(recording.data),
        lambda *_: "different work",
    )


def compare_envelope_spectrum(count: int, length: int, band: tuple[float, float]) -> Comparison:
    signals = load_signal(count * length).reshape(count, length)
    # The peer's time excludes a band-pass filter, so its input is filtered in advance.
    start, last = (round(edge * length / CWRU_FS) for edge in band)
    spectra = scipy.fft.rfft(signals)
    spectra[:, :start] = spectra[:, last + 1 :] = 0
    filtered = scipy.fft.irfft(spectra, length)

    def compare(ours: judder.EnvelopeSpectrum, _: np.ndarray) -> str:
        envelopes = np.abs(scipy.signal.hilbert(filtered))
        centered = envelopes - envelopes.mean(axis=1, keepdims=True)
        hann = scipy.signal.get_window("hann", length)
        bins = slice(1, len(ours.frequencies) // 2)
        expected = 4 * np.abs(scipy.fft.rfft(centered * hann, norm="forward"))[:, bins]
        # The envelope is not band-limited, so its aliases depend on its sample rate.
        error = np.linalg.norm(ours.amplitudes[:, bins] - expected) / np.linalg.norm(expected)
        return assert_within(error, 0.05, "amplitudes")

    return Comparison(
        lambda: judder.envelope_spectrum(signals, CWRU_FS, band=band),
        PEER_NAME,
        lambda: _compute_hilbert_spectrum(filtered),
        compare,
    )
