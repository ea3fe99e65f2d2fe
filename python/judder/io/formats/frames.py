"""Excel workbooks and Parquet files."""

from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from judder.errors import import_optional, wrap_parse_errors
from judder.io.channels import Channel, DeferredError, LayoutOverrides
from judder.io.columns import extract_signals
from judder.io.formats.records import extract_record_signals
from judder.io.tables.cells import parse_rows
from judder.io.tables.layout import HEAD_ROW_COUNT, detect_layout, transpose_if_row_major
from judder.io.tables.reshaping import drop_inserted_rows
from judder.io.tables.timestamps import parse_timestamps
from judder.io.tables.values import NUMBER, Row, classify_cell, has_values
from judder.io.time.axes import split_unit
from judder.io.time.dates import create_timestamp_column


def read_sheets_as_text(path: Path) -> dict[str, list[Row]]:
    """Return the rows of each worksheet, by sheet name."""
    # `pandas.read_excel` calls python-calamine in a deprecated way, and loads merged cells.
    calamine = import_optional("python_calamine", "python-calamine")
    sheets = {}
    with (
        wrap_parse_errors("the file is damaged, or not a workbook"),
        path.open("rb") as file,
        calamine.load_workbook(file) as workbook,
    ):
        for metadata in workbook.sheets_metadata:
            if metadata.typ == calamine.SheetTypeEnum.WorkSheet:
                sheet = workbook.get_sheet_by_name(metadata.name, load_merged_cells=False)
                rows = sheet.to_python(skip_empty_area=False)
                sheets[metadata.name] = [list(map(_format_cell, row)) for row in rows]
    return sheets


def _format_cell(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if type(value) is date:
        # python-calamine returns a timestamp at midnight as a date.
        return f"{value} 00:00:00"
    return str(value)


def read_excel(path: Path, overrides: LayoutOverrides) -> list[Channel]:
    channels_by_sheet = {
        name: channels
        for name, sheet in read_sheets_as_text(path).items()
        if (channels := _parse_sheet(name, sheet, overrides)) is not None
    }
    needs_prefix = len(channels_by_sheet) > 1
    return [
        replace(channel, name=f"{sheet_name}/{channel.name}") if needs_prefix else channel
        for sheet_name, channels in channels_by_sheet.items()
        for channel in channels
    ]


def _parse_sheet(name: str, sheet: list[Row], overrides: LayoutOverrides) -> list[Channel] | None:
    """Return a sheet's signals, or None if it holds only notes."""
    skip_rows = overrides.skip_rows or 0
    rows = [[cell.strip() for cell in row] for row in sheet[skip_rows:]]
    transposed = transpose_if_row_major(rows)
    rows = transposed or rows
    head = rows[:HEAD_ROW_COUNT]
    if sum(map(has_values, head)) < 2 or not (layout := detect_layout(head)):
        return None
    layout = replace(layout, is_transposed=bool(transposed))
    first_row_number = skip_rows + layout.first_row + 1

    def format_location(row: int) -> str:
        position = f"value {row + 1}" if transposed else f"row {first_row_number + row}"
        return f"sheet {name!r}, {position}"

    return parse_rows(rows[layout.first_row :], layout, format_location, overrides)


def read_parquet(path: Path, overrides: LayoutOverrides) -> list[Channel]:
    import_optional("pyarrow", "pyarrow")
    with wrap_parse_errors("the file is damaged, or not a Parquet file"):
        frame = pd.read_parquet(path)
        if not isinstance(frame.index, pd.RangeIndex):
            frame = frame.reset_index(allow_duplicates=True)
        if any(_is_nested(cells) for _, cells in frame.items()):
            return extract_record_signals(_convert_to_records(frame), overrides)
        columns = [
            column
            for name, cells in frame.items()
            if cells.count() and (column := _convert_series(str(name), cells))
        ]
    if not columns:
        return []
    kept, format_location = drop_inserted_rows(
        dict(enumerate(columns)), lambda row: f"row {row + 1}"
    )
    return extract_signals(list(kept.values()), format_location, overrides)


def _is_nested(cells: Any) -> bool:
    """Return whether a column holds structs, or lists of numbers or of structs."""
    if cells.dtype != object or not cells.count():
        return False
    first = cells.dropna().iloc[0]
    if isinstance(first, np.ndarray):
        return first.size > 0 and not isinstance(first[0], str)
    return isinstance(first, dict)


def _convert_to_records(frame: Any) -> list[dict[str, Any]]:
    return [
        {
            str(key): value.isoformat() if isinstance(value, date) else value
            for key, value in record.items()
        }
        for record in frame.to_dict("records")
    ]


def _convert_series(name: str, cells: Any) -> Channel | None:
    if cells.dtype.kind in "mM":
        if getattr(cells.dt, "tz", None) is None:
            return create_timestamp_column(name, cells.to_numpy())
        return create_timestamp_column(name, cells.dt.tz_convert(None).to_numpy(), "Z")
    if cells.dtype.kind not in "iuf":
        value_type = pd.api.types.infer_dtype(cells)
        first = str(cells.dropna().iloc[0]) if value_type in ("time", "string", "decimal") else ""
        if classify_cell(first) == "timestamp":
            return parse_timestamps(name, cells.astype(str))
        if value_type != "decimal" and not (NUMBER.fullmatch(first) and "." in first):
            return None
        cells = pd.to_numeric(cells, errors="coerce")
    channel = Channel(name, cells.to_numpy(float, na_value=np.nan), split_unit(name)[1])
    if (empty_rows := np.flatnonzero(cells.isna())).size:
        row = int(empty_rows[0])
        message = f"row {row + 1}, column {name!r}: the cell is empty"
        error = DeferredError("invalid_cell", message, {"index": row, "column": name})
        return channel.with_error(error)
    return channel
