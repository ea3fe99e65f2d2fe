"""The container of a model file: an NPZ archive of numeric arrays and a JSON description."""

import hashlib
import json
import math
import os
import zipfile
from typing import IO, Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from judder._core import VERSION
from judder.errors import InputError, ModelFileError

MAX_MODEL_BYTES = 2_000_000_000
MAX_DESCRIPTION_BYTES = 200_000_000
MAX_COMPRESSION_RATIO = 20

type Arrays = dict[str, NDArray[Any]]


def write_archive(file: BinaryIO, format_version: int, tree: Any) -> None:
    arrays: Arrays = {}

    def register_array(array: NDArray[Any]) -> dict[str, str]:
        name = f"array_{len(arrays)}"
        arrays[name] = array
        return {"array": name}

    content = json.loads(json.dumps(tree, default=register_array))
    description = {
        "format": format_version,
        "judder": VERSION,
        "sha256": _compute_digest(content, arrays),
        "model": content,
    }
    encoded = np.frombuffer(json.dumps(description).encode(), np.uint8)
    byte_count = encoded.nbytes + sum(array.nbytes for array in arrays.values())
    # The margin leaves room for the archive's headers.
    if byte_count > 0.99 * MAX_MODEL_BYTES or encoded.nbytes > 0.99 * MAX_DESCRIPTION_BYTES:
        raise InputError(
            f"the model is too large to save, at {byte_count / 1e9:.1f} GB; the limits are "
            f"{MAX_MODEL_BYTES / 1e9:g} GB in all and {MAX_DESCRIPTION_BYTES / 1e9:g} GB of JSON",
            code="too_large",
            actual=byte_count,
            maximum=MAX_MODEL_BYTES,
        )
    np.savez(file, allow_pickle=False, description=encoded, **arrays)


def read_archive(file: BinaryIO) -> tuple[dict[str, Any], Arrays]:
    """Return the description and the arrays. Declared sizes are checked before allocation."""
    file_size = file.seek(0, os.SEEK_END)
    _check_size("the model file", file_size, MAX_MODEL_BYTES)
    arrays = {}
    with zipfile.ZipFile(file) as archive:
        description_size = archive.getinfo("description.npy").file_size
        _check_size("the model's description", description_size, MAX_DESCRIPTION_BYTES)
        declared_size = sum(entry.file_size for entry in archive.infolist())
        if declared_size > min(MAX_COMPRESSION_RATIO * file_size, MAX_MODEL_BYTES):
            raise ModelFileError(
                f"the archive declares {declared_size:,} bytes of arrays, "
                f"far larger than its {file_size:,} bytes",
                code="damaged_file",
                actual=declared_size,
            )
        for entry in archive.infolist():
            with archive.open(entry) as stream:
                arrays[entry.filename.removesuffix(".npy")] = _read_array(stream, entry)
    return json.loads(arrays.pop("description").tobytes()), arrays


def check_digest(description: dict[str, Any], arrays: Arrays) -> Any:
    """Verify the SHA-256 digest, and return the model's tree with array references resolved."""
    content = description["model"]
    if description["format"] < 1 or description["sha256"] != _compute_digest(content, arrays):
        raise ModelFileError(
            "the checksum does not match: the file was altered or damaged after it was saved",
            code="damaged_file",
        )

    def resolve_reference(value: dict[str, Any]) -> Any:
        return arrays[value["array"]] if value.keys() == {"array"} else value

    return json.loads(json.dumps(content), object_hook=resolve_reference)


def _check_size(label: str, byte_count: int, max_bytes: int) -> None:
    if byte_count > max_bytes:
        raise ModelFileError(
            f"{label} has {byte_count:,} bytes, over the limit of {max_bytes / 1e9:g} GB",
            code="too_large",
            actual=byte_count,
            maximum=max_bytes,
        )


def _read_array(stream: IO[bytes], entry: zipfile.ZipInfo) -> NDArray[Any]:
    np.lib.format.read_magic(stream)
    shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
    if dtype.kind not in "biuf" or math.prod(shape) * dtype.itemsize > entry.file_size:
        raise ModelFileError(
            f"{entry.filename} declares an array of shape {shape} and type {dtype}, "
            "which is not numeric or exceeds the entry's size",
            code="damaged_file",
            shape=shape,
        )
    stream.seek(0)
    return np.lib.format.read_array(stream, allow_pickle=False)


def _compute_digest(content: Any, arrays: Arrays) -> str:
    digest = hashlib.sha256(json.dumps(content).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.dtype.str}{array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()
