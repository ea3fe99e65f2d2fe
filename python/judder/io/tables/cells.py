"""Conversion of a table's cells to channels, with errors that locate any invalid cell."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from judder.diagnostics import Diagnostic
from judder.errors import ReadError
from judder.io.channels import Channel, DeferredError, LayoutOverrides, LocationFormatter
from judder.io.columns import SPEED_NAME, TIME_NAME, extract_signals, format_column_label
from judder.io.header_metadata import apply_default_unit, parse_header_metadata
from judder.io.tables.layout import Field, Layout
from judder.io.tables.reshaping import check_buffers, drop_inserted_rows, join_wrapped_columns
from judder.io.tables.timestamps import parse_timestamps
from judder.io.tables.values import BARE_EXPONENT, NUMBER, Row, classify_cell, is_word
from judder.io.time.axes import parse_time_unit, split_unit
from judder.io.time.dates import is_date


class _Body(NamedTuple):
    """The data cells by column, the input index of each data row, and the rows after the data."""

    columns: list[list[str]]
    row_indices: list[int]
    footer: list[Row]


def parse_rows(
    rows: Iterable[Row],
    layout: Layout,
    format_location: LocationFormatter,
    overrides: LayoutOverrides,
) -> list[Channel]:
    """Return the signals in ``rows``, which run from the first data row to the end of the table."""
    body = _split_footer(rows, layout, format_location)
    if not body.row_indices:
        return []

    def format_data_location(row: int) -> str:
        return format_location(body.row_indices[row])

    columns, diagnostics = _parse_columns(body.columns, layout, format_data_location)
    return extract_table_signals(
        columns,
        layout,
        format_data_location,
        overrides,
        footer=body.footer,
        diagnostics=diagnostics,
    )


def extract_table_signals(
    columns: dict[int, Channel],
    layout: Layout,
    format_location: LocationFormatter,
    overrides: LayoutOverrides,
    *,
    footer: Sequence[Row] = (),
    diagnostics: Sequence[Diagnostic] = (),
) -> list[Channel]:
    """Return the signals among ``columns``, which are keyed by index, with the table's metadata."""
    metadata = parse_header_metadata(_flatten_metadata(layout.preamble) + _flatten_metadata(footer))
    if not columns:
        return []
    check_buffers(list(columns.values()), is_transposed=layout.is_transposed)
    columns, format_location = join_wrapped_columns(columns, format_location)
    columns, format_location = drop_inserted_rows(columns, format_location)
    annotated = [
        replace(
            column,
            fs=metadata.fs,
            fs_tolerance=metadata.fs_tolerance,
            fs_required_reason=metadata.fs_required_reason,
            error=column.error or metadata.error,
            start=column.start or metadata.start,
            rpm=metadata.rpm,
            diagnostics=(*column.diagnostics, *metadata.diagnostics, *diagnostics),
        )
        for column in columns.values()
    ]
    # A numeric `time_column` counts all columns of the table, including the text columns.
    key = str(overrides.time_column)
    if key.isdecimal() and all(column.name != key for column in annotated):
        if int(key) not in columns:
            raise ReadError(
                f"`time_column` is {key}, but that column (counted from 0) holds no times",
                code="unknown_channel",
                parameter="time_column",
                actual=int(key),
            )
        overrides = replace(overrides, time_column=list(columns).index(int(key)))
    signals = extract_signals(annotated, format_location, overrides)
    return [apply_default_unit(signal, metadata.unit) for signal in signals]


def parse_timestamp_field(field: Field, cells: Any, first_row: Row) -> Channel:
    return parse_timestamps(field.name or "time", cells, next(filter(is_date, first_row), ""))


def _parse_columns(
    cell_columns: list[list[str]], layout: Layout, format_location: LocationFormatter
) -> tuple[dict[int, Channel], list[Diagnostic]]:
    """Parse the columns that hold data. Sparse ones are excluded, or interpolated if a speed."""
    first_row = [cells[0] for cells in cell_columns]
    lengths = [len(np.trim_zeros(np.array(list(map(bool, cells))), "b")) for cells in cell_columns]
    # A signal may end before the others if its own time column does too.
    time_lengths = {
        length for length, field in zip(lengths, layout.fields, strict=True) if _is_time(field)
    }
    columns = {}
    sparse_labels = []
    for index, (field, cells) in enumerate(zip(layout.fields, cell_columns, strict=True)):
        if lengths[index] in time_lengths:
            cells = cells[: lengths[index]]
        filled_count = len(cells) - cells.count("")
        if field.kind == "text" or not filled_count:
            continue
        if field.kind == "timestamp":
            columns[index] = parse_timestamp_field(field, cells, first_row)
            continue
        channel = _parse_numbers(field, cells, layout.decimal_separator, index, format_location)
        finite_rows = np.flatnonzero(np.isfinite(channel.values))
        has_empty_cells = field.kind == "empty" or filled_count < lengths[index]
        is_sparse = has_empty_cells and filled_count <= (len(cells) + 1) / 2
        if not is_sparse:
            if index in layout.data_indices or (field.name and 2 * len(finite_rows) > filled_count):
                columns[index] = channel
        elif len(finite_rows) and SPEED_NAME.search(f"{field.name} {field.unit}"):
            speeds = np.interp(np.arange(len(cells)), finite_rows, channel.values[finite_rows])
            columns[index] = replace(channel, values=speeds, error=None)
        elif len(finite_rows) and (field.name or index > layout.data_indices[0]):
            sparse_labels.append(format_column_label(field.name, index))
    if not sparse_labels:
        return columns, []
    message = f"excluded for having values in at most half of the rows: {', '.join(sparse_labels)}"
    return columns, [Diagnostic("sparse_column_excluded", message)]


def _split_footer(rows: Iterable[Row], layout: Layout, format_location: LocationFormatter) -> _Body:
    width = len(layout.fields)
    data_indices = layout.data_indices
    flat_cells: list[str] = []
    row_indices: list[int] = []
    pending: list[tuple[int, Row]] = []
    for row_index, row in enumerate(rows):
        # Only a table of one column distinguishes an empty cell from an empty row.
        if not any(row) and (width > 1 or not row):
            continue
        pending.append((row_index, row))
        if _is_text_row(row, layout.fields, data_indices):
            continue
        # Text rows that are followed by data are not a footer, but invalid data.
        for index, cells in pending:
            if any(cells[width:]) and not all(map(is_word, filter(None, cells[width:]))):
                location = format_location(index)
                raise ReadError(
                    f"{location} has {len(cells)} cells instead of {width}; "
                    "if the detected layout is wrong, pass `delimiter` or `skip_rows`",
                    code="invalid_layout",
                    location=location,
                    actual=len(cells),
                    expected=width,
                )
            flat_cells += cells[:width] + [""] * (width - len(cells))
            row_indices.append(index)
        pending.clear()
    columns = [flat_cells[index::width] for index in range(width)]
    return _Body(columns, row_indices, footer=[row for _, row in pending])


def _is_text_row(row: Row, fields: list[Field], data_indices: list[int]) -> bool:
    """Return whether a row starts with a word where data has a value, or has no value at all."""
    if data_indices[0] == 0 and NUMBER.fullmatch(row[0]):
        return False
    cells = [
        cell.removeprefix(field.label).strip() for cell, field in zip(row, fields, strict=False)
    ]
    if data_indices[0] <= 1 and fields[0].kind != "text" and is_word(cells[0]):
        return True
    return all(classify_cell(cells[i]) in ("text", "empty") for i in data_indices if i < len(cells))


def _parse_numbers(
    field: Field,
    cells: list[str],
    decimal_separator: str,
    column_index: int,
    format_location: LocationFormatter,
) -> Channel:
    texts = [cell.removeprefix(field.label).replace("\u2212", "-") for cell in cells]
    if decimal_separator == ",":
        # A point is then a thousands separator, which must fail to parse.
        texts = [text.replace(".", "?").replace(",", ".") for text in texts]
    texts = [BARE_EXPONENT.sub(r"\1e\2", text) for text in texts]
    values = np.asarray(pd.to_numeric(np.array(texts, object), errors="coerce"), float)
    nan_rows = map(int, np.flatnonzero(np.isnan(values)))
    row = next((row for row in nan_rows if texts[row].lower().strip("+-") != "nan"), None)
    if row is None:
        return Channel(field.name, values, field.unit)
    location = format_location(row)
    reason = f"{cells[row][:40]!r} is not a number" if cells[row] else "the cell is empty"
    message = f"{location}, {format_column_label(field.name, column_index)}: {reason}"
    is_header_like = row == 0 and is_word(cells[0]) and not re.search(r"\d", cells[0])
    if is_header_like:
        message += "; if that row is not data, pass `skip_rows`"
    details = {"index": row, "location": location, "column": field.name or column_index}
    error = DeferredError("invalid_cell", message, details)
    if is_header_like and _is_time(field):
        raise error.to_error()
    return Channel(field.name, values, field.unit, error=error)


def _is_time(field: Field) -> bool:
    is_named = TIME_NAME.fullmatch(split_unit(field.name)[0]) or parse_time_unit(field.unit)
    return field.kind == "timestamp" or bool(is_named)


def _flatten_metadata(rows: Sequence[Row]) -> list[str]:
    """Return each row as a line, and a "key value" line for each number below a text cell."""
    # A value that is repeated for each channel is kept once.
    horizontal = [" ".join(filter(None, dict.fromkeys(row))) for row in rows]
    vertical = [
        f"{key} {value}"
        for keys, values in pairwise(rows)
        for key, value in zip(keys, values, strict=False)
        if NUMBER.fullmatch(value) and all(classify_cell(cell) != "number" for cell in keys[:20])
    ]
    return horizontal + vertical
