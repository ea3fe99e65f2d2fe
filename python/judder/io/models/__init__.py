"""Saving and loading models. Loading executes no code from the file."""

import io
import os
from typing import Any, BinaryIO, NamedTuple

from judder._core import VERSION
from judder.classification.classifier import Classifier
from judder.errors import InputTypeError, ModelFileError, prefix_errors, wrap_parse_errors
from judder.io.models.archive import MAX_MODEL_BYTES, check_digest, read_archive, write_archive
from judder.io.models.migrations import migrate_content
from judder.io.models.schema import PAYLOAD, ModelPayload
from judder.io.outputs import write_atomically
from judder.model_registry import MODEL_REGISTRY
from judder.signal.windowing import MAX_WINDOW_LENGTH
from judder.validation import FilePath

FORMAT_VERSION = 3


class ModelFile(NamedTuple):
    """A file's payload, its format version before migration, and the judder that wrote it."""

    payload: ModelPayload
    format_version: int
    judder_version: str


def save(model: Any, path: FilePath | BinaryIO) -> None:
    """Write a fitted classifier or monitor to a model file, atomically.

    A failed save leaves an existing file unchanged. Only an empty file or another model file is
    replaced.

    Parameters
    ----------
    model : estimator
        A fitted judder classifier or `HealthMonitor`.
    path : path or binary file object
        The file to write. No file extension is added. A file object is written at its current
        position, not atomically, and is left open.

    See Also
    --------
    load : Read a model file.

    Examples
    --------
    >>> save(load("pump.judder"), "copy.judder")
    """
    payload = ModelPayload(_get_model_kind(model), model.get_params(), model.get_fitted_model())
    if isinstance(path, str | bytes | os.PathLike):
        write_model(payload, path)
        return
    _require_binary_file(path, "write")
    content = serialize_model(payload)
    # An unbuffered file may accept only a part of the content in each call.
    while content and (written_count := path.write(content)):
        content = content[written_count:]


def load(path: FilePath | BinaryIO) -> Any:
    """Read a model file of the current or any earlier format. No code in it is executed.

    Parameters
    ----------
    path : path or binary file object
        A file that `save` wrote. A file object is read from its current position to its end, and
        is left open.

    Returns
    -------
    estimator
        The fitted classifier or `HealthMonitor`.

    Raises
    ------
    ModelFileError
        If the file is damaged, or its format is newer than this version of judder reads.

    See Also
    --------
    save : Write a model file.

    Examples
    --------
    >>> load("pump.judder")
    FaultClassifier(fs=12000.0)
    """
    location: object = path
    if isinstance(path, str | bytes | os.PathLike):
        payload = read_model(path).payload
    else:
        location = getattr(path, "name", "the file object")
        payload = _read_model_file(_read_into_buffer(path), location).payload
    with (
        prefix_errors(location, ModelFileError),
        wrap_parse_errors("the stored parameters do not match the model's kind"),
    ):
        estimator = MODEL_REGISTRY[payload.kind].resolve()(**payload.parameters)
    estimator.model_ = payload.model
    return estimator


def write_model(payload: ModelPayload, path: FilePath) -> None:
    tree = PAYLOAD.encode(payload)
    with write_atomically(path, "model") as file:
        write_archive(file, FORMAT_VERSION, tree)


def read_model(path: FilePath) -> ModelFile:
    """Read a model as plain data, without importing scikit-learn."""
    with open(path, "rb") as file:
        return _read_model_file(file, path)


def serialize_model(payload: ModelPayload) -> bytes:
    file = io.BytesIO()
    write_archive(file, FORMAT_VERSION, PAYLOAD.encode(payload))
    return file.getvalue()


def parse_model(content: bytes) -> ModelPayload:
    return _read_model_file(io.BytesIO(content), "a stored baseline").payload


def _require_binary_file(file: object, method: str) -> None:
    if isinstance(file, io.TextIOBase) or not hasattr(file, method):
        raise InputTypeError(
            f"`path` must be a path or a file object in binary mode, not {type(file).__name__}",
            parameter="path",
        )


def _read_into_buffer(file: BinaryIO) -> io.BytesIO:
    """Copy a file that may not be seekable, stopping once it exceeds the size limit."""
    _require_binary_file(file, "read")
    buffer = io.BytesIO()
    while buffer.tell() <= MAX_MODEL_BYTES and (chunk := file.read(1 << 20)):
        buffer.write(chunk)
    return buffer


def _get_model_kind(model: Any) -> str:
    class_name = type(model).__name__
    for key, kind in MODEL_REGISTRY.items():
        # Comparing names first avoids importing the other estimators.
        if kind.class_name == class_name and kind.resolve() is type(model):
            return key
    class_names = tuple(kind.class_name for kind in MODEL_REGISTRY.values())
    raise InputTypeError(
        f"`model`, the first argument, must be one of {', '.join(class_names)}, not {class_name}",
        parameter="model",
        actual=class_name,
        expected=class_names,
    )


def _read_model_file(file: BinaryIO, location: object) -> ModelFile:
    with (
        prefix_errors(location, ModelFileError),
        wrap_parse_errors("the file is not a judder model, or is damaged"),
    ):
        description, arrays = read_archive(file)
        format_version = description["format"]
        if format_version > FORMAT_VERSION:
            raise ModelFileError(
                f"model format {format_version} is newer than format {FORMAT_VERSION}, "
                f"which judder {VERSION} reads; upgrade judder",
                code="unsupported_version",
                actual=format_version,
                maximum=FORMAT_VERSION,
            )
        payload = PAYLOAD.decode(migrate_content(check_digest(description, arrays), format_version))
        # Fail while loading, and not at the first prediction in service.
        if not _is_consistent(payload):
            raise ModelFileError("the model's components are inconsistent", code="damaged_file")
        return ModelFile(payload, format_version, str(description["judder"]))


def _is_consistent(payload: ModelPayload) -> bool:
    model = payload.model
    is_classifier_kind = bool(MODEL_REGISTRY[payload.kind].methods)
    if isinstance(model, Classifier):
        window_length = model.window_length
    else:
        window_length = model.channel_baselines.window_length
    return (
        is_classifier_kind == isinstance(model, Classifier)
        and 1 <= window_length <= MAX_WINDOW_LENGTH
        and model.is_consistent()
    )
