import numpy as np


def omp(signal, atoms, n_nonzero, max_residual=0.0):
    normalized = atoms / np.linalg.norm(atoms, axis=1, keepdims=True)
    selected = []
    weights = np.zeros(0)
    residual = signal
    while len(selected) < n_nonzero and np.linalg.norm(residual) > max_residual:
        selected.append(int(np.argmax(np.abs(normalized @ residual))))
        weights = np.linalg.lstsq(atoms[selected].T, signal)[0]
        residual = signal - weights @ atoms[selected]
    return selected, weights, np.linalg.norm(residual)


def run_ksvd_iteration(signals, atoms, n_nonzero, power_steps=None):
    """Encode once and update every atom, by SVD or by power iteration from the old atom."""
    atoms = atoms / np.linalg.norm(atoms, axis=1, keepdims=True)
    codes = np.zeros((len(signals), len(atoms)))
    for code, signal in zip(codes, signals, strict=True):
        selected, weights, _ = omp(signal, atoms, n_nonzero)
        code[selected] = weights
    for k in range(len(atoms)):
        uses_atom = codes[:, k] != 0
        error = (
            signals[uses_atom] - codes[uses_atom] @ atoms + np.outer(codes[uses_atom, k], atoms[k])
        )
        if power_steps is None:
            atoms[k] = np.linalg.svd(error)[2][0]
            codes[uses_atom, k] = error @ atoms[k]
        for _ in range(power_steps or 0):
            direction = codes[uses_atom, k] @ error
            atoms[k] = direction / np.linalg.norm(direction)
            codes[uses_atom, k] = error @ atoms[k]
    return atoms
