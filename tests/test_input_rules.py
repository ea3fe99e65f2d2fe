"""The rules that every function applies to its arrays."""

import numpy as np
import pandas as pd
import pytest

import judder
from tests.helpers import make_tones

ATOMS = np.random.default_rng(1).normal(size=(20, 307))
# Each function returns an array, paired with the power of the input's scale that it scales by.
FUNCTIONS = {
    "vmd": (lambda x: judder.vmd(x, np.int64(1), n_modes=np.int32(2)).modes, 1),
    "vmd sweeps": (lambda x: judder.vmd(x, 1, n_modes=3).n_iter, 0),
    "adaptive_vmd": (lambda x: judder.adaptive_vmd(x, 1, n_wolves=5, n_generations=2).modes, 1),
    "entropy": (lambda x: judder.approximate_entropy(x, m=np.uint8(2)), 0),
    "kurtosis": (lambda x: judder.correlated_kurtosis(x, np.int16(7)), 0),
    "omp": (lambda x: judder.omp(x, ATOMS, n_nonzero=np.int64(3)).coefficients, 1),
    "exact dmd": (lambda x: judder.tls_dmd(x, 1, solver="exact").reconstruct(), 1),
    "banded dmd": (lambda x: judder.tls_dmd(x, 1, solver="banded").reconstruct(), 1),
    "mrdmd": (lambda x: judder.mrdmd(x, 1, levels=np.int8(2)).modes, 1),
    "envelope": (lambda x: judder.envelope_spectrum(x, 1).amplitudes, 1),
    "indicators": (lambda x: judder.indicators(x, 1).peak, 1),
}
parametrize_functions = pytest.mark.parametrize(
    "function", [f for f, _ in FUNCTIONS.values()], ids=FUNCTIONS
)
# Integers, which every dtype represents exactly, and a prime length.
SIGNAL = np.round(100 * make_tones(307, 0.1, 0.31) + np.random.default_rng(0).normal(0, 5, 307))


def make_unaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), offset=1)


@parametrize_functions
@pytest.mark.parametrize(
    "convert",
    [
        list,
        pd.Series,
        lambda x: pd.Series(x, dtype="Float64"),
        lambda x: x.astype(np.int16),
        lambda x: x.astype(np.float32),
        lambda x: x.astype(">f8"),
        lambda x: np.repeat(x, 2)[::2],
        lambda x: x[::-1].copy()[::-1],
        lambda x: np.frombuffer(x.tobytes()),
        make_unaligned,
        np.ma.masked_invalid,
    ],
)
def test_result_is_independent_of_array_type(function, convert):
    np.testing.assert_array_equal(function(convert(SIGNAL)), function(SIGNAL))


@pytest.mark.parametrize(("function", "power"), FUNCTIONS.values(), ids=FUNCTIONS)
@pytest.mark.parametrize("scale", [1e-120, 1e-6, 1e6, 1e120])
def test_result_scales_with_signal(function, power, scale):
    expected = function(SIGNAL)
    actual = np.asarray(function(SIGNAL * scale)) / scale**power
    np.testing.assert_allclose(actual, expected, atol=1e-6 * np.abs(expected).max())


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_ksvd_dictionary_is_scale_invariant(rng, scale):
    signals = rng.normal(size=(100, 8))
    unscaled, scaled = (judder.ksvd(signals * s, n_atoms=10, n_nonzero=2) for s in (1, scale))
    np.testing.assert_allclose(scaled.dictionary, unscaled.dictionary, atol=1e-9)
    np.testing.assert_allclose(scaled.errors, unscaled.errors * scale)


@parametrize_functions
@pytest.mark.parametrize("invalid_value", [np.nan, np.inf, -np.inf, 1j, np.ma.masked], ids=str)
def test_error_reports_first_invalid_sample(function, invalid_value):
    x = (
        np.ma.array(SIGNAL.copy())
        if invalid_value is np.ma.masked
        else SIGNAL.astype(np.result_type(invalid_value, 1.0))
    )
    x[[41, 200]] = invalid_value
    with pytest.raises(judder.InputError, match="index 41") as caught:
        function(x)
    assert caught.value.values["index"] == 41


def test_error_reports_row_and_column_in_batch():
    batch = np.ones((3, 50))
    batch[2, 7] = np.nan
    with pytest.raises(ValueError, match=r"index \(2, 7\)"):
        judder.ksvd(batch, n_atoms=2, n_nonzero=1)


@parametrize_functions
@pytest.mark.parametrize(
    ("x", "expected_code", "expected_message"),
    [
        (SIGNAL[:, None], "invalid_shape", r"\(307, 1\).*ravel"),
        (SIGNAL[:1], "too_short", r"\(1,\).*too short"),
        ([], "too_short", "empty"),
        (3.0, "invalid_shape", "single value"),
        ([[1.0, 2.0], [3.0]], "invalid_shape", "equal length"),
        (["a"] * 307, "invalid_type", "numbers"),
    ],
    ids=["column", "short", "empty", "scalar", "ragged", "text"],
)
def test_invalid_shape_error_states_remedy(function, x, expected_code, expected_message):
    with pytest.raises(judder.InputError, match=expected_message) as caught:
        function(x)
    assert caught.value.code == expected_code


@parametrize_functions
@pytest.mark.parametrize("level", [0.0, 0.1, -1e9])
def test_constant_signal_gives_finite_result(function, level):
    assert np.isfinite(function(np.full(307, level))).all()


def test_constant_signal_has_no_modes_and_zeros_no_dictionary():
    assert not judder.vmd(np.full(99, 0.1), 1, n_modes=2).modes.any()
    assert len(judder.tls_dmd(np.full(99, 0.1), 1).eigenvalues) == 0
    with pytest.raises(judder.InputError, match="zero"):
        judder.ksvd(np.zeros((9, 4)), n_atoms=2, n_nonzero=1)


@pytest.mark.parametrize(
    "call",
    [
        lambda make_zeros: judder.vmd(make_zeros(300_000_000), 1, n_modes=2),
        lambda make_zeros: judder.approximate_entropy(make_zeros(6_000_000)),
        lambda make_zeros: judder.tls_dmd(make_zeros(3_000_000), 1),
        lambda make_zeros: judder.adaptive_vmd(make_zeros(6_000_000), 1),
        lambda make_zeros: judder.vmd(make_zeros(10_000_000), 1, n_modes=256),
        lambda make_zeros: judder.FaultClassifier(1).fit(make_zeros((4, 3_000_000)), [0, 0, 1, 1]),
    ],
)
def test_size_over_limit_raises_error(call):
    with pytest.raises(judder.InputError) as caught:
        call(lambda shape: np.broadcast_to(0.0, shape))
    assert caught.value.code == "too_large"
