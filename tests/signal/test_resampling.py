import numpy as np
import pytest

from judder.signal.resampling import MAX_SINGLE_FFT_LENGTH, segment_signal


@pytest.mark.parametrize("fs", [12_020, 25_600, 44_100, 1_000_003])
def test_segment_signal_resamples_without_discontinuities_or_aliasing(fs):
    t = np.arange(MAX_SINGLE_FFT_LENGTH + 100_003) / fs
    x = np.sin(2 * np.pi * 5321 * t)
    if fs > 13_000:
        x += np.sin(2 * np.pi * 0.4999 * fs * t)
    y = segment_signal(x, fs, 12_000, 1000, disjoint=True).windows.ravel()[1000:-1000]
    # A pure tone's samples satisfy this recurrence at any phase.
    recurrence_error = y[2:] + y[:-2] - 2 * np.cos(2 * np.pi * 5321 / 12_000) * y[1:-1]
    assert np.abs(recurrence_error).max() < 0.01
    assert y.std() == pytest.approx(0.5**0.5, rel=1e-3)
