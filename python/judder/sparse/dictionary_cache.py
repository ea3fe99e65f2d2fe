"""A per-thread cache of the last dictionary prepared for OMP, for sequences of small calls."""

import threading

from judder import _core
from judder.validation import FloatArray, require_finite

# With its Gram matrix, a cached dictionary takes at most about 40 MB in each thread.
MAX_CACHED_VALUES = 1 << 20
MAX_CACHED_ATOMS = 2048


class _DictionaryCache(threading.local):
    entry: tuple[FloatArray, _core.Dictionary] | None = None
    # Gram rows computed on demand so far.
    step_count = 0


_cache = _DictionaryCache()


def prepare_dictionary(
    atoms: FloatArray, n_signals: int, n_nonzero: int
) -> tuple[FloatArray, _core.Dictionary]:
    """Return a read-only copy of the atoms, and the kernel's dictionary built from it.

    Building it costs more than encoding a few signals, so it is reused while the values match.
    """
    entry = _cache.entry
    step_count = n_signals * n_nonzero
    if (
        entry is None
        or entry[0].shape != atoms.shape
        or not _core.is_bitwise_equal(entry[0], atoms)
    ):
        require_finite(atoms, "dictionary")
        _cache.step_count = 0
        atoms = atoms.copy()
        atoms.flags.writeable = False
        entry = atoms, _core.Dictionary(atoms, _should_precompute_gram(step_count, atoms))
    elif _should_precompute_gram(
        _cache.step_count + step_count, atoms
    ) and not _should_precompute_gram(_cache.step_count, atoms):
        entry = entry[0], _core.Dictionary(entry[0], True)
    _cache.step_count += step_count
    is_cacheable = n_signals < len(atoms) <= MAX_CACHED_ATOMS and atoms.size <= MAX_CACHED_VALUES
    _cache.entry = entry if is_cacheable else None
    return entry


def _should_precompute_gram(step_count: int, atoms: FloatArray) -> bool:
    """A row computed on demand costs about three times as much as a precomputed one."""
    return 3 * step_count > len(atoms)
