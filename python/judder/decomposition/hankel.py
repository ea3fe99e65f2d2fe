"""Exact TLS-DMD poles of a signal's Hankel matrix, computed without forming that matrix."""

import threading
from importlib.util import find_spec

import numpy as np

from judder.validation import ComplexArray, FloatArray

# An eigenproblem of this order takes about 5 GB and a few minutes.
MAX_MATRIX_ORDER = 12_288
# Up to this order, LAPACK returns too quickly to delay Ctrl-C noticeably.
MAX_IN_PROCESS_ORDER = 1100
# Eigenvalues below this fraction of the largest are rounding error.
RANK_TOLERANCE = 1e-13


def compute_matrix_order(length: int, delays: int) -> int:
    """Return the size of the eigenproblem: the shorter side of the stacked snapshot matrix."""
    return min(delays + 1, length - delays)


def compute_exact_poles(
    signal: FloatArray, delays: int, energy: float, rank: int | None
) -> ComplexArray:
    """Return the real poles, and the upper member of each conjugate pair."""
    if compute_matrix_order(len(signal), delays) <= MAX_IN_PROCESS_ORDER:
        return _solve_poles(signal, delays, energy, rank)
    import multiprocessing

    # Only the main thread receives Ctrl-C, and a pool's worker may not start a process.
    # A NumPy-only installation has no loky to start one with.
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or multiprocessing.parent_process() or not find_spec("loky"):
        return _solve_poles(signal, delays, energy, rank)
    from judder.decomposition.child_process import run_in_child_process

    # LAPACK cannot be interrupted, and a thread left inside it can hang the interpreter's exit.
    try:
        return run_in_child_process(_solve_poles, signal, delays, energy, rank)
    except EOFError, ConnectionError:
        message = "the exact solver's process was killed; set `solver` to 'banded'"
        raise ChildProcessError(message) from None


def _solve_poles(signal: FloatArray, delays: int, energy: float, rank: int | None) -> ComplexArray:
    """Return eig(pinv(U1) U2), where [U1; U2] are the leading left singular vectors of [X; Y]."""
    column_count = len(signal) - delays
    max_rank = min(delays, column_count)
    if column_count <= delays + 1:
        gram = _compute_hankel_gram(signal, column_count + 1)
        values, vectors = _compute_leading_eigenpairs(
            gram[:-1, :-1] + gram[1:, 1:], energy, rank, max_rank
        )
        vectors = vectors / np.sqrt(values)
        projected = vectors.T @ gram[:-1]
        normal = projected[:, :-1] @ vectors
        cross = projected[:, 1:] @ vectors
    else:
        # X and Y share all rows but two, so [X; Y] is delays + 1 distinct rows, weighted.
        weights = np.pad(np.full(delays - 1, np.sqrt(2)), 1, constant_values=1)[:, None]
        gram = weights * _compute_hankel_gram(signal, delays + 1) * weights.T
        left = _compute_leading_eigenpairs(gram, energy, rank, max_rank)[1] / weights
        normal = left[:-1].T @ left[:-1]
        cross = left[:-1].T @ left[1:]
    normal[np.diag_indices_from(normal)] += 1e-15
    poles = np.linalg.eigvals(np.linalg.solve(normal, cross)).astype(complex)
    # A pole at zero models a single sample. A small offset keeps its growth rate finite.
    poles[np.abs(poles) < 1e-12] = 1e-12
    return poles[~np.signbit(poles.imag) | (poles.imag == 0)]


def _compute_hankel_gram(signal: FloatArray, row_count: int) -> FloatArray:
    """Return ``H @ H.T`` for ``H[i, j] = signal[i + j]``, by a recurrence along each diagonal."""
    column_count = len(signal) - row_count + 1
    head = signal[: row_count - 1]
    tail = signal[column_count:]
    gram = np.empty((row_count, row_count))
    gram[0] = gram[:, 0] = np.correlate(signal, signal[:column_count])
    np.matmul(np.column_stack([tail, -head]), np.vstack([tail, head]), out=gram[1:, 1:])
    for row in range(1, row_count):
        gram[row, 1:] += gram[row - 1, :-1]
    return gram


def _compute_leading_eigenpairs(
    gram: FloatArray, energy: float, rank: int | None, max_rank: int
) -> tuple[FloatArray, FloatArray]:
    values, vectors = np.linalg.eigh(gram)
    values = values[::-1]
    if rank is None:
        rank = int(np.searchsorted(np.cumsum(values.clip(0)), energy * values.sum())) + 1
    rank = min(rank, max_rank, int(np.count_nonzero(values > RANK_TOLERANCE * values[0])))
    return values[:rank], np.ascontiguousarray(vectors[:, ::-1][:, :rank])
