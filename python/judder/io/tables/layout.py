"""Detection of a table's columns and first data row from its leading rows."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise, zip_longest

from judder.errors import ReadError
from judder.io.tables.headers import parse_headers
from judder.io.tables.values import LABEL, NUMBER, CellKind, Row, classify_cell, has_values, is_word

HEAD_ROW_COUNT = 600
SAMPLE_ROW_COUNT = 60
# Each row is a signal if the table is at least this many times wider than it is tall.
MIN_ROW_MAJOR_ASPECT = 8
_SAMPLE_LIST = re.compile(r"[\[{(]?\s*(?:[+-]?\d[\d.e+-]*+[\s,;|]++){7,}+[\d.e+-]*[\]})]?")
# A line that underlines the headers.
_RULE = re.compile(r"[-=_*~+:| ]*[-=_*~]{3}[-=_*~+:| ]*")


@dataclass(frozen=True)
class Field:
    """A column's description. ``kind`` is that of most cells; ``label`` prefixes each value."""

    kind: CellKind
    name: str
    unit: str | None
    label: str


@dataclass(frozen=True)
class Layout:
    first_row: int
    fields: list[Field]
    decimal_separator: str
    preamble: list[Row]
    is_transposed: bool = False

    @property
    def data_indices(self) -> list[int]:
        """The indices of the columns that hold numbers or timestamps."""
        return _find_data_indices([field.kind for field in self.fields])


def detect_layout(rows: list[Row]) -> Layout | None:
    """Detect the layout from leading rows of stripped cells, or return None if none is numeric."""
    sample = _sample_data_rows(rows)
    if not sample:
        return None
    if all(any(map(_SAMPLE_LIST.fullmatch, row)) for row in sample):
        raise ReadError(
            "a column holds a list of samples in each row; "
            "save one sample per row, or save the table as JSON or Parquet",
            code="invalid_layout",
        )
    width = Counter(map(len, sample)).most_common(1)[0][0]
    columns = list(zip_longest(*sample, fillvalue=""))
    width = max(width, sum(2 * column.count("") < len(sample) for column in columns))
    labels = [_find_shared_label(column) for column in columns[:width]]
    if any(labels):
        rows = [
            [cell.removeprefix(label).strip() for cell, label in zip(row, labels, strict=False)]
            for row in rows
        ]
        columns = list(zip_longest(*_sample_data_rows(rows), fillvalue=""))
        width = min(width, len(columns))
        labels = labels[: len(columns)]
    kinds = [_classify_column(column) for column in columns[:width]]
    if "number" not in kinds:
        return None
    nonempty_indices = [index for index, row in enumerate(rows) if any(row)]
    padded = [rows[index] + [""] * (width - len(rows[index])) for index in nonempty_indices]
    start = _find_first_data_row(padded, kinds)
    preamble = [row for row in padded[:start] if not _RULE.fullmatch("".join(row))]
    if start + 1 < len(padded) and _is_numbered_header(padded[start], sample[-1], kinds):
        start += 1
        preamble = []
    headers = parse_headers(preamble, kinds)
    fields = [
        Field(kind or "empty", (label or "").rstrip(":= ") or name, unit, label or "")
        for (name, unit), kind, label in zip_longest(headers, kinds, labels)
    ]
    numeric = [column for column, kind in zip(columns, kinds, strict=False) if kind == "number"]
    return Layout(nonempty_indices[start], fields, _detect_decimal_separator(numeric), preamble)


def transpose_if_row_major(rows: list[Row]) -> list[Row] | None:
    """Return the table with its signals in columns, or None unless they are in rows."""
    rows = [row for row in rows if any(row)]
    width = max(map(len, rows), default=0)
    start = next((index for index, row in enumerate(rows) if 2 * len(row) > width), 0)
    signals = rows[start:]
    if not signals or width < MIN_ROW_MAJOR_ASPECT * len(signals):
        return None
    for row in signals:
        if not (len(row) > 2 and classify_cell(row[1]) == classify_cell(row[2]) == "number"):
            return None
    return [*rows[:start], *map(list, zip_longest(*signals, fillvalue=""))]


def _find_data_indices(kinds: list[CellKind]) -> list[int]:
    return [index for index, kind in enumerate(kinds) if kind in ("number", "timestamp")]


def _sample_data_rows(rows: list[Row]) -> list[Row]:
    """Return rows that follow any preamble, enough of them to outnumber a footer."""
    tail = [row for row in rows[-3 * SAMPLE_ROW_COUNT :] if has_values(row)]
    tail = tail or [row for row in rows if has_values(row)]
    return tail[len(tail) // 3 :][-SAMPLE_ROW_COUNT:]


def _find_shared_label(cells: tuple[str, ...]) -> str:
    if not (match := LABEL.match(cells[len(cells) // 2])):
        return ""
    label = match[0].strip()
    return label if 2 * sum(cell.startswith(label) for cell in cells) > len(cells) else ""


def _classify_column(cells: tuple[str, ...]) -> CellKind:
    counts = Counter(map(classify_cell, cells))
    if counts["empty"] > 0.6 * len(cells):
        return "empty"
    kinds: tuple[CellKind, ...] = ("number", "timestamp", "text")
    return max(kinds, key=counts.__getitem__)


def _find_first_data_row(rows: list[Row], kinds: list[CellKind]) -> int:
    data_indices = _find_data_indices(kinds)
    # A first column that is empty in the data holds the keys of the preamble.
    has_key_column = kinds[0] == "empty" and data_indices[0] == 1

    def has_column_kinds(row: Row, *extra_kinds: CellKind) -> bool:
        return all(classify_cell(row[i]) in (kinds[i], *extra_kinds) for i in data_indices)

    def is_data(row: Row) -> bool:
        has_number = any(row[index] for index in data_indices if kinds[index] == "number")
        return has_column_kinds(row, "empty") and has_number and not (has_key_column and row[0])

    candidates = (
        index
        for index, (row, next_row) in enumerate(pairwise([*rows, rows[-1]]))
        if is_data(row) and (is_data(next_row) or has_column_kinds(row))
    )
    start = next(candidates, len(rows) - 1)
    if has_key_column:
        # A single keyed row is data with a comment, not a list of settings.
        keyed_indices = [index for index in range(start) if has_column_kinds(rows[index])]
        return start - 1 if keyed_indices == [start - 1] else start
    # A leading data row with an invalid cell must be reported, not dropped as a header.
    while start and _is_invalid_data(rows[start - 1], rows[start], rows[: start - 1], data_indices):
        start -= 1
    return start


def _is_invalid_data(row: Row, next_row: Row, preamble: list[Row], data_indices: list[int]) -> bool:
    """Return whether ``row``, which precedes the data row ``next_row``, is also meant as data."""
    word_indices = [index for index in data_indices if is_word(row[index])]
    if not word_indices:
        return all(
            row[index] and classify_cell(row[index]) in (classify_cell(next_row[index]), "text")
            for index in data_indices
        )
    value_indices = [index for index in data_indices if index not in word_indices]
    has_same_kinds = all(classify_cell(row[i]) == classify_cell(next_row[i]) for i in value_indices)
    if len(word_indices) > 1 or not has_same_kinds:
        return False
    has_number = any(classify_cell(row[index]) == "number" for index in value_indices)
    if word_indices != data_indices[:1] and has_number:
        return True
    # "Gain,1,1" is a setting. Data has fractions where the next row does, and a header above it.
    if value_indices:
        is_similar = not any(
            row[index].isdecimal() and not next_row[index].lstrip("-").isdecimal()
            for index in value_indices
        )
    else:
        is_similar = re.fullmatch(r"[a-z~<>]+ ?-?\d+[.,]\d+", row[word_indices[0]]) is not None
    return is_similar and bool(preamble) and all(is_word(preamble[-1][i]) for i in data_indices)


def _is_numbered_header(row: Row, data_row: Row, kinds: list[CellKind]) -> bool:
    """Return whether ``row`` is the "0,1,2" that pandas writes above unnamed columns."""
    cells = [cell for cell, kind in zip(row, kinds, strict=False) if cell and kind == "number"]
    is_sequence = cells in ([str(i + origin) for i in range(len(cells))] for origin in (0, 1))
    has_fractional_data = all(not cell.lstrip("-").isdecimal() for cell in data_row[1:] if cell)
    return is_sequence and has_fractional_data and kinds.count("number") > 1


def _detect_decimal_separator(columns: list[tuple[str, ...]]) -> str:
    cells = [cell for column in columns for cell in column]
    with_point = [cell for cell in cells if "." in cell and NUMBER.fullmatch(cell)]
    with_comma = [cell for cell in cells if "," in cell and NUMBER.fullmatch(cell)]
    point_count = _count_unambiguous_decimals(with_point)
    comma_count = _count_unambiguous_decimals(with_comma)
    uses_comma = (comma_count, len(with_comma)) > (point_count, len(with_point))
    separated = with_comma if uses_comma else with_point
    # Among several decimals, some would look like 1,25 or 0,125. Grouped integers never do.
    if len(separated) >= 4 and point_count == comma_count == 0:
        for column in columns:
            has_small_integer = any(re.fullmatch(r"-?\d{2,3}", cell) for cell in column)
            if has_small_integer and set(column) & set(separated):
                raise ReadError(
                    f"{separated[0]!r} may have a decimal or a thousands separator; "
                    "save the numbers without thousands separators",
                    code="ambiguous_layout",
                    actual=separated[0],
                )
    return "," if uses_comma else "."


def _count_unambiguous_decimals(cells: list[str]) -> int:
    return sum(not re.fullmatch(r"-?[1-9]\d{0,2}[.,]\d{3}", cell) for cell in cells)
