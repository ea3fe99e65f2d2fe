"""Multivariate VMD, mode separation and mode ranking."""

import numpy as np
import pytest
from scipy import signal, stats
from scipy.io import wavfile

import judder
from judder.datasets import simulate_bearing
from tests.cli.helpers import parse_json_lines, run_command
from tests.helpers import FS, make_tones


def compute_reference_mvmd(x, centers, alpha, n_iter):
    """The iteration on every bin of the mirrored channels."""
    length = x.shape[1]
    spectra = np.fft.rfft(np.hstack([x, x[:, ::-1]]))[:, :length]
    modes = np.zeros((len(centers), *spectra.shape), complex)
    bins = np.arange(length) / 2 / length
    for _ in range(n_iter):
        for k in range(len(centers)):
            modes[k] = (spectra - modes.sum(0) + modes[k]) / (1 + alpha * (bins - centers[k]) ** 2)
            centers[k] = np.average(bins, weights=np.sum(np.abs(modes[k]) ** 2, axis=0))
    return np.fft.irfft(modes, 2 * length)[..., :length]


@pytest.fixture
def channels(rng):
    x = np.array(
        [make_tones(901, 0.05, 0.31), 40 * make_tones(901, 0.2), 0.01 * make_tones(901, 0.31)]
    )
    x = x + rng.normal(0, 0.05, x.shape)
    return x - x.mean(axis=1, keepdims=True)


def test_mvmd_matches_reference(channels):
    actual = judder.mvmd(channels, 1, n_modes=3, init=[0.04, 0.2, 0.33], tol=0, max_iter=40)
    np.testing.assert_allclose(
        actual.modes, compute_reference_mvmd(channels, [0.04, 0.2, 0.33], 2000, 40), atol=1e-4
    )
    np.testing.assert_allclose(actual.modes.sum(axis=0) + actual.residual, channels, atol=1e-9)


def test_mvmd_ignores_constant_channel_and_keeps_batch_items_independent(channels):
    single = judder.vmd(1e-30 * channels[0], 1, n_modes=2)
    batch = judder.mvmd([[1e-30 * channels[0], np.ones(901)], channels[:2]], 1, n_modes=2)
    np.testing.assert_allclose(batch.modes[0, :, 0], single.modes, atol=1e-38)
    np.testing.assert_array_equal(batch.modes[1], judder.mvmd(channels[:2], 1, n_modes=2).modes)
    with pytest.raises(judder.InputError, match="n_channels"):
        judder.mvmd(channels[0], 1, n_modes=2)


def test_adaptive_vmd_finds_components_of_all_channels(rng):
    x = np.array(
        [make_tones(3000, 0.1), make_tones(3000, 0.1, 0.3), make_tones(3000, 0.4)]
    ) + rng.normal(0, 0.2, (3, 3000))
    np.testing.assert_allclose(judder.adaptive_vmd(x, 1).frequencies, [0.1, 0.3, 0.4], atol=2e-3)


@pytest.mark.parametrize("separation", [0.002, 0.006, 0.01, 0.015, 0.019])
def test_adaptive_vmd_separates_close_tones(rng, separation):
    x = (
        make_tones(8000, 0.1, 0.32)
        + 0.7 * make_tones(8000, 0.1 + separation)
        + rng.normal(0, 0.2, 8000)
    )
    actual = judder.adaptive_vmd(x, 1).frequencies
    np.testing.assert_allclose(actual, [0.1, 0.1 + separation, 0.32], atol=separation / 5)


def test_vmd_result_ranks_modes_by_impulsiveness():
    x = simulate_bearing("outer", severity=2) + 2 * make_tones(12_000, 0.4)
    actual = judder.adaptive_vmd(x, FS, period=FS / 107.4)
    order, scores = actual.ranked()
    np.testing.assert_allclose(scores, stats.kurtosis(actual.modes[order], axis=1, fisher=False))
    assert scores[0] > 6
    assert actual.ranked(FS / 107.4)[0][0] == order[0]


def test_decompose_command_accepts_multiple_channels(channels, tmp_path):
    wavfile.write(tmp_path / "a.wav", 1000, channels.T)
    options = "--channel", "all", "--fault-rate", 20, "--json", "-o", tmp_path / "modes"
    run_command("decompose", tmp_path / "a.wav", *options)
    # The second run replaces what the first wrote.
    (actual,) = parse_json_lines(run_command("decompose", tmp_path / "a.wav", *options))
    table = np.loadtxt(actual["data"], delimiter=",", skiprows=1)[:, 1:]
    np.testing.assert_allclose(table.reshape(901, -1, 3).sum(axis=1).T, channels, atol=1e-8)


@pytest.mark.parametrize("separation", [0.01, 0.015, 0.019])
def test_adaptive_vmd_separates_close_resonances(rng, separation):
    centers = [0.2, 0.2 + separation, 0.37]
    bands = (signal.butter(2, [f - 0.002, f + 0.002], "band", fs=1, output="sos") for f in centers)
    x = sum(signal.sosfilt(band, rng.normal(size=12_000)) for band in bands)
    actual = judder.adaptive_vmd(x + rng.normal(0, 0.03, len(x)), 1).frequencies
    np.testing.assert_allclose(actual, centers, atol=separation / 4)
