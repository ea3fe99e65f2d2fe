"""The size of the kernels' thread pool, and a matching pool for Python code."""

import os
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

from judder import _core
from judder.validation import validate_int

_THREAD_NAME_PREFIX = "judder-python"


def set_num_threads(n: int) -> None:
    """Run the kernels on ``n`` threads. Results do not depend on ``n``.

    The default is ``RAYON_NUM_THREADS``, else ``OMP_NUM_THREADS``, else the number of cores.

    Parameters
    ----------
    n : int
        Size of the thread pool, from 1 to 1024. With 1, kernels run on the calling thread.

    See Also
    --------
    get_num_threads : Return the current size.

    Examples
    --------
    >>> set_num_threads(get_num_threads())
    """
    _core.set_num_threads(validate_int(n, "n", 1, 1024))


def get_num_threads() -> int:
    """Return the number of threads that the kernels use.

    Returns
    -------
    int
        Size of the thread pool.

    Examples
    --------
    >>> get_num_threads() >= 1
    True
    """
    return _core.get_num_threads()


def map_on_threads[Item, Output](
    function: Callable[[Item], Output], items: Sequence[Item]
) -> Generator[Output]:
    """`map` on a thread pool, for work in NumPy and the kernels, which release the GIL."""
    is_worker = threading.current_thread().name.startswith(_THREAD_NAME_PREFIX)
    if is_worker or min(len(items), get_num_threads()) <= 1:
        yield from map(function, items)
    else:
        yield from _get_pool(os.getpid(), get_num_threads()).map(function, items)


@lru_cache(maxsize=1)
def _get_pool(process_id: int, thread_count: int) -> ThreadPoolExecutor:
    """Cached, so that threads keep their FFT plans. A forked child has no threads to reuse."""
    return ThreadPoolExecutor(thread_count, _THREAD_NAME_PREFIX, _core.mark_worker_thread)
