import numpy as np
import pytest

import judder
from judder.datasets import tones_and_bursts
from judder.decomposition.grey_wolf import run_grey_wolf_search
from judder.signal.components import find_spectral_components
from trials.recordings import load_cwru


@pytest.mark.parametrize("frequencies", [(120, 230, 400), (70, 310, 190), (440, 360, 100)])
@pytest.mark.parametrize(("variance", "min_successes"), [(0.1, 18), (1, 18), (10, 14)])
def test_adaptive_vmd_finds_three_components_of_paper_signal(frequencies, variance, min_successes):
    def has_expected_modes(seed):
        x = tones_and_bursts(noise_variance=variance, frequencies=frequencies, rng=seed)
        actual = judder.adaptive_vmd(x, 1024).frequencies
        return len(actual) == 3 and np.abs(actual - sorted(frequencies)).max() < 15

    assert sum(map(has_expected_modes, range(20))) >= min_successes


@pytest.mark.parametrize("recording_id", [105, 211, 224, 236])
def test_adaptive_vmd_mode_count_is_stable_on_real_recording(data, recording_id):
    windows = judder.windows(load_cwru(recording_id), 2048)[:20]
    counts = np.array([judder.adaptive_vmd(window, 12_000).n_modes for window in windows])
    assert np.mean(np.abs(counts - np.median(counts)) <= 1) >= 0.8
    assert 2 < np.median(counts) < 10


def test_find_spectral_components_ignores_slope_of_colored_noise(rng):
    for _ in range(20):
        noise = np.convolve(rng.normal(size=2048), 0.8 ** np.arange(40), "same")
        assert np.all(find_spectral_components(noise)[:, 0] < 0.06)


def compute_kurtosis_correlation(x, mode):
    return np.mean(mode**4) / np.mean(mode**2) ** 2 * abs(np.corrcoef(x, mode)[0, 1])


def test_adaptive_vmd_objectives_match_definitions():
    x = tones_and_bursts()
    definitions = {
        "correlated_kurtosis": lambda r: (
            -max(
                judder.correlated_kurtosis(mode, np.ceil(1024 / f))
                for mode, f in zip(r.modes, r.frequencies, strict=True)
            )
        ),
        "kurtosis_correlation": lambda r: -max(compute_kurtosis_correlation(x, m) for m in r.modes),
        "energy_loss": lambda r: r.residual.var() / x.var(),
    }
    for name, definition in definitions.items():
        built_in, custom = (
            judder.adaptive_vmd(x, 1024, objective=objective, n_wolves=8, n_generations=4)
            for objective in (name, definition)
        )
        np.testing.assert_allclose(built_in.history, custom.history, rtol=1e-9)
        assert built_in.history[-1] == pytest.approx(definition(built_in))


def test_adaptive_vmd_uses_supplied_period():
    x = tones_and_bursts()
    result = judder.adaptive_vmd(x, 1024, objective="correlated_kurtosis", period=307, n_wolves=5)
    assert -result.history[-1] == pytest.approx(judder.correlated_kurtosis(result.modes, 307).max())


def test_adaptive_vmd_equals_vmd_with_selected_settings():
    x = tones_and_bursts()
    result = judder.adaptive_vmd(x, 1024, n_modes=4, alpha=(500, 900))
    assert result.n_modes == 4
    assert 500 <= result.alpha <= 900
    np.testing.assert_array_equal(
        result.modes, judder.vmd(x, 1024, n_modes=4, alpha=result.alpha, init=result.init).modes
    )


def test_grey_wolf_search_minimizes_quadratic(rng):
    best, history = run_grey_wolf_search(
        lambda points: ((points - [0.3, 0.8]) ** 2).sum(axis=1),
        2,
        n_wolves=30,
        n_generations=30,
        rng=rng,
    )
    np.testing.assert_allclose(best, [0.3, 0.8], atol=0.01)
    assert np.all(np.diff(history) <= 0)
