"""Run each kernel once against its reference, for emulated CPUs and fresh wheels.

Usage: python -m tests.smoke [expected instruction set]
"""

import sys

import numpy as np

import judder
from tests.reference import cyclic, decomposition, features, sparse


def main():
    assert sys.argv[1:] in ([], [judder.SIMD_LEVEL]), judder.SIMD_LEVEL
    rng = np.random.default_rng(0)
    x = np.sin(0.7 * np.arange(600)) + rng.normal(0, 0.05, 600)
    atoms = rng.normal(size=(40, 20))
    modes = judder.vmd(x, 1, n_modes=2, alpha=200, init=[0.1, 0.3], max_iter=30).modes
    np.testing.assert_allclose(
        modes, decomposition.vmd(x, [0.1, 0.3], 200, max_iter=30)[0], atol=1e-6
    )
    assert (
        judder.omp(x[:20], atoms, n_nonzero=4).indices.tolist() == sparse.omp(x[:20], atoms, 4)[0]
    )
    learned = judder.ksvd(x.reshape(-1, 20), n_atoms=2, n_nonzero=2, n_iter=1, init=atoms[:2])
    np.testing.assert_allclose(
        learned.dictionary, sparse.run_ksvd_iteration(x.reshape(-1, 20), atoms[:2], 2, 2)
    )
    np.testing.assert_allclose(
        judder.approximate_entropy(x, tolerance=0.2), features.approximate_entropy(x, 2, 0.2)
    )
    np.testing.assert_allclose(
        judder.correlated_kurtosis(x, 9), features.correlated_kurtosis(x, 9, 1)
    )
    for solver in "exact", "banded":
        np.testing.assert_allclose(
            judder.tls_dmd(x, 2 * np.pi, solver=solver).frequencies[0], 0.7, atol=1e-3
        )
    resampled = judder.resample_by_angle(
        np.sin(0.1 * np.arange(600)), 1, rpm=0.6, samples_per_turn=50
    )
    np.testing.assert_allclose(resampled[50:250], np.sin(0.2 * np.arange(50, 250)), atol=1e-3)
    coherence = judder.spectral_coherence(x, 1, max_rate=0.1, window_length=32).coherence
    np.testing.assert_allclose(
        coherence[:, 1:], cyclic.compute_coherence(x, 0.1, 32, coherence.shape[1])[:, 1:], atol=2e-3
    )
    print(f"all kernels agree on {judder.SIMD_LEVEL}")


if __name__ == "__main__":
    main()
