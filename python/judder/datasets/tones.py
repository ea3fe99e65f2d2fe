"""The VMD paper's test signal."""

import numpy as np

from judder.validation import FloatArray, Seed, validate_float, validate_positive


def tones_and_bursts(
    *,
    noise_variance: float = 10.0,
    frequencies: tuple[float, float, float] = (120.0, 230.0, 400.0),
    rng: Seed = 0,
) -> FloatArray:
    """Simulate the VMD paper's signal: two tones, three bursts and noise, for 1 s at 1024 Hz.

    Parameters
    ----------
    noise_variance : float
        Variance of the added white noise. The paper uses 10.
    frequencies : tuple of float
        Frequencies in Hz of the two tones and of the bursts' carrier.
    rng : int or numpy.random.Generator
        Seed or generator for the noise.

    Returns
    -------
    array of shape (1024,)

    Examples
    --------
    >>> tones_and_bursts().shape
    (1024,)
    """
    low, middle, high = (2 * np.pi * validate_positive(f, "frequencies", 512) for f in frequencies)
    t = np.arange(1024) / 1024
    bursts = sum(np.exp(-1.5e4 * (t - center) ** 2) for center in (0.2, 0.5, 0.8))
    noise_deviation = np.sqrt(validate_float(noise_variance, "noise_variance"))
    noise = np.random.default_rng(rng).normal(0, noise_deviation, len(t))
    return np.sin(low * t) + 1.2 * np.sin(middle * t) + 20 * bursts * np.sin(high * t) + noise
