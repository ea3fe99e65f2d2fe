"""Errors that judder raises on purpose. Any other exception from judder is a bug in judder.

A message names each parameter in backticks, which the command line replaces with its flag.
Programs should branch on ``code`` and ``values``; docs/diagnostics.md lists the codes.
"""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any


class CodedError(Exception):
    """An error with a stable ``code``, and the ``values`` that its message reports."""

    code: str

    def __init__(self, message: str = "", /, *, code: str | None = None, **values: Any) -> None:
        super().__init__(message)
        self.code = code or type(self).code
        self.values = values


class InputError(CodedError, ValueError):
    """Invalid input. ``code`` identifies the cause, and ``values`` holds the values involved."""

    code = "invalid_value"


class InputTypeError(InputError, TypeError):
    """Input of an unsupported type."""

    code = "invalid_type"


class ReadError(InputError):
    """A recording, manifest or machine configuration that cannot be read."""

    code = "damaged_file"


class ModelFileError(InputError):
    """A model file that is truncated, modified, or of a newer format."""

    code = "damaged_file"


class StoreError(CodedError, OSError):
    """A survey store that cannot be read or written, for example on a full disk."""

    code = "store_failure"


class ClusterError(CodedError, OSError):
    """A Dask cluster that cannot run jobs."""

    code = "scheduler_lost"


class MissingPackageError(CodedError, ImportError):
    """An optional dependency that is required but not installed."""

    code = "missing_package"


# Errors that the user can correct, as opposed to bugs.
USER_ERRORS = (InputError, MissingPackageError, OSError, MemoryError)


def format_error(error: BaseException, path: object = None) -> str:
    """Return the error's message, without a leading ``path`` that the caller already shows."""
    if isinstance(error, OSError) and error.filename:
        message = f"{error.filename}: {error.strerror}"
    else:
        message = str(error)
    return message.removeprefix(f"{path}: ") or type(error).__name__


def import_optional(module: str, package: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingPackageError(
            f"the {package} package is required; run: pip install {package}", package=package
        ) from error


@contextmanager
def prefix_errors(location: object, error_type: type[InputError] = ReadError) -> Iterator[None]:
    """Prefix any `InputError` with a file, line or key, and keep its code and values."""
    try:
        yield
    except InputError as error:
        prefixed = error_type(f"{location}: {error}", code=error.code, **error.values)
        raise prefixed from error.__cause__


@contextmanager
def wrap_parse_errors(
    message: str, error_type: type[InputError] = ReadError, *, code: str | None = None
) -> Iterator[None]:
    """Convert a library's exceptions, which have arbitrary types for a damaged file."""
    try:
        yield
    except InputError, ImportError, FileNotFoundError, PermissionError, IsADirectoryError, Warning:
        raise
    except Exception as error:
        cause = str(error).strip() or type(error).__name__
        raise error_type(f"{message} ({cause})", code=code) from error
