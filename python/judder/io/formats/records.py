"""Conversion of records, such as JSON messages or Parquet rows with lists, to nested arrays."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from judder.errors import ReadError, wrap_parse_errors
from judder.io.channels import MIN_CHANNEL_LENGTH, Channel, LayoutOverrides
from judder.io.columns import TIME_NAME
from judder.io.formats.arrays import extract_array_signals
from judder.io.formats.attributes import (
    NAME_FIELD,
    Attributes,
    Capture,
    collect_attributes,
    find_start,
    is_setting_key,
    parse_attributes,
)
from judder.io.tables.reshaping import is_interleaved
from judder.io.tables.timestamps import parse_timestamps
from judder.io.tables.values import classify_cell

# A list of at most this many numbers in every record is one sample of several axes.
MAX_AXIS_COUNT = 4
# Deviation of a packet's time from the end of the previous packet, relative to its duration.
MAX_PACKET_JITTER = 0.25
# The same, relative to the duration of all packets.
MAX_CLOCK_DEVIATION = 0.02
_SOURCE_FIELD = re.compile(
    rf"(.*\.)?({NAME_FIELD.pattern}|topic|dev_?eui|mac|serial\w*"
    r"|(axis|channel|ch|sensor|device|node|point|asset|machine|direction)[_.]?(id|name)?)",
    re.IGNORECASE,
)
_SPECTRUM_NAME = re.compile(r"fft|spectr|psd|(^|\.)(freq(s|uency|uencies)|bins)$", re.IGNORECASE)
_AXES_FIELD = re.compile(r"(.*\.)?((n|num)?_?(channels|axes)|(channel|axis)_?count)", re.IGNORECASE)

type _Record = dict[str, Any]


def extract_record_signals(records: Any, overrides: LayoutOverrides) -> list[Channel]:
    """Return the signals in JSON values or in the rows of a table with lists."""
    with wrap_parse_errors("the records have an unsupported structure", code="invalid_layout"):
        tree = convert_records(records, overrides.fs)
        signals = extract_array_signals(tree if isinstance(tree, dict) else {"": tree}, overrides)
    # A sensor's message often has a spectrum next to the waveform.
    waveforms = [signal for signal in signals if not _SPECTRUM_NAME.search(signal.path or "")]
    if signals and not waveforms:
        raise ReadError(
            f"{signals[0].name!r} is a spectrum; export the time waveform", code="not_time_domain"
        )
    long_signals = [signal for signal in waveforms if len(signal.values) >= MIN_CHANNEL_LENGTH]
    if len(long_signals) == 1 and (_declares_axes(tree) or is_interleaved(long_signals[0].values)):
        raise ReadError(
            f"{long_signals[0].name!r} holds several axes in one list; save one list per axis",
            code="ambiguous_layout",
        )
    return waveforms


def _declares_axes(tree: Any) -> bool:
    attributes = collect_attributes(tree) if isinstance(tree, dict) else {}
    values = [value for key, value in attributes.items() if _AXES_FIELD.fullmatch(key)]
    counts = [len(value) if isinstance(value, list) else value for value in values]
    return any(isinstance(count, int) and count > 1 for count in counts)


def convert_records(value: Any, fs: float | None) -> Any:
    """Replace lists by arrays, and each list of records by a dict of its columns.

    ``fs`` is the sample rate for the packets that state none.
    """
    if isinstance(value, dict):
        # pandas writes a column, or a table, as an object with the row numbers as keys.
        if len(value) >= MIN_CHANNEL_LENGTH and list(value) == list(map(str, range(len(value)))):
            return convert_records(list(value.values()), fs)
        fs = parse_attributes(value).fs or fs if any(map(_is_nested, value.values())) else fs
        return {key: convert_records(child, fs) for key, child in value.items()}
    if isinstance(value, str) and value.startswith('{"'):
        # A broker's log stores each payload as text.
        with suppress(ValueError):
            value = json.loads(value)
        return convert_records(value, fs) if isinstance(value, dict) else value
    if isinstance(value, str) and value.count(",") >= MIN_CHANNEL_LENGTH:
        cells = _convert_cells(value.strip("[], ").split(","))
        return cells if isinstance(cells, np.ndarray) else value
    if isinstance(value, np.ndarray) and value.dtype == object:
        value = value.tolist()
    if not isinstance(value, list) or not value:
        return value
    if all(isinstance(item, dict) for item in value):
        return _merge_records([dict(_iter_fields(convert_records(r, fs))) for r in value], fs)
    if all(isinstance(item, list | np.ndarray) for item in value):
        return _convert_rows(value, fs)
    return _convert_cells(value)


def _is_nested(value: Any) -> bool:
    first = value[0] if isinstance(value, list) and value else value
    return isinstance(first, dict) and any(isinstance(v, list | dict) for v in first.values())


def _iter_fields(record: _Record, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _iter_fields(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _convert_cells(cells: list[Any]) -> Any:
    """Return numbers or timestamps as an array with NaN for invalid cells, or else ``cells``."""
    types = set(map(type, cells)) - {type(None)}
    if types and types <= {int, float}:
        return np.array(cells, float)
    if types <= {bool} or types & {dict, list, np.ndarray}:
        return cells
    texts = pd.Series(["" if cell is None else str(cell) for cell in cells])
    numbers = pd.to_numeric(texts, errors="coerce").to_numpy(float)
    if 2 * np.isfinite(numbers).sum() > np.count_nonzero(texts):
        return numbers
    return parse_timestamps("", texts) if classify_cell(texts[0][:100]) == "timestamp" else cells


def _convert_rows(rows: list[Any], fs: float | None) -> Any:
    """Convert a list of lists, whose longer axis is time."""
    if len(set(map(len, rows))) > 1 and len(rows) >= MIN_CHANNEL_LENGTH:
        raise ReadError(
            f"the {len(rows)} rows of a nested list differ in length; save one list per channel",
            code="invalid_shape",
        )
    is_tall = len(rows) > len(rows[0]) and len(set(map(len, rows))) == 1
    signals = [
        convert_records(row, fs)
        for row in (map(list, zip(*rows, strict=True)) if is_tall else rows)
    ]
    is_numeric = all(isinstance(signal, np.ndarray) for signal in signals)
    if is_numeric and len({signal.shape for signal in signals}) == 1:
        return np.array(signals).T if is_tall else np.array(signals)
    return signals


def _merge_records(records: list[_Record], fs: float | None) -> Any:
    """Merge the records of each source, which are either samples or packets of samples."""
    if len(records) == 1:
        return _build_tree(records[0])
    # The first record may be a header, with settings but none of the fields of the next.
    if len(records) > 2 and not any(map(_is_packet, records[0].values())):
        new_keys = records[1].keys() - records[0].keys()
        if records[0].keys() - records[1].keys() and 2 * len(new_keys) > len(records[1]):
            merged = _merge_records(records[1:], parse_attributes(records[0]).fs or fs)
            body = merged if isinstance(merged, dict) else {"records": merged}
            return _build_tree(records[0]) | body
    keys = dict.fromkeys(key for record in records for key in record)
    columns: dict[str, list[Any]] = {key: [record.get(key) for record in records] for key in keys}
    packet_keys = [key for key, cells in columns.items() if any(map(_is_packet, cells))]
    for key in filter(_SOURCE_FIELD.fullmatch, keys):
        sources: dict[str, list[_Record]] = {}
        for record in records:
            sources.setdefault(str(record.get(key)), []).append(record)
        # In a table of samples, a field that differs in most rows is no identifier of a source.
        if len(sources) > 1 and (packet_keys or 2 * len(sources) <= len(records)):
            return {name: _merge_records(group, fs) for name, group in sources.items()}
    if not packet_keys:
        return _build_tree({key: _merge_cells(key, cells) for key, cells in columns.items()})
    if not _is_contiguous(records, columns, packet_keys, fs):
        return [Capture(index, _build_tree(record)) for index, record in enumerate(records)]
    joined = {key: np.concatenate(columns[key]) for key in packet_keys}
    return _build_tree(records[0] | joined)


def _is_packet(cell: Any) -> bool:
    if isinstance(cell, list):
        return any(isinstance(item, np.ndarray | Capture) for item in cell)
    return isinstance(cell, np.ndarray) and cell.size > MAX_AXIS_COUNT


def _merge_cells(key: str, cells: list[Any]) -> Any:
    if all(isinstance(cell, np.ndarray) for cell in cells):
        return _convert_rows(cells, None)
    is_constant = len(set(map(str, cells))) == 1
    if is_constant and (is_setting_key(key) or _SOURCE_FIELD.fullmatch(key)):
        return cells[0]
    if is_setting_key(key) and len(cells) >= MIN_CHANNEL_LENGTH:
        raise ReadError(
            f"the field {key!r} differs between records; save one file per value",
            code="ambiguous_layout",
            column=key,
        )
    column = _convert_cells(cells)
    return cells[0] if is_constant and isinstance(column, list) else column


def _is_contiguous(
    records: list[_Record], columns: dict[str, list[Any]], packet_keys: list[str], fs: float | None
) -> bool:
    """Return whether the packets have equal settings, and times that show no gap."""
    for key, cells in columns.items():
        if key in packet_keys:
            if not all(isinstance(cell, np.ndarray) and cell.ndim for cell in cells):
                return False
            if len({cell.shape[1:] for cell in cells}) > 1 or cells[0].shape[1:] > (len(cells[0]),):
                return False
        elif is_setting_key(key) and len(set(map(str, cells))) > 1:
            return False
    if time_key := next(filter(TIME_NAME.fullmatch, packet_keys), None):
        steps = np.diff(np.concatenate(columns[time_key]).ravel())
        return bool(steps.min() >= 0 and steps.max() < 100 * steps.mean())
    fs = parse_attributes(records[0]).fs or fs
    times = _find_packet_times(records)
    if fs is None or times is None:
        return False
    durations = np.array([len(cell) for cell in columns[packet_keys[0]][:-1]]) / fs
    deviations = np.diff(times) - durations
    return bool(
        np.all(np.abs(deviations) <= MAX_PACKET_JITTER * durations)
        and abs(deviations.sum()) <= MAX_CLOCK_DEVIATION * durations.sum()
    )


def _find_packet_times(records: list[Attributes]) -> list[float] | None:
    starts = [start for record in records if (start := find_start(record))]
    if len(starts) == len(records):
        return [start.timestamp() for start in starts]
    times = [record.get(next(filter(TIME_NAME.fullmatch, record), "")) for record in records]
    seconds = [time for time in times if isinstance(time, int | float)]
    return seconds if len(seconds) == len(records) else None


def _build_tree(fields: _Record) -> _Record:
    """Invert `_iter_fields`."""
    nested: _Record = {}
    for path, value in fields.items():
        parent = nested
        key = path
        while "." in key and isinstance(parent.get(key.partition(".")[0], {}), dict):
            head, _, key = key.partition(".")
            parent = parent.setdefault(head, {})
        if not isinstance(parent.get(key), dict):
            parent[key] = value
    return nested
