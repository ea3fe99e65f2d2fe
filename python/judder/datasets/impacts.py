"""The response of a resonant structure to impacts, shared by the machine simulators."""

from collections.abc import Iterable

import numpy as np

from judder.validation import FloatArray

MAX_SIMULATION_LENGTH = 50_000_000


def simulate_impact_response(
    times: FloatArray,
    amplitudes: FloatArray,
    resonances: Iterable[tuple[float, float]],
    fs: float,
    length: int,
) -> FloatArray:
    """Return the response to impacts at ``times`` in seconds.

    Each resonance is (frequency in Hz, damping ratio). ``amplitudes`` has one value per impact, or
    one row of them per resonance.
    """
    resonances = list(resonances)
    response = np.zeros(length)
    start_indices = np.ceil(times * fs).astype(int)
    for (frequency, damping), row in zip(
        resonances, np.broadcast_to(amplitudes, (len(resonances), len(times))), strict=True
    ):
        exponent = 2 * np.pi * frequency * (1j - damping) / fs
        decay_length = min(int(-9 / exponent.real) + 1, length - start_indices.min(initial=0))
        impulse_response = np.exp(exponent * np.arange(decay_length))
        # The phase encodes each impact's fractional-sample delay.
        phasors = row * np.exp(exponent * (start_indices - times * fs))
        for start, phasor in zip(start_indices, phasors, strict=True):
            low, high = max(start, 0), min(start + len(impulse_response), length)
            if low < high:
                response[low:high] += (phasor * impulse_response[low - start : high - start]).imag
    return response
