import antropy
import numpy as np
import pytest

import judder
from tests.reference import entropy as reference

ENTROPIES = ["approximate", "sample", "multiscale", "fuzzy", "permutation", "dispersion"]


def generate_noise(shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


@pytest.mark.parametrize("length", [5, 6, 40, 512, 513, 1100])
@pytest.mark.parametrize("m", [1, 2, 3])
def test_sample_entropy_matches_definition_with_ties(length, m):
    x = generate_noise(length, length).round(1)
    for tolerance in 0, 0.2, 1:
        expected = reference.sample_entropy(x, m, tolerance)
        actual = judder.sample_entropy(x, m=m, tolerance=tolerance)
        assert actual == pytest.approx(expected, abs=1e-12, nan_ok=True)


def test_sample_entropy_without_matches_is_infinite_or_nan():
    assert judder.sample_entropy([0, 0, 0, 9], tolerance=0.1) == np.inf
    assert np.isnan(judder.sample_entropy([0, 1, 4, 9], tolerance=0.1))


def test_multiscale_entropy_keeps_the_original_tolerance():
    x = generate_noise(1503)
    means = [reference.compute_block_means(x, scale) for scale in range(1, 21)]
    expected = [reference.sample_entropy(values, 2, 0.2 * x.std()) for values in means]
    np.testing.assert_allclose(judder.multiscale_entropy(x), expected, atol=1e-12)


@pytest.mark.parametrize("length", [6, 30, 1200])
@pytest.mark.parametrize(("m", "r"), [(1, 0.2), (2, 0.2), (4, 0.5), (4, 1e-4)])
def test_fuzzy_entropy_matches_definition(length, m, r):
    x = 50 + 3 * generate_noise(length)
    expected = reference.fuzzy_entropy(x, m, r)
    assert judder.fuzzy_entropy(x, m=m, r=r) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("length", [41, 514, 1500])
def test_pattern_entropies_match_definitions_with_ties(length):
    x = generate_noise(length).round(1)
    for order, delay in (2, 1), (3, 1), (5, 3), (8, 1), (20, 2):
        expected = reference.permutation_entropy(x, order, delay)
        actual = judder.permutation_entropy(x, order=order, delay=delay)
        assert actual == pytest.approx(expected, abs=1e-12)
    for m, class_count in (1, 2), (2, 6), (3, 5), (7, 256), (40, 2):
        expected = reference.dispersion_entropy(x, m, class_count)
        actual = judder.dispersion_entropy(x, m=m, n_classes=class_count)
        assert actual == pytest.approx(expected, abs=1e-12)


def test_entropies_match_antropy():
    x = generate_noise(2048)
    assert judder.sample_entropy(x) == pytest.approx(antropy.sample_entropy(x), abs=1e-12)
    bits = antropy.perm_entropy(x, order=4, delay=2)
    assert judder.permutation_entropy(x, order=4, delay=2) == pytest.approx(bits * np.log(2))
    expected = antropy.sample_entropy(reference.compute_block_means(x, 3), tolerance=0.2 * x.std())
    assert judder.multiscale_entropy(x, scales=3)[2] == pytest.approx(expected, abs=1e-12)


@pytest.mark.slow
def test_entropies_match_pysdkit():
    peer = pytest.importorskip("pysdkit.entropy")
    x = generate_noise(2048)
    assert judder.dispersion_entropy(x) == pytest.approx(peer.dispersion_entropy(x, m=2, c=6))
    # pysdkit squares `r`, and has one more short template than the paper.
    assert judder.fuzzy_entropy(x) == pytest.approx(peer.fuzzy_entropy(x, r=0.2**0.5), abs=1e-3)


@pytest.mark.parametrize("name", ENTROPIES)
def test_entropy_takes_batches_and_recordings_in_any_unit(name):
    function = getattr(judder, f"{name}_entropy")
    batch = generate_noise((2, 3, 900))
    expected = np.array([[function(row) for row in rows] for rows in batch])
    np.testing.assert_array_equal(function(batch), expected)
    for scale in 1e-200, 1e100:
        np.testing.assert_allclose(function(scale * (batch + 7)), expected, rtol=1e-6)
    np.testing.assert_array_equal(function(judder.Recording(batch[0], 100)), expected[0])
    recording = judder.Recording([batch[0, 0], np.full(900, 1800)], 100, channels=["x", "rpm"])
    np.testing.assert_array_equal(function(recording), expected[0, 0], strict=True)
    assert np.all(function(np.full(900, 0.1)) == 0)


@pytest.mark.parametrize("name", ENTROPIES)
@pytest.mark.parametrize("x", [[1.0], [], [np.nan] * 100, ["a"] * 100])
def test_entropy_rejects_invalid_signals(name, x):
    with pytest.raises(judder.InputError):
        getattr(judder, f"{name}_entropy")(x)


def test_dispersion_entropy_rejects_too_many_patterns():
    with pytest.raises(judder.InputError, match="`m`"):
        judder.dispersion_entropy(generate_noise(100), m=30)


@pytest.mark.parametrize("name", ENTROPIES)
def test_dmd_features_use_the_selected_entropy(name):
    windows = generate_noise((3, 256))
    transformer = judder.DMDEntropyFeatures(1000, levels=2, entropy=name, scales=3)
    features = transformer.fit_transform(windows)
    assert features.shape == (3, len(transformer.get_feature_names_out()))
    standardized = (windows - windows.mean(axis=1, keepdims=True)) / windows.std(axis=1)[:, None]
    modes = judder.mrdmd(standardized, 1000, levels=2, energy=0.99, solver="banded").modes
    options = {"scales": 3} if name == "multiscale" else {}
    expected = getattr(judder, f"{name}_entropy")(modes, **options).reshape(3, -1)
    is_finite = np.isfinite(expected)
    np.testing.assert_allclose(features[:, :-4][is_finite], expected[is_finite], rtol=1e-5)
    assert np.isfinite(transformer.set_params(r=1e-6).transform(windows)).all()
