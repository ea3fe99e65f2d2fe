"""Detection of the tones and resonances in a power spectrum."""

import numpy as np

from judder.signal.windowing import standardize
from judder.validation import BoolArray, ComplexArray, FloatArray, IntArray, as_rows

# In cycles per sample: half the width of the narrowest mode that adaptive VMD tries by default.
SMOOTHING_WIDTH = 0.005
# Adjacent bins are summed into at most this many cells.
MAX_CELL_COUNT = 1024
# A peak must exceed its surroundings by this many standard errors, and by this factor.
MIN_Z_SCORE = 3.4
MIN_CONTRAST = 2.0
MIN_RELATIVE_HEIGHT = 2e-3
# A band is split into at most this many components. An impact train has more harmonics.
MAX_SPLIT_COUNT = 3
# It is split into tones if they exceed its median by this factor and hold this much of its power.
MIN_TONE_CONTRAST = 50.0
MIN_TONAL_POWER_FRACTION = 0.96
# It is split into resonances if, with less smoothing, they exceed the minima between them.
FINE_SMOOTHING_WIDTH = SMOOTHING_WIDTH / 4
MIN_RESONANCE_CONTRAST = 3.0
# A peak with more of its power than this in three bins is a harmonic, not a resonance.
MAX_RESONANCE_PEAK_FRACTION = 0.4


def find_spectral_components(signal: FloatArray) -> FloatArray:
    """Return the (low, high) half-power limits of each component, strongest first.

    Limits are in cycles per sample. A component is a local maximum of the smoothed spectrum that
    exceeds both the noise floor and its base towards any higher maximum. The second test also holds
    in colored noise. A maximum made of a few distinct tones or resonances is split into one
    component for each. The channels' powers are summed.
    """
    standardized, rms = standardize(as_rows(signal))
    gains = rms / max(float(rms.max()), 1e-300)
    spectra = np.asarray(np.fft.rfft(standardized) * gains[:, None], np.complex128)
    power = np.sum(np.abs(spectra) ** 2, axis=0)
    length = signal.shape[-1]
    cell_bins = -(-len(power) // MAX_CELL_COUNT)
    cells = np.add.reduceat(power, np.arange(0, len(power), cell_bins))
    cell_width = cell_bins / length
    smoothed, half_width, noise_factor = _smooth_cells(
        cells, max(SMOOTHING_WIDTH / cell_width, 1.0), cell_bins
    )
    contrast = max(MIN_CONTRAST, noise_factor)
    min_height = max(
        noise_factor * np.quantile(smoothed, 0.35), MIN_RELATIVE_HEIGHT * smoothed.max()
    )

    maxima = _find_local_maxima(smoothed, min_height)
    limits = []
    for maximum in sorted(maxima, key=lambda i: -smoothed[i]):
        height = smoothed[maximum]
        sides = smoothed[:maximum][::-1], smoothed[maximum + 1 :]
        bases = [side[: _count_leading_true(side <= height)] for side in sides]
        # A short side that ends at the edge of the spectrum gives no base level.
        levels = [
            np.quantile(base, 0.25)
            for base, side in zip(bases, sides, strict=True)
            if len(base) < len(side) or len(side) > 2 * half_width
        ]
        if levels and height > contrast * max(levels):
            below, above = (_count_leading_true(base > height / 2) + 1 for base in bases)
            limits.append((maximum - below, maximum + above))
    bands = (np.reshape(limits, (-1, 2)) + 0.5 - 0.5 / cell_bins) * cell_width
    parts = [part for band in bands * length for part in _split_band(spectra, band, bands * length)]
    return np.reshape(parts, (-1, 2)) / length


def _smooth_cells(
    cells: FloatArray, sigma: float, cell_bins: float
) -> tuple[FloatArray, int, float]:
    """Return the Gaussian-smoothed cells, the kernel's half-width, and the noise peak factor."""
    half_width = int(4 * sigma)
    kernel = np.exp(-0.5 * (np.arange(-half_width, half_width + 1) / sigma) ** 2)
    # The mean of n exponential variables is near normal in its cube root (Wilson and Hilferty).
    variance = (kernel @ kernel) / kernel.sum() ** 2 / cell_bins / 9
    smoothed = np.convolve(np.pad(cells, half_width, "reflect"), kernel, "valid")
    return smoothed, half_width, (1 + MIN_Z_SCORE * np.sqrt(variance)) ** 3


def _split_band(spectra: ComplexArray, band: FloatArray, bands: FloatArray) -> list[FloatArray]:
    """Return the limits in bins of the tones or resonances in ``band``, or ``band`` itself."""
    # Smoothing merges tones up to four of its widths apart.
    margin = 8 * SMOOTHING_WIDTH * spectra.shape[1]
    center = band.mean()
    centers = bands.mean(axis=1)
    borders = (centers + center) / 2
    low = int(borders[centers < center].max(initial=max(1, band[0] - margin)))
    high = int(borders[centers > center].min(initial=min(spectra.shape[1] - 1, band[1] + margin)))
    if high - low < 8:
        return [band]
    neighborhood = spectra[:, low - 1 : high + 1]
    # Under a Hann window, nearly all of a tone is within two bins.
    power = np.sum(
        np.abs(2 * neighborhood[:, 1:-1] - neighborhood[:, :-2] - neighborhood[:, 2:]) ** 2, axis=0
    )
    peaks = _find_tones(power)
    if peaks is None:
        peaks = _find_resonances(power, FINE_SMOOTHING_WIDTH * 2 * spectra.shape[1])
    if peaks is None:
        return [band]
    half_width = np.diff(peaks).min() / 3
    return [low + peak + np.array([-half_width, half_width]) for peak in peaks]


def _find_tones(power: FloatArray) -> IntArray | None:
    peaks = _find_local_maxima(power, max(0.05 * power.max(), MIN_TONE_CONTRAST * np.median(power)))
    if not 2 <= len(peaks) <= MAX_SPLIT_COUNT or np.diff(peaks).min() < 4:
        return None
    is_near = (np.abs(np.arange(len(power)) - peaks[:, None]) <= 2).any(axis=0)
    return peaks if power[is_near].sum() >= MIN_TONAL_POWER_FRACTION * power.sum() else None


def _find_resonances(power: FloatArray, sigma: float) -> IntArray | None:
    """Find broad peaks separated by deep minima, unless one is a harmonic of an impact train."""
    if sigma < 2:
        return None
    cell_bins = int(sigma / 2)
    cells = np.add.reduceat(power, np.arange(0, len(power), cell_bins))
    # Under a Hann window, adjacent bins count as half as many independent ones.
    smoothed, half_width, noise_factor = _smooth_cells(cells, sigma / cell_bins, cell_bins / 2)
    broad_peaks: list[int] = []
    for maximum in sorted(
        _find_local_maxima(smoothed, 0.1 * smoothed.max()), key=lambda i: -smoothed[i]
    ):
        minima = (
            smoothed[min(maximum, other) : max(maximum, other)].min() for other in broad_peaks
        )
        if smoothed[maximum] > max(MIN_RESONANCE_CONTRAST, noise_factor**1.5) * max(
            minima, default=0
        ):
            broad_peaks.append(maximum)
    peaks = np.sort(broad_peaks) * cell_bins + cell_bins // 2
    neighborhood = [
        power[max(0, peak - half_width * cell_bins) : peak + half_width * cell_bins]
        for peak in peaks
    ]
    has_harmonic = any(
        np.sort(bins)[-3:].sum() > MAX_RESONANCE_PEAK_FRACTION * bins.sum() for bins in neighborhood
    )
    return peaks if 2 <= len(peaks) <= MAX_SPLIT_COUNT and not has_harmonic else None


def _find_local_maxima(values: FloatArray, min_height: float | np.floating) -> IntArray:
    padded = np.pad(values, 1)
    return np.flatnonzero((values > padded[:-2]) & (values >= padded[2:]) & (values > min_height))


def _count_leading_true(mask: BoolArray) -> int:
    return int(np.argmin(np.append(mask, False)))
