"""Execution of a job on local threads, local processes or a Dask cluster."""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

from judder.batch.cluster import WORKER_DIED_MESSAGE, map_on_cluster, open_client
from judder.batch.sources import FileSource
from judder.errors import USER_ERRORS, format_error
from judder.io.directories import expand_paths
from judder.io.recordings import Reader
from judder.threads import get_num_threads, map_on_threads
from judder.validation import FilePath

# From this file count, starting processes costs less than the threads' contention for the GIL.
MIN_FILES_FOR_PROCESSES = 100
MAX_PROCESS_COUNT = 16

_PENDING_JOBS_PER_PROCESS = 4
_THREAD_COUNT_VARIABLES = (
    "RAYON_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
)


def map_files[Output](
    job: Callable[[str, FileSource], Output],
    files: Iterable[FilePath] | FilePath,
    reader: Reader,
    *,
    on_error: Callable[[str, str], Output],
    glob: str | None = None,
    scheduler: Any = None,
    postprocess: Callable[[Output, int], Output] | None = None,
    on_result: Callable[[Output], object] | None = None,
) -> list[Output]:
    """Run ``job(path, source)`` on each file, and return the results in the order of ``files``.

    Directories are expanded with ``glob``. If a job raises a user error or kills its workers, its
    result is ``on_error(path, message)``. With a ``scheduler``, both callables must be picklable.
    As soon as a result and all earlier ones are complete, ``postprocess(result, index)`` replaces
    it, for example to release memory, and ``on_result`` is called with it.
    """
    paths = expand_paths(files, glob)
    # A cluster's workers have another working directory.
    source = FileSource(reader, paths, "" if scheduler is None else os.getcwd())
    outputs: Generator[Any] = map_jobs(
        _run_file_job, paths, (job, source, on_error), scheduler, on_error
    )
    results: list[Output] = []
    with closing(outputs):
        for index, output in enumerate(outputs):
            result = postprocess(output, index) if postprocess else output
            results.append(result)
            if on_result:
                on_result(result)
    return results


@contextmanager
def open_executor(scheduler: Any, file_count: int = 0) -> Iterator[Any]:
    """Open a ``scheduler`` that several calls of `map_jobs` can share."""
    if scheduler is None and file_count >= MIN_FILES_FOR_PROCESSES and _can_start_processes():
        with closing(_ProcessPool()) as pool:
            yield pool
    elif scheduler is None or hasattr(scheduler, "submit"):
        yield scheduler
    else:
        with open_client(scheduler) as client:
            yield client


def map_jobs[Item, Shared, Output](
    job: Callable[[Item, Shared], Output],
    items: Sequence[Item],
    shared: Shared,
    scheduler: Any,
    on_worker_death: Callable[[Item, str], Output],
) -> Generator[Output]:
    """Yield ``job(item, shared)`` in order, or ``on_worker_death(item, message)`` after a crash."""
    if scheduler is None:
        yield from map_on_threads(lambda item: job(item, shared), items)
    elif isinstance(scheduler, _ProcessPool):
        yield from scheduler.map(job, items, shared, on_worker_death)
    else:
        with open_executor(scheduler) as client:
            yield from map_on_cluster(job, items, shared, client, on_worker_death)


def _run_file_job[Output](
    path: str,
    shared: tuple[Callable[[str, FileSource], Output], FileSource, Callable[[str, str], Output]],
) -> Output:
    job, source, on_error = shared
    try:
        return job(path, source)
    except USER_ERRORS as error:
        return on_error(path, format_error(error, source.get_path(path)))


class _ProcessPool:
    """Single-threaded worker processes, which are restarted when a job kills one."""

    def __init__(self) -> None:
        self._process_count = min(get_num_threads(), MAX_PROCESS_COUNT)
        self._executor = self._create_executor()

    def close(self) -> None:
        self._executor.shutdown(kill_workers=True)

    def map[Item, Shared, Output](
        self,
        job: Callable[[Item, Shared], Output],
        items: Sequence[Item],
        shared: Shared,
        on_worker_death: Callable[[Item, str], Output],
    ) -> Iterator[Output]:
        from loky import BrokenProcessPool

        futures = deque[Any]()
        index = 0
        is_retry = False
        while index < len(items):
            max_pending = 1 if is_retry else _PENDING_JOBS_PER_PROCESS * self._process_count
            try:
                for item in items[index + len(futures) : index + max_pending]:
                    futures.append(self._executor.submit(job, item, shared))
                yield futures.popleft().result()
            except BrokenProcessPool:
                self._executor = self._create_executor()
                futures.clear()
                # Any pending item may have killed the worker, so the first is retried alone.
                if not is_retry:
                    is_retry = True
                    continue
                yield on_worker_death(items[index], WORKER_DIED_MESSAGE)
            index += 1
            is_retry = False

    def _create_executor(self) -> Any:
        from loky import ProcessPoolExecutor

        return ProcessPoolExecutor(
            self._process_count,
            initializer=_initialize_worker,
            initargs=(os.getpid(),),
            env=dict.fromkeys(_THREAD_COUNT_VARIABLES, "1"),
        )


def _can_start_processes() -> bool:
    import multiprocessing

    return get_num_threads() > 1 and not multiprocessing.current_process().daemon


def _initialize_worker(parent_id: int) -> None:
    """Leave Ctrl-C to the parent process, and exit if that process is killed."""

    def exit_with_parent() -> None:
        while os.getppid() == parent_id:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # On Windows, the worker's direct parent is a launcher process.
    if os.name == "posix":
        threading.Thread(target=exit_with_parent, daemon=True).start()
