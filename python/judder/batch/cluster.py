"""Execution of jobs on a Dask cluster, with errors that name the cause of a failure."""

import functools
import importlib
import pickle
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

from judder._core import VERSION
from judder.errors import ClusterError, InputError, import_optional

CONNECT_TIMEOUT_SECONDS = 10
RESPONSE_TIMEOUT_SECONDS = 60
NO_WORKERS_TIMEOUT_SECONDS = 30
NO_WORKERS_SETTING = "distributed.scheduler.no-workers-timeout"
POLL_INTERVAL_SECONDS = 1.0
WORKER_DIED_MESSAGE = "every worker that processed this file died"

_WORKER_DIED = object()


@contextmanager
def open_client(scheduler: Any) -> Iterator[Any]:
    client_type = import_optional("distributed", "distributed").Client
    try:
        client = client_type(scheduler, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except OSError as error:
        raise ClusterError(
            f"no Dask scheduler answers at {scheduler}; start one, or correct `scheduler`",
            code="scheduler_unreachable",
            address=str(scheduler),
        ) from error
    except (TypeError, ValueError) as error:
        raise InputError(
            f"`scheduler` must be a Dask client or an address such as tcp://host:8786 ({error})",
            code="invalid_value",
            parameter="scheduler",
            actual=str(scheduler),
        ) from error
    with client:
        yield client


def map_on_cluster[Item, Shared, Output](
    job: Callable[[Item, Shared], Output],
    items: Sequence[Item],
    shared: Shared,
    client: Any,
    on_worker_death: Callable[[Item, str], Output],
) -> Iterator[Output]:
    """Yield ``job(item, shared)`` in order. An item that kills its workers fails alone."""
    futures = _submit_jobs(client, job, items, shared)
    outputs = deque[Any]()
    for item in items:
        output = outputs.popleft() if outputs else _wait_for_output(client, futures.popleft())
        if output is _WORKER_DIED:
            # Dask fails every task of a dying worker, so each is retried on an idle cluster.
            while futures:
                outputs.append(_wait_for_output(client, futures.popleft()))
            output = _wait_for_output(client, _submit_jobs(client, job, [item], shared).pop())
        yield on_worker_death(item, WORKER_DIED_MESSAGE) if output is _WORKER_DIED else output


def run_pickled_job(item: bytes, job_and_shared: bytes) -> Any:
    job, shared = _load_job(job_and_shared)
    return job(pickle.loads(item), shared)


@functools.lru_cache(maxsize=1)
def _load_job(job_and_shared: bytes) -> Any:
    return pickle.loads(job_and_shared)


def _submit_jobs(client: Any, job: Any, items: Sequence[Any], shared: Any) -> deque[Any]:
    """Send only bytes and a local function, which Dask can load where judder is not installed."""
    dumps = import_optional("cloudpickle", "distributed").dumps
    expected_version = VERSION

    def run_judder_job(item: bytes, job_and_shared: bytes) -> tuple[str, str | None, Any]:
        from distributed import get_worker

        address = get_worker().address
        try:
            worker_version = importlib.import_module("judder").__version__
            if worker_version != expected_version:
                return address, worker_version, None
            from judder.batch.cluster import run_pickled_job
        except ImportError:
            return address, None, None
        return address, worker_version, run_pickled_job(item, job_and_shared)

    payload = dumps((job, shared))
    arguments = [dumps(item) for item in items]
    with _wrap_connection_errors(client):
        # A task is sent once and is recomputed if its worker dies. Scattered data would be lost.
        payloads = [client.submit(bytes, payload, pure=False)] * len(items)
        return deque(client.map(run_judder_job, arguments, payloads, pure=False))


def _wait_for_output(client: Any, future: Any) -> Any:
    scheduler_module = import_optional("distributed.scheduler", "distributed")
    try:
        with _wrap_connection_errors(client):
            address, version, output = _wait_for_result(client, future)
    except scheduler_module.KilledWorker:
        return _WORKER_DIED
    except scheduler_module.NoWorkerError as error:
        raise _create_no_workers_error() from error
    if version != VERSION:
        problem = f"has judder {version}" if version else "cannot import judder"
        raise ClusterError(
            f"the Dask worker at {address} {problem}; "
            f"install judder version {VERSION} on every worker",
            code="worker_mismatch",
            address=address,
            actual=version,
            expected=VERSION,
        )
    return output


def _wait_for_result(client: Any, future: Any) -> Any:
    """Wait for as long as the cluster has a worker."""
    timeout = POLL_INTERVAL_SECONDS
    last_worker_time = time.monotonic()
    while True:
        try:
            return future.result(timeout=timeout)
        except TimeoutError:
            if future.status == "error":
                return future.result()
        # The timeout also covers the transfer of a finished result, which may be large.
        timeout = 2 * timeout if future.done() else POLL_INTERVAL_SECONDS
        if client.nthreads(callback_timeout=RESPONSE_TIMEOUT_SECONDS):
            last_worker_time = time.monotonic()
        elif time.monotonic() - last_worker_time > _get_no_workers_timeout():
            raise _create_no_workers_error()


def _create_no_workers_error() -> ClusterError:
    return ClusterError(
        "the Dask scheduler has no workers; start one, or raise Dask's "
        f"{NO_WORKERS_SETTING} if they start on demand",
        code="no_workers",
    )


def _get_no_workers_timeout() -> float:
    dask = import_optional("dask", "distributed")
    setting = dask.config.get(NO_WORKERS_SETTING, None)
    return float(dask.utils.parse_timedelta(setting or NO_WORKERS_TIMEOUT_SECONDS))


@contextmanager
def _wrap_connection_errors(client: Any) -> Iterator[None]:
    """A disconnected client raises many types. Jobs handle their own `OSError`."""
    try:
        yield
    except ClusterError:
        raise
    except Exception as error:
        if client.status == "running" and not isinstance(error, OSError | CancelledError):
            raise
        raise ClusterError(
            "the connection to the Dask scheduler was lost, or it cancelled the jobs; "
            "check the scheduler and run again",
            code="scheduler_lost",
        ) from error
