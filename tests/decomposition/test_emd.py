import numpy as np
import pytest
from scipy.io import wavfile

import judder
from judder.report.modes import write_modes
from tests.reference import emd as reference

FS = 2000
TIMES = np.arange(2000) / FS
TONES = np.array([np.cos(2 * np.pi * 210.3 * TIMES), 2 * np.sin(2 * np.pi * 31.4 * TIMES)])
METHODS = pytest.mark.parametrize("decompose", [judder.emd, judder.ceemdan])


def generate_noise(*shape):
    return np.random.default_rng(5).normal(size=shape)


@pytest.mark.parametrize("length", [2, 5, 17, 64, 65, 66, 129, 1000])
@pytest.mark.parametrize("n_siftings", [1, 10])
def test_emd_matches_reference(length, n_siftings):
    x = generate_noise(length)
    actual = judder.emd(x, 1, n_siftings=n_siftings).modes
    np.testing.assert_allclose(actual, reference.emd(x, n_siftings), atol=1e-9)


def test_emd_matches_reference_on_plateaus():
    x = np.clip(np.round(4 * TONES[1] + TONES[0]), -6, 6)
    actual = judder.emd(x, 1, max_modes=1, n_siftings=1).modes[0]
    np.testing.assert_allclose(actual, reference.extract_mode(x, 1), atol=1e-9)


@pytest.mark.parametrize("n_trials", [1, 4, 7])
def test_ceemdan_matches_reference(n_trials):
    x = generate_noise(200)
    actual = judder.ceemdan(x, 1, n_trials=n_trials, noise_ratio=0.3, rng=2).modes
    np.testing.assert_allclose(actual, reference.ceemdan(x, n_trials, 0.3, 2), atol=1e-6)


def test_emd_matches_pyemd_away_from_the_ends():
    x = TONES.sum(axis=0)
    expected = pytest.importorskip("PyEMD").EMD(FIXE=10).emd(x, max_imf=2)
    actual = judder.emd(x, FS).modes
    np.testing.assert_allclose(actual[:2, 400:-400], expected[:2, 400:-400], atol=0.01)


def test_emd_separates_tones_from_trend():
    result = judder.emd(TONES.sum(axis=0) + 5 + TIMES, FS)
    np.testing.assert_allclose(result.frequencies[:2], [210.3, 31.4], atol=0.5)
    np.testing.assert_allclose(result.modes[:2, 200:-200], TONES[:, 200:-200], atol=0.1)


def test_ceemdan_separates_burst_that_emd_mixes():
    x = TONES[1] + 0.3 * TONES[0] * (abs(TIMES - 0.5) < 0.15)

    def compute_tone_correlation(result):
        return max(np.corrcoef(mode, TONES[1])[0, 1] for mode in result.modes)

    assert compute_tone_correlation(judder.emd(x, FS)) < 0.9
    assert compute_tone_correlation(judder.ceemdan(x, FS)) > 0.98


@METHODS
def test_batch_rows_match_single_signals_and_sum_to_input(decompose):
    batch = np.array([generate_noise(300), TONES[1, :300], np.ones(300), TIMES[:300]])
    result = decompose(batch.reshape(2, 2, -1), FS)
    np.testing.assert_allclose(
        result.modes.sum(axis=-2) + result.residual, batch.reshape(2, 2, -1), atol=1e-12
    )
    assert result.n_modes[1].tolist() == [0, 0]
    for index, x in zip(np.ndindex(2, 2), batch, strict=True):
        single = decompose(x, FS)
        np.testing.assert_array_equal(result.modes[index][: single.n_modes], single.modes)
        assert not result.modes[index][single.n_modes :].any()


@METHODS
@pytest.mark.parametrize("scale", [2.0**-700, 2.0**500])
def test_modes_scale_with_signal(decompose, scale):
    x = generate_noise(200)
    actual, expected = decompose(scale * x, 1), decompose(x, 1)
    np.testing.assert_array_equal(actual.modes / scale, expected.modes)
    np.testing.assert_array_equal(actual.frequencies, expected.frequencies)


def test_ceemdan_depends_on_seed_but_not_on_thread_count():
    x = generate_noise(500)
    previous_count = judder.get_num_threads()
    results = []
    try:
        for thread_count in (1, 3):
            judder.set_num_threads(thread_count)
            results.append(judder.ceemdan(x, 1).modes)
    finally:
        judder.set_num_threads(previous_count)
    np.testing.assert_array_equal(*results)
    assert not np.allclose(judder.ceemdan(x, 1, rng=1).modes[0], results[0][0])


@pytest.mark.parametrize(
    "options", [{"n_trials": 0}, {"noise_ratio": 0}, {"max_modes": 65}, {"n_siftings": 0}]
)
def test_invalid_option_is_named(options):
    with pytest.raises(judder.InputError, match=f"`{next(iter(options))}`"):
        judder.ceemdan(TONES[0], FS, **options)


@METHODS
def test_file_matches_recording_and_is_exported(decompose, tmp_path):
    path = tmp_path / "tones.wav"
    wavfile.write(path, FS, TONES.sum(axis=0).astype(np.float32))
    result = judder.decompose_file(path, method=decompose.__name__, n_modes=2)
    expected = decompose(judder.read(path), max_modes=2)
    np.testing.assert_array_equal(result.decomposition.modes, expected.modes)
    write_modes(result, tmp_path / "modes.png", tmp_path / "modes.csv")
    assert (tmp_path / "modes.csv").read_text().startswith("time (s),mode_0,mode_1,residual\n")


def test_trend_has_no_modes_and_plots_its_residual():
    result = judder.emd(TIMES, FS)
    assert result.modes.shape == (0, len(TIMES))
    assert judder.plot(result).axes[0].get_ylabel() == "residual"
