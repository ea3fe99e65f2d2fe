"""Plain HDF5 files."""

from pathlib import Path
from typing import Any

import numpy as np

from judder.errors import ReadError, import_optional, wrap_parse_errors
from judder.io.channels import Channel, LayoutOverrides
from judder.io.formats import MAX_FILE_BYTES
from judder.io.formats.arrays import extract_array_signals
from judder.io.formats.attributes import AnnotatedArray, collect_attributes


def read_hdf5(path: Path, overrides: LayoutOverrides) -> list[Channel]:
    h5py = import_optional("h5py", "h5py")
    with wrap_parse_errors("the file is damaged, or not an HDF5 file"), h5py.File(path) as root:
        # Unlike iteration, this follows no soft or external link, and visits a cycle once.
        nodes: dict[str, Any] = {}
        root.visititems(nodes.__setitem__)
        _check_nodes(nodes, h5py.Dataset)
        groups = {"": _read_attributes(root)}
        for name, node in nodes.items():
            parent, _, key = name.rpartition("/")
            if isinstance(node, h5py.Group):
                groups[parent][key] = groups[name] = _read_attributes(node)
            elif isinstance(node, h5py.Dataset) and node.size:
                value = _decode_text(node[()])
                is_array = isinstance(value, np.ndarray) and value.size > 1
                attributes = _read_attributes(node) if is_array else None
                groups[parent][key] = AnnotatedArray(value, attributes) if attributes else value
    return extract_array_signals(groups[""], overrides)


def _check_nodes(nodes: dict[str, Any], dataset_type: Any) -> None:
    if any("pandas_type" in node.attrs for node in nodes.values()):
        raise ReadError(
            "the file is a pandas HDFStore; save the DataFrame with to_parquet",
            code="unsupported_format",
        )
    datasets = [node for node in nodes.values() if isinstance(node, dataset_type) and node.size]
    if any(dataset.external or dataset.is_virtual for dataset in datasets):
        raise ReadError(
            "a dataset is stored in another file; copy it into this file with h5repack",
            code="unsupported_format",
        )
    if (size := sum(dataset.nbytes for dataset in datasets)) > MAX_FILE_BYTES:
        raise ReadError(
            f"the datasets are over {MAX_FILE_BYTES / 1e9:g} GB when decompressed; split the file",
            code="too_large",
            actual=size,
            maximum=MAX_FILE_BYTES,
        )


def _read_attributes(node: Any) -> dict[str, Any]:
    return collect_attributes({key: _decode_text(value) for key, value in node.attrs.items()})


def _decode_text(value: Any) -> Any:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, np.ndarray) and value.dtype.kind in "SO":
        items = [_decode_text(item) for item in value.flat]
        return items[0] if len(items) == 1 else items
    return value
