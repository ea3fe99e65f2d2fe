import antropy
import numpy as np
import pytest

import judder
from tests.reference import features as reference
from trials.recordings import load_cwru, load_ims


@pytest.mark.parametrize("m", [1, 2, 3, 5])
@pytest.mark.parametrize("decimals", [1, 15], ids=["quantized", "continuous"])
def test_approximate_entropy_matches_reference_at_small_lengths(rng, m, decimals):
    for n in [*range(m + 1, 70), 511, 512, 513, 1030]:
        x = rng.normal(size=n).round(decimals)
        expected = reference.approximate_entropy(x, m, 0.3)
        assert judder.approximate_entropy(x, m=m, tolerance=0.3) == pytest.approx(
            expected, abs=1e-12
        )


@pytest.mark.parametrize("m", [2, 3])
def test_approximate_entropy_matches_antropy(rng, m):
    x = rng.normal(size=3000)
    assert judder.approximate_entropy(x, m=m) == pytest.approx(antropy.app_entropy(x, m), abs=1e-12)


def test_approximate_entropy_matches_antropy_on_real_recordings(data):
    for x in (load_cwru(211)[:12_000], load_ims()[0]):
        assert judder.approximate_entropy(x) == pytest.approx(antropy.app_entropy(x, 2), abs=1e-12)


def test_approximate_entropy_matches_known_values():
    assert judder.approximate_entropy([1, 0] * 50) == pytest.approx(5.1016e-05, rel=1e-4)
    assert judder.approximate_entropy([1, 2, 3, 4, 5]) == pytest.approx(np.log(3 / 4))


@pytest.mark.parametrize("shifts", [1, 2, 3])
def test_correlated_kurtosis_matches_reference_at_small_lengths(rng, shifts):
    for n in range(4 * shifts, 130):
        x = rng.normal(size=n)
        period = int(rng.integers(1, n // shifts))
        expected = reference.correlated_kurtosis(x, period, shifts)
        assert judder.correlated_kurtosis(x, period, shifts=shifts) == pytest.approx(
            expected, rel=1e-12
        )


def test_correlated_kurtosis_matches_scipy_correlation(rng):
    from scipy.signal import correlate

    x = rng.normal(size=5000)
    expected = correlate(x**2, x**2)[len(x) - 1 + 37] / (x @ x) ** 2
    assert judder.correlated_kurtosis(x, 37) == pytest.approx(expected, rel=1e-10)


def test_correlated_kurtosis_rounds_each_multiple_of_fractional_period():
    x = np.zeros(100)
    x[[10, 20, 31]] = 1
    assert judder.correlated_kurtosis(x, 10.5, shifts=2) == pytest.approx(1 / 27)


def test_features_preserve_batch_shape(rng):
    batch = rng.normal(size=(2, 3, 200))
    assert judder.approximate_entropy(batch)[1, 2] == judder.approximate_entropy(batch[1, 2])
    assert judder.correlated_kurtosis(batch, 9)[1, 2] == judder.correlated_kurtosis(batch[1, 2], 9)
    assert judder.windows(batch, 50, hop=30).shape == (2, 3, 6, 50)
