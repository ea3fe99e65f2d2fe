import numpy as np
import pytest
from sklearn.linear_model import orthogonal_mp

import judder
from tests.reference import sparse as reference


def make_unit_atoms(rng, count, length):
    atoms = rng.normal(size=(count, length))
    return atoms / np.linalg.norm(atoms, axis=1, keepdims=True)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-10), (np.float32, 1e-3)])
def test_omp_matches_reference_at_small_shapes(rng, dtype, tolerance):
    for length in range(4, 70):
        atoms = rng.normal(size=(rng.integers(3, 80), length)).astype(dtype)
        signals = rng.normal(size=(rng.integers(1, 15), length)).astype(dtype)
        codes = judder.omp(signals, atoms, n_nonzero=3)
        assert codes.coefficients.dtype == codes.residual_norm.dtype == dtype
        for row, signal in enumerate(signals):
            selected, weights, norm = reference.omp(signal.astype(float), atoms.astype(float), 3)
            assert codes.indices[row].tolist() == selected
            np.testing.assert_allclose(codes.coefficients[row], weights, atol=tolerance)
            assert codes.residual_norm[row] == pytest.approx(norm, abs=tolerance)


@pytest.mark.parametrize(
    ("options", "sklearn_options"),
    [({"n_nonzero": 6}, {"n_nonzero_coefs": 6}), ({"max_residual": 3}, {"tol": 9})],
)
def test_omp_matches_scikit_learn(rng, options, sklearn_options):
    atoms = make_unit_atoms(rng, 150, 50)
    signals = rng.normal(size=(300, 50))
    expected = orthogonal_mp(atoms.T, signals.T, **sklearn_options).T
    np.testing.assert_allclose(
        judder.omp(signals, atoms, **options).to_sparse().toarray(), expected, atol=1e-10
    )


def test_omp_distinguishes_atoms_closer_than_float32_precision(rng):
    atoms = make_unit_atoms(rng, 40, 30)
    atoms = np.vstack([atoms, atoms + 1e-9 * rng.normal(size=atoms.shape)])
    signals = rng.normal(size=(50, 30))
    expected = [reference.omp(signal, atoms, 5)[0] for signal in signals]
    assert judder.omp(signals, atoms, n_nonzero=5).indices.tolist() == expected


def test_omp_matches_reference_on_coherent_dictionary(rng):
    atoms = np.cumsum(np.cumsum(rng.normal(size=(200, 40)), axis=1), axis=1)
    signals = np.cumsum(np.cumsum(rng.normal(size=(30, 40)), axis=1), axis=1)
    expected = [reference.omp(signal, atoms, 25)[0] for signal in signals]
    assert judder.omp(signals, atoms, n_nonzero=25).indices.tolist() == expected


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_omp_handles_scaled_duplicate_and_zero_atoms(rng, dtype):
    base = rng.normal(size=(3, 10)) * [[1e-3], [1], [1e3]]
    atoms = np.vstack([np.zeros(10), base, base, -2 * base]).astype(dtype)
    signals = rng.normal(size=(20, 10)).astype(dtype)
    codes = judder.omp(signals, atoms, n_nonzero=6)
    assert np.all(np.sort((codes.indices[:, :3] - 1) % 3) == [0, 1, 2])
    assert np.all(codes.indices[:, :3] > 0)
    assert np.all(codes.indices[:, 3:] == -1)
    residual_norms = np.linalg.norm(signals - codes.reconstruct(), axis=1)
    np.testing.assert_allclose(codes.residual_norm, residual_norms, rtol=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_omp_single_signal_equals_batch_row(rng, dtype):
    atoms = make_unit_atoms(rng, 99, 20).astype(dtype)
    signals = rng.normal(size=(200, 20)).astype(dtype)
    batch, single = (judder.omp(s, atoms, n_nonzero=4) for s in (signals, signals[177]))
    np.testing.assert_array_equal(single.coefficients, batch.coefficients[177])
    assert single.reconstruct().shape == (20,)


@pytest.mark.parametrize("length", [31, 32, 33, 64, 95, 200, 3000])
@pytest.mark.parametrize("separation", [1, 1e-3, 1e-5])
def test_omp_small_call_resolves_near_ties_like_batch(rng, length, separation):
    atoms = rng.normal(size=(7, length)).repeat(5, axis=0) + separation * rng.normal(
        size=(35, length)
    )
    atoms[0] = np.eye(1, length, length - 1)
    atoms *= np.exp(rng.normal(0, 4, (35, 1)))
    signals = rng.normal(size=(20, length)) + 3 * np.eye(1, length, length - 1)
    expected = judder.omp(signals, atoms, n_nonzero=6).indices
    actual = [judder.omp(signal, atoms, n_nonzero=6).indices for signal in signals]
    np.testing.assert_array_equal(actual, expected)


def test_omp_selects_no_atom_within_max_residual():
    codes = judder.omp([[0.1, 0.0], [0.0, 0.0]], np.eye(2), max_residual=0.5)
    assert codes.indices.tolist() == [[-1], [-1]]
    np.testing.assert_allclose(codes.residual_norm, [0.1, 0])


@pytest.mark.parametrize(
    ("signal_shape", "atom_shape", "n_nonzero", "expected_code"),
    [
        ((3, 8), (4, 8), 5, "out_of_range"),
        ((3, 4), (9, 4), 5, "out_of_range"),
        ((3, 8), (4, 9), 2, "invalid_shape"),
        ((0, 8), (4, 8), 2, "too_short"),
        ((3, 8), (0, 8), 2, "too_short"),
        ((3, 8), (4, 8), None, "missing_argument"),
    ],
)
def test_omp_rejects_invalid_input(signal_shape, atom_shape, n_nonzero, expected_code):
    with pytest.raises(judder.InputError) as error:
        judder.omp(np.ones(signal_shape), np.ones(atom_shape), n_nonzero=n_nonzero)
    assert error.value.code == expected_code


def test_ksvd_update_matches_reference_at_small_lengths(rng):
    for length in range(6, 40):
        signals = rng.normal(size=(60, length))
        initial_atoms = rng.normal(size=(5, length))
        learned = judder.ksvd(signals, n_atoms=5, n_nonzero=2, n_iter=1, init=initial_atoms)
        expected = reference.run_ksvd_iteration(signals, initial_atoms, 2, power_steps=2)
        np.testing.assert_allclose(learned.dictionary, expected, atol=1e-9)


def make_sparse_signals(rng, count):
    atoms = make_unit_atoms(rng, 30, 20)
    indices = np.argsort(rng.random((count, 30)))[:, :3]
    signals = np.einsum("ij,ijk->ik", rng.normal(size=(count, 3)), atoms[indices])
    return atoms, signals + rng.normal(0, 0.01, signals.shape)


def test_ksvd_power_iteration_is_as_accurate_as_full_svd(rng):
    _, signals = make_sparse_signals(rng, 300)
    atoms = initial_atoms = make_unit_atoms(rng, 30, 20)
    for _ in range(8):
        atoms = reference.run_ksvd_iteration(signals, atoms, 3)
    error = np.sqrt(np.mean(judder.omp(signals, atoms, n_nonzero=3).residual_norm ** 2) / 20)
    assert (
        judder.ksvd(signals, n_atoms=30, n_nonzero=3, n_iter=8, init=initial_atoms).errors[-1]
        < 1.1 * error
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("count", [1500, 9000], ids=["whole", "mini-batches"])
def test_ksvd_recovers_generating_atoms(rng, count, dtype):
    atoms, signals = make_sparse_signals(rng, count)
    learned = judder.ksvd(signals.astype(dtype), n_atoms=30, n_nonzero=3, n_iter=40)
    assert learned.dictionary.dtype == dtype
    assert np.mean(np.abs(atoms @ learned.dictionary.T).max(axis=1) > 0.99) > 0.85
    norms = judder.omp(signals, learned.dictionary, n_nonzero=3).residual_norm
    assert learned.errors[-1] == pytest.approx(np.sqrt(np.mean(norms**2) / 20), rel=1e-3)


def test_ksvd_replaces_unused_atoms_and_keeps_unit_norm(rng):
    signals = rng.normal(size=(200, 10))
    initial_atoms = np.vstack([np.ones((6, 10)), np.zeros((2, 10))])
    atoms = judder.ksvd(signals, n_atoms=8, n_nonzero=2, init=initial_atoms).dictionary
    assert np.abs(atoms @ atoms.T - np.eye(8)).max() < 0.9
    underdetermined_atoms = judder.ksvd(signals[:3], n_atoms=8, n_nonzero=2).dictionary
    np.testing.assert_allclose(np.linalg.norm(underdetermined_atoms, axis=1), 1)


def test_omp_in_place_dictionary_change_affects_only_later_calls(rng):
    atoms = make_unit_atoms(rng, 30, 8)
    signal = rng.normal(size=8)
    earlier = [judder.omp(signal, atoms, n_nonzero=2) for _ in range(9)]
    before = earlier[0].reconstruct()
    atoms[29] = signal
    assert judder.omp(signal, atoms, n_nonzero=2).indices[0] == 29
    np.testing.assert_array_equal(earlier[-1].reconstruct(), before)
    atoms[3, 4] = np.nan
    with pytest.raises(judder.InputError) as error:
        judder.omp(signal, atoms, n_nonzero=2)
    assert error.value.code == "not_finite"
    assert error.value.values == {"parameter": "dictionary", "index": (3, 4)}
