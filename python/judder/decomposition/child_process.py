"""Running a call that ignores Ctrl-C in a child process, which can be terminated."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing.connection import Connection
from typing import Any

from loky.backend import get_context, resource_tracker


def run_in_child_process[Output](function: Callable[..., Output], *args: Any) -> Output:
    """Return ``function(*args)``, computed in a new process. Call it from the main thread.

    Raise EOFError or ConnectionError if the child is killed.
    """
    context = get_context("loky")
    connection, child_connection = context.Pipe()
    child = context.Process(target=_handle_request, args=(child_connection,))
    with connection, ExitStack() as cleanup:
        # If start() is interrupted, the child has no known pid and prints an unpickling error.
        with child_connection, _defer_sigint():
            child.start()
            cleanup.callback(child.join)
            cleanup.callback(child.terminate)
        # Passed to start(), large arguments would block it until the child has finished importing.
        connection.send((function, args))
        result = connection.recv()
    if isinstance(result, Exception):
        raise result
    return result


def _handle_request(connection: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        function, args = connection.recv()
        connection.send(function(*args))
    except Exception as error:
        connection.send(error)


@contextmanager
def _defer_sigint() -> Iterator[None]:
    """Deliver SIGINT only after the block. On POSIX, its child processes never receive it."""
    received: list[int] = []

    def raise_if_received() -> None:
        if received:
            signal.raise_signal(signal.SIGINT)

    with ExitStack() as cleanup:
        cleanup.callback(raise_if_received)
        # A handler that was installed outside Python cannot be restored.
        if (handler := signal.getsignal(signal.SIGINT)) is not None:
            cleanup.callback(signal.signal, signal.SIGINT, handler)
            signal.signal(signal.SIGINT, lambda number, frame: received.append(number))
        if os.name == "posix":
            # A terminal signals the whole process group, so the child inherits a signal mask.
            # Starting loky's resource tracker clears that mask, so it must be running already.
            resource_tracker.ensure_running()
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
            cleanup.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        yield
