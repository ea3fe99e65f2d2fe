"""Atomic output that never overwrites a file that judder did not write."""

import os
import re
import secrets
import shutil
import stat
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import product
from pathlib import Path
from typing import BinaryIO, Literal

from judder.errors import InputError

type OutputKind = Literal["model", "report", "table", "picture", "file of modes", "script"]

SIGNATURE_SEARCH_BYTES = 8192
# An empty temporary file is not locked yet if it is younger than this, in seconds.
MIN_STALE_AGE = 10

# These strings identify files that earlier versions wrote, so they must not change.
CREATOR_SIGNATURE = "Drawn by judder"
TEMPORARY_SUFFIX = ".judder-partial"
TABLE_HEADERS = {
    "diagnose": ["file", "status", "label", "confidence", "reason"],
    "monitor": ["file", "status", "score", "indicator", "reason"],
    "evaluate": ["label", "precision", "recall", "f1", "windows"],
    "bearing": ["fault", "score", "expected (Hz)", "found (Hz)", "harmonics", "sidebands", "depth"],
    "orders": ["order", "amplitude", "channel", "peak", "at rpm"],
    "assess": [
        "file",
        "zone",
        "velocity (mm/s)",
        "rpm",
        "part",
        "fault",
        "amplitude",
        "unit",
        "reason",
        "severity",
        "action",
    ],
    "survey": [
        "machine",
        "status",
        "sensor",
        "zone",
        "time left",
        "new",
        "reason",
        "severity",
        "action",
    ],
    "bearings": ["file", "fault", "score", "rpm", "reason"],
}
# Earlier versions wrote the tables of `assess` and `survey` without their last two columns.
_EARLIER_TABLE_HEADERS = TABLE_HEADERS["assess"][:-2], TABLE_HEADERS["survey"][:-2]
_TABLE_HEADER_PATTERN = "|".join(
    re.escape(",".join(headers)) for headers in (*TABLE_HEADERS.values(), *_EARLIER_TABLE_HEADERS)
)
# Matched against the first and last bytes of a file.
_FILE_SIGNATURES: dict[OutputKind, bytes] = {
    "model": rb"PK\x03\x04.{26}description\.npy",
    "report": rb"<!doctype html>.*<footer>judder \d",
    "table": rb"\xef\xbb\xbf(%s|file,channel,start_seconds,unit,rpm,mean,rms(,\w+)+)\r\n"
    % _TABLE_HEADER_PATTERN.encode(),
    "script": rb"// " + CREATOR_SIGNATURE.encode(),
    "picture": rb"(\x89PNG|<\?xml|%PDF).*" + CREATOR_SIGNATURE.encode(),
    "file of modes": rb"time \(s\)(,mode_\d\w*)+,residual\w*[,\n]"
    rb"|PK\x03\x04.{26}modes\.npy.*residual\.npy",
}


def detect_output_kind(path: Path) -> OutputKind | None:
    """Return the kind of a file that judder wrote, or None for any other file."""
    with path.open("rb") as file:
        content = file.read(SIGNATURE_SEARCH_BYTES)
        file.seek(max(len(content), file.seek(0, os.SEEK_END) - 4 * SIGNATURE_SEARCH_BYTES))
        content += file.read()
    for kind, signature in _FILE_SIGNATURES.items():
        if re.match(signature, content, re.DOTALL):
            return kind
    return None


def check_outputs(
    outputs: Iterable[tuple[Path | None, OutputKind]], inputs: Iterable[Path]
) -> None:
    """Reject, before any computation, an output that cannot or must not be written."""
    requested = [(path, kind) for path, kind in outputs if path is not None]
    if len({path.resolve() for path, _ in requested}) < len(requested):
        raise InputError(
            "two outputs have the same path; choose different paths",
            code="conflicting_arguments",
            paths=[str(path) for path, _ in requested],
        )
    if existing := [path for path, _ in requested if path.exists()]:
        for source, path in product(filter(Path.exists, inputs), existing):
            if path.samefile(source):
                raise _create_output_error(path, "is an input, and would be overwritten")
    for path, kind in requested:
        with _create_temporary_file(path, kind):
            pass


@contextmanager
def write_atomically(path: str | os.PathLike[str], kind: OutputKind) -> Iterator[BinaryIO]:
    """Write to a temporary file in the same directory, and rename it to ``path`` on success."""
    target = Path(path).resolve()
    with _create_temporary_file(Path(path), kind) as file:
        if target.exists():
            shutil.copymode(target, file.name)
        yield file
        file.flush()
        os.fsync(file.fileno())
        if sys.platform == "win32":
            file.close()
        os.replace(file.name, target)


@contextmanager
def _create_temporary_file(path: Path, kind: OutputKind) -> Iterator[BinaryIO]:
    _check_replaceable(path, kind)
    directory = path.resolve().parent
    if not directory.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no directory {path.parent}")
    _delete_stale_files(directory)
    temporary_path = directory / f".{secrets.token_hex(6)}{TEMPORARY_SUFFIX}"
    try:
        # Unlike a file from `tempfile`, this one gets the default permissions.
        with temporary_path.open("xb") as file:
            with suppress(OSError):
                _lock_file(file)
            yield file
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        with suppress(OSError):
            temporary_path.unlink()


def _check_replaceable(path: Path, kind: OutputKind) -> None:
    if not path.exists():
        return
    if not path.is_file():
        raise _create_output_error(path, "is a directory or a device")
    status = path.stat()
    if not (status.st_mode & stat.S_IWUSR and os.access(path, os.W_OK)):
        raise _create_output_error(path, "is read-only")
    if status.st_size and detect_output_kind(path) != kind:
        raise _create_output_error(path, f"exists and is not a {kind} that judder wrote")


def _create_output_error(path: Path, reason: str) -> InputError:
    return InputError(
        f"{path} {reason}; choose another output file", code="output_refused", path=str(path)
    )


def _delete_stale_files(directory: Path) -> None:
    """Delete the temporary files of killed processes. A running process holds its file's lock."""
    for path in directory.glob(f".*{TEMPORARY_SUFFIX}"):
        with suppress(OSError):
            status = path.stat()
            if status.st_size or time.time() - status.st_mtime > MIN_STALE_AGE:
                with path.open("rb") as file:
                    _lock_file(file)
                path.unlink()


def _lock_file(file: BinaryIO) -> None:
    """Take an exclusive lock, except on Windows, where an open file cannot be deleted."""
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
