import numpy as np
from scipy.linalg import hankel


def vmd(x, centers, alpha=2000.0, tau=0.0, dc=False, tol=1e-7, max_iter=500):
    """Iterate on every bin of the mirrored signal. Return modes, centers and iteration count."""
    n = len(x)
    x = x if dc else x - x.mean()
    spectrum = np.fft.rfft(np.concatenate([x, x[::-1]]))[:n]
    f = np.arange(n) / (2 * n)
    centers = np.array(centers, float)
    modes = np.zeros((len(centers), n), complex)
    multiplier = np.zeros(n, complex)
    for sweep in range(1, max_iter + 1):
        old = modes.copy()
        for k in range(len(centers)):
            others = modes.sum(axis=0) - modes[k]
            modes[k] = (spectrum - others + multiplier / 2) / (1 + alpha * (f - centers[k]) ** 2)
            if not (dc and k == 0):
                centers[k] = np.average(f, weights=np.abs(modes[k]) ** 2)
        multiplier += tau * (spectrum - modes.sum(axis=0))
        if sweep > 1:
            change = np.sum(abs(modes - old) ** 2, axis=1) / np.sum(abs(old) ** 2, axis=1)
            if change.sum() < tol:
                break
    order = np.argsort(centers)
    return np.fft.irfft(modes[order], 2 * n)[:, :n], centers[order], sweep


def build_hankel_matrix(x, delays):
    return hankel(x[:delays], x[delays - 1 :])


def compute_dmd_eigenvalues(x, rank, delays, total_least_squares=True):
    h = build_hankel_matrix(x - x.mean(), delays)
    earlier, later = h[:, :-1], h[:, 1:]
    basis_from = np.vstack([earlier, later]) if total_least_squares else earlier
    right = np.linalg.svd(basis_from, full_matrices=False)[2][:rank].T
    return np.linalg.eigvals(np.linalg.pinv(earlier @ right) @ (later @ right))


def build_vandermonde_matrix(eigenvalues, n):
    start = np.where(np.abs(eigenvalues) > 1, n - 1, 0)
    return eigenvalues ** (np.arange(n)[:, None] - start)
