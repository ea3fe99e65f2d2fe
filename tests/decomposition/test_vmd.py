import numpy as np
import pytest
from vmdpy import VMD

import judder
from tests.helpers import make_tones
from tests.reference import decomposition as reference
from trials.agreement import compute_relative_error


def assert_matches_full_iteration(x, n_modes, tolerance=1e-5, **options):
    result = judder.vmd(x, 1.0, n_modes=n_modes, init="uniform", **options)
    modes, centers, sweeps = reference.vmd(x, np.arange(n_modes) / (2 * n_modes), **options)
    assert result.n_iter == sweeps
    assert max(map(compute_relative_error, result.modes, modes, strict=True)) < tolerance
    np.testing.assert_allclose(result.frequencies, centers, atol=tolerance)


@pytest.mark.parametrize("options", [{}, {"tau": 0.5}, {"dc": True}])
def test_vmd_matches_reference_at_small_lengths(rng, options):
    for n in range(8, 70):
        x = rng.normal(1, 1, n)
        assert_matches_full_iteration(x, 2, 1e-9, alpha=100.0, max_iter=20, **options)


@pytest.mark.parametrize("n", [1538, 4099])
@pytest.mark.parametrize(("n_modes", "alpha"), [(2, 200.0), (6, 2000.0), (10, 10000.0)])
def test_vmd_interpolated_gains_match_reference(rng, n, n_modes, alpha):
    x = np.convolve(rng.normal(size=n), rng.normal(size=20), "same")
    assert_matches_full_iteration(x, n_modes, alpha=alpha)


@pytest.mark.parametrize("noise", [0, 1e-3, 0.3])
@pytest.mark.parametrize("n_modes", [1, 2, 4])
@pytest.mark.parametrize("frequencies", [(0.1234,), (0.125, 0.3), (0.01, 0.013, 0.4871)])
def test_vmd_matches_reference_on_tones(rng, frequencies, n_modes, noise):
    x = make_tones(6000, *frequencies) + rng.normal(0, noise, 6000)
    assert_matches_full_iteration(x, n_modes, max_iter=200)


def test_vmd_lagrange_multiplier_matches_reference_on_long_signal(rng):
    x = make_tones(5000, 0.05, 0.2) + rng.normal(0, 0.1, 5000)
    assert_matches_full_iteration(x, 3, tau=0.3, max_iter=100)


def test_vmd_matches_vmdpy(vibration, request):
    x = vibration[:1538] - vibration[:1538].mean()
    expected, _, centers = VMD(x, 2000, 0.0, 6, False, 1, 0.0)
    result = judder.vmd(x, 1.0, n_modes=6, init="uniform", tol=0, max_iter=498)
    # vmdpy fills the Nyquist bin, which a mirrored signal lacks, with a copy of its neighbor.
    nyquist = (-1.0) ** np.arange(len(x))
    expected = expected[np.argsort(centers[-1])]
    nyquist_error = np.outer((expected - result.modes) @ nyquist / len(x), nyquist)
    assert compute_relative_error(result.modes, expected - nyquist_error) < 1e-5
    if request.node.callspec.params["vibration"] != "simulated":
        # The recordings have negligible energy in that bin.
        assert compute_relative_error(result.modes, expected) < 1e-5


def test_vmd_batch_equals_individual_calls(rng):
    batch = rng.normal(size=(2, 3, 1009))
    result = judder.vmd(batch, 100, n_modes=3)
    single = judder.vmd(batch[1, 2], 100, n_modes=3)
    np.testing.assert_array_equal(result.modes[1, 2], single.modes)
    assert result.n_iter[1, 2] == single.n_iter
    np.testing.assert_allclose(result.modes.sum(axis=-2) + result.residual, batch, atol=1e-12)


def test_vmd_assigns_offset_to_mode_only_with_dc():
    x = make_tones(2000, 0.1, 0.3)
    shifted = judder.vmd(x + 50, 1, n_modes=2)
    np.testing.assert_allclose(shifted.modes, judder.vmd(x, 1, n_modes=2).modes, atol=1e-9)
    assert shifted.residual.mean() == pytest.approx(50, abs=0.01)
    with_dc = judder.vmd(x + 50, 1, n_modes=3, dc=True)
    np.testing.assert_allclose(with_dc.frequencies, [0, 0.1, 0.3], atol=1e-3)
    assert with_dc.modes[0].mean() == pytest.approx(50, abs=0.01)


def test_vmd_init_is_in_hz():
    result = judder.vmd(make_tones(2000, 0.1, 0.2, 0.4), 1000, n_modes=1, alpha=1e4, init=[390])
    assert result.frequencies[0] == pytest.approx(400, abs=1)


def test_vmd_zero_tolerance_runs_max_iter():
    result = judder.vmd(make_tones(500, 0.1), 1, n_modes=1, tol=0, max_iter=77)
    assert (result.n_iter, result.converged) == (77, False)


@pytest.mark.parametrize(
    "options",
    [
        {"tau": 4},
        {"alpha": 0},
        {"init": "random"},
        {"init": [0.1]},
        {"init": [0.1, 0.7]},
        {"tol": -1},
    ],
)
def test_vmd_error_names_invalid_option(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        judder.vmd(make_tones(100, 0.1), 1, n_modes=2, **options)


@pytest.mark.parametrize("frequencies", [(2, 24, 288), (100, 122, 400), (300, 280, 50)])
def test_default_init_finds_weak_tone_beside_strong_tone(frequencies):
    tones = np.cos(2 * np.pi * np.outer(frequencies, np.arange(5000) / 1000))
    noise = np.array([np.random.default_rng(seed).normal(0, 0.1, 5000) for seed in range(20)])
    result = judder.vmd([1, 1 / 4, 1 / 16] @ tones + noise, 1000, n_modes=3)
    assert (np.abs(result.frequencies - sorted(frequencies)) < 2).all()
