"""A lock between processes, for a survey's store and a monitor's state file."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from judder.errors import StoreError
from judder.progress import Progress

LOCK_TIMEOUT_SECONDS = 3600
POLL_INTERVAL_SECONDS = 0.2


@contextmanager
def lock_file(path: Path, progress: Progress) -> Iterator[None]:
    """Lock an empty database, which is portable and is released when the process ends."""
    with closing(sqlite3.connect(path, timeout=POLL_INTERVAL_SECONDS)) as connection:
        script = "PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE"
        if not run_with_retries(connection, script, LOCK_TIMEOUT_SECONDS, progress, "another run"):
            raise StoreError(
                f"another run has locked {path} for {LOCK_TIMEOUT_SECONDS} s; stop that run",
                code="store_failure",
                path=str(path),
            )
        yield


def get_primary_code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF


def run_with_retries(
    connection: sqlite3.Connection, script: str, timeout: float, progress: Progress, blocker: str
) -> bool:
    """Run ``script``, and return False if the database is still busy after ``timeout``."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            connection.executescript(script)
        except sqlite3.OperationalError as error:
            if get_primary_code(error) != sqlite3.SQLITE_BUSY:
                raise
            if time.monotonic() > deadline:
                return False
            progress(f"Waiting for {blocker}", 0, 1)
            time.sleep(POLL_INTERVAL_SECONDS)
        else:
            return True
