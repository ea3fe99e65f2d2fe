"""Parsing of column names and units from the rows above a table's data."""

import re

from judder.io.columns import TIME_NAME
from judder.io.header_metadata import parse_header_metadata
from judder.io.tables.values import CellKind, Row, classify_cell
from judder.io.time.axes import split_unit

_COMMENT_CHARACTERS = "#%;/ "
_TAG = re.compile(
    r"\W*(head(er|ing)s?|col(umn)?s?|fields?|format|names?|labels?)\s*([:=]\s*|$)", re.I
)
_UNIT = re.compile(
    r"[(\[].*[)\]]|-?|[mkuµμn]?(s|sec|g|v|volts?|a|n|pa|hz|m|m/s.{0,2}|m/s/s)|in/s.{0,2}"
    r"|seconds?|rpm|[ru1]/min|deg|.?c|%|sequence|units?",
    re.IGNORECASE,
)
_NAME_KEY = re.compile(r"\W*((trace|channel|signal|ch)[ _]?(name|title)?|name)s?\W*", re.I)
_UNIT_KEY = re.compile(r"\W*(v|y|vertical|channel|signal)?[ _-]?units?\W*", re.IGNORECASE)


def parse_headers(preamble: list[Row], kinds: list[CellKind]) -> list[tuple[str, str | None]]:
    """Return the name and unit of each column, including trailing columns that most rows omit."""
    names, units = _find_keyed_rows(preamble, kinds) or _find_header_rows(preamble, kinds)
    names = [name.lstrip(_COMMENT_CHARACTERS) or name for name in names]
    names += [""] * (len(kinds) - len(names))
    units = units + [""] * len(names)
    return [
        (name, unit.strip("()[] -") or split_unit(name)[1])
        for name, unit in zip(names, units, strict=False)
    ]


def _find_keyed_rows(preamble: list[Row], kinds: list[CellKind]) -> tuple[Row, Row] | None:
    """Return the names and units from a preamble whose rows hold a key and a value per channel."""
    names, units = (
        next((["", *row[1:]] for row in preamble if key.fullmatch(row[0])), [])
        for key in (_NAME_KEY, _UNIT_KEY)
    )
    return (names, units) if names and kinds[0] == "empty" else None


def _find_header_rows(preamble: list[Row], kinds: list[CellKind]) -> tuple[Row, Row]:
    """Return the names and units from the last one or two rows of the preamble."""
    numeric_indices = [index for index, kind in enumerate(kinds) if kind == "number"]
    # Only an index column, which comes first, may lack a header.
    named_indices = numeric_indices[1:] or numeric_indices
    rows = [_strip_tag(row, kinds) for row in preamble[-2:]]

    def is_header(row: Row) -> bool:
        return (
            all(row[index] for index in named_indices)
            and classify_cell(row[numeric_indices[0]]) in ("text", "empty")
            and not row[0].endswith((":", "="))
            and not any(classify_cell(row[index]) == "timestamp" for index in numeric_indices)
        )

    has_units = len(rows) == 2 and all(_UNIT.fullmatch(rows[1][i]) for i in numeric_indices)
    if has_units and is_header(rows[0]):
        return rows[0], rows[1]
    if rows and is_header(rows[-1]) and not parse_header_metadata([" ".join(rows[-1])]).fs:
        return rows[-1], []
    return [], []


def _strip_tag(row: Row, kinds: list[CellKind]) -> Row:
    """Remove a tag such as "Columns" that precedes the headers."""
    first = row[0]
    tag = _TAG.match(first)
    if tag and tag.end() < len(first):
        return [first[tag.end() :], *row[1:]]
    if not any(row[len(kinds) :]) or kinds[0] not in ("number", "timestamp"):
        return row
    is_punctuated = not first[:1].isalnum() or first.endswith((":", "="))
    is_time_second = TIME_NAME.fullmatch(split_unit(row[1])[0]) and not TIME_NAME.fullmatch(first)
    return row[1:] if tag or (is_punctuated and is_time_second) else row
