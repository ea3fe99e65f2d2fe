"""Datasets 58 and 58b of the Universal File Format (UFF)."""

import math
import re
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from judder.errors import ReadError, import_optional, wrap_parse_errors
from judder.io.channels import Channel, DeferredError, LayoutOverrides
from judder.io.header_metadata import parse_header_metadata
from judder.io.time.axes import apply_axis_metadata, parse_time_unit
from judder.io.time.dates import parse_datetime
from judder.io.time.time_axis import apply_time_axis, read_time_axis

type _Dataset = dict[str, Any]

# The common function types other than 0, "general", and 1, "time response".
_FUNCTION_TYPES = {
    2: "an auto spectrum",
    3: "a cross spectrum",
    4: "a frequency response",
    6: "a coherence",
    9: "a power spectral density",
    12: "a spectrum",
}
_ABSCISSA_TYPES = {18: "frequency", 19: "rpm", 20: "order"}
_DIRECTIONS = dict(enumerate(["X", "Y", "Z", "RX", "RY", "RZ"], 1))
# This line both opens and closes each dataset.
_DATASET_DELIMITER = re.compile(rb"    -1 *(?:[\r\n]|\Z)")


def read_uff(path: Path, overrides: LayoutOverrides) -> list[Channel]:
    pyuff = import_optional("pyuff", "pyuff")
    # pyuff silently skips a dataset that is not closed.
    if _is_truncated(path.read_bytes()):
        raise ReadError("the file is truncated inside its last dataset", code="damaged_file")
    with wrap_parse_errors("the file is damaged, or not a UFF file"):
        file = pyuff.UFF(str(path))
        indices = np.flatnonzero(np.asarray(file.get_dataset_types()) == 58).tolist()
        datasets = {index + 1: file.read_datasets(index) for index in indices}
    if not datasets:
        raise ReadError("the file holds no dataset 58", code="unsupported_format")
    title_counts = Counter(map(_get_title, datasets.values()))
    channels = []
    for number, dataset in datasets.items():
        title = _get_title(dataset)
        name = title or f"set {number}"
        if title_counts[title] > 1:
            name = _make_unique_name(name, dataset)
        channels.append(_convert_dataset(dataset, number, name))
    return channels


def _is_truncated(content: bytes) -> bool:
    ends = [match.end() for match in _DATASET_DELIMITER.finditer(content)]
    remainder = content[ends[-1] : ends[-1] + 100].strip() if ends else b""
    return remainder[:1].isdigit() or (len(ends) % 2 == 1 and not remainder)


def _get_text(dataset: _Dataset, key: str) -> str:
    text = str(dataset.get(key) or "")
    return "" if text.upper() == "NONE" else text


def _get_title(dataset: _Dataset) -> str:
    return _get_text(dataset, "rsp_ent_name") or _get_text(dataset, "id1")


def _make_unique_name(title: str, dataset: _Dataset) -> str:
    """Append the node and direction to a shared title, such as that of a triaxial sensor."""
    name = f"{title}:{dataset.get('rsp_node')}"
    direction = dataset.get("rsp_dir") or 0
    if abs(direction) in _DIRECTIONS:
        name += f":{'+' if direction > 0 else '-'}{_DIRECTIONS[abs(direction)]}"
    id_line = _get_text(dataset, "id1")
    return name if id_line in name else f"{name} {id_line}"


def _convert_dataset(dataset: _Dataset, number: int, name: str) -> Channel:
    data = dataset.get("data", np.empty(0))
    length = dataset["num_pts"] or None
    id_lines = [_get_text(dataset, key) for key in ("id1", "id2", "id4", "id5")]
    channel = Channel(
        name,
        np.real(data[:length]).astype(float),
        unit=_get_text(dataset, "ordinate_axis_units_lab") or None,
        start=parse_datetime(_get_text(dataset, "id3")),
        rpm=parse_header_metadata(id_lines).rpm,
    )
    location = f"dataset {number} ({name!r})"
    unit = _get_text(dataset, "abscissa_axis_units_lab")
    abscissa_type = _ABSCISSA_TYPES.get(dataset["abscissa_spec_data_type"])
    if (dataset.get("func_type") or 0) > 1 or np.iscomplexobj(data):
        function = _FUNCTION_TYPES.get(dataset.get("func_type", 0), "a derived function")
        kind = "a spectrum" if abscissa_type == "frequency" or unit == "Hz" else "a result"
        message = f"{location} holds {function}: {kind}, not a time waveform"
        return channel.with_error(DeferredError("not_time_domain", message, {"location": location}))
    if length and len(data) < length:
        message = f"{location} is truncated: it declares {length} points and holds {len(data)}"
        details = {"location": location, "expected": length, "actual": len(data)}
        return channel.with_error(DeferredError("damaged_file", message, details))
    is_uniform = dataset["abscissa_spacing"]
    step = (dataset["abscissa_inc"] or 0.0) if is_uniform else 0.0
    channel = apply_axis_metadata(
        channel,
        quantity=abscissa_type or _get_text(dataset, "abscissa_axis_lab"),
        unit="" if abscissa_type else unit,
        step=step,
        # The format stores six significant digits of the step.
        resolution=10.0 ** (math.floor(math.log10(step)) - 5) if 0 < step < math.inf else 0.0,
    )
    if is_uniform or channel.error or channel.fs_required_reason or len(data) < 2:
        return channel
    times = Channel("abscissa", dataset["x"][:length], unit if parse_time_unit(unit) else "s")
    if len(times.values) < 2:
        return channel
    axis = read_time_axis(times, lambda row: f"{location}, point {row + 1}")
    return apply_time_axis(channel, axis)
