"""The user's bearing catalog: a CSV file with the orders or the geometry of each designation."""

import csv
import io
import re
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from judder.errors import InputError
from judder.machine.bearings import ORDERS, Bearing

MAX_CATALOG_BYTES = 20_000_000
_GEOMETRY_COLUMNS = ("elements", "element_diameter", "pitch_diameter")


class _Entry(NamedTuple):
    tokens: frozenset[str]
    line: int
    cells: dict[str, str]


def find_catalog_bearing(path: Path, designation: str) -> Bearing | None:
    """Look up a designation. Case, punctuation and the order of its parts are ignored.

    An entry matches if the designation only adds a prefix or suffix to it, and the longest such
    entry is used. Otherwise, the entries that add to the designation match.
    """
    try:
        status = path.stat()
        entries = _read_entries(path, status.st_size, status.st_mtime_ns)
    except (OSError, csv.Error) as error:
        raise _create_error(f"{path} cannot be read as a CSV file: {error}") from error
    tokens = _split_tokens(designation)
    general = [entry for entry in entries if entry.tokens <= tokens]
    token_count = max((len(entry.tokens) for entry in general), default=0)
    matches = [entry for entry in general if len(entry.tokens) == token_count] or [
        entry for entry in entries if tokens and tokens < entry.tokens
    ]
    bearings = {_create_bearing(entry) for entry in matches}
    if len(bearings) > 1:
        names = ", ".join(f"{e.cells['designation']!r} on line {e.line}" for e in matches[:5])
        raise _create_error(
            f"{designation!r} matches entries that differ: {names}; use one in full"
        )
    return bearings.pop() if bearings else None


@lru_cache(maxsize=2)
def _read_entries(path: Path, byte_count: int, modified_time: int) -> list[_Entry]:
    """Read the rows. A plant's machines share one catalog, so it is cached until it changes."""
    if byte_count > MAX_CATALOG_BYTES:
        raise _create_error(f"{path} has {byte_count:,} bytes; the limit is {MAX_CATALOG_BYTES:,}")
    text = path.read_text("utf-8-sig", errors="replace")
    delimiter = max(",;\t", key=text.partition("\n")[0].count)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter)
    columns = [name.strip().casefold() for name in next(reader, [])]
    has_definition = set(ORDERS) <= set(columns) or set(_GEOMETRY_COLUMNS) <= set(columns)
    if "designation" not in columns or not has_definition:
        raise _create_error(
            f"{path} must have the columns designation, {', '.join(ORDERS)}; "
            f"or designation, {', '.join(_GEOMETRY_COLUMNS)}"
        )
    entries = []
    for row in reader:
        cells = dict(zip(columns, map(str.strip, row), strict=False))
        if tokens := _split_tokens(cells.get("designation", "")):
            entries.append(_Entry(tokens, reader.line_num, cells))
    return entries


def _create_bearing(entry: _Entry) -> Bearing:
    def parse_cell(column: str, default: str = "") -> float:
        cell = entry.cells.get(column) or default
        try:
            return float(cell.replace(",", "."))
        except ValueError:
            raise _create_error(f"{column} must be a number, not {cell!r}") from None

    try:
        if any(map(entry.cells.get, ORDERS)):
            bpfi, bpfo, bsf, ftf = map(parse_cell, ORDERS)
            return Bearing(bpfi=bpfi, bpfo=bpfo, bsf=bsf, ftf=ftf)
        count, element_diameter, pitch_diameter = map(parse_cell, _GEOMETRY_COLUMNS)
        if not count.is_integer():
            raise _create_error(f"elements must be an integer, not {count}")
        return Bearing(
            n_elements=int(count),
            element_diameter=element_diameter,
            pitch_diameter=pitch_diameter,
            contact_angle=parse_cell("contact_angle", "0"),
        )
    except InputError as error:
        raise _create_error(f"line {entry.line}: {error}") from error


def _split_tokens(designation: str) -> frozenset[str]:
    return frozenset(re.findall(r"[^\W\d_]+|\d+", designation.casefold()))


def _create_error(message: str) -> InputError:
    return InputError(message, code="invalid_configuration")
