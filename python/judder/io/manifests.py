"""Manifests: tables that list labelled recordings."""

import csv
import difflib
import io
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import webencodings

from judder.errors import ReadError, prefix_errors, wrap_parse_errors

MAX_MANIFEST_BYTES = 100_000_000
_HEADER_PATTERNS = {
    "file": "files?|filename|filepath|path",
    "label": "labels?",
    "fs": "fs|sampl(e|ing)(rate|frequency)",
    "channel": "channels?",
    "rpm": "rpms?",
    "group": "groups?",
    "machine": "machines?",
}
_QUANTITY = re.compile(r"(\d+(?:[.,]\d+)?(?:e\+?\d+)?)\s*(k?hz|rpm)?", re.IGNORECASE)

# The line number and cells of each row.
type _Table = list[tuple[int, list[str]]]


@dataclass(frozen=True)
class ManifestEntry:
    """One row of a manifest. ``machine`` is the path of a machine configuration."""

    path: Path
    label: str
    fs: float | None
    channel: str | None
    rpm: float | None
    group: str | None
    line: int
    machine: Path | None = None


def read_manifest(path: Path) -> list[ManifestEntry]:
    """Read the columns file and label, and optionally fs, channel, rpm, group and machine."""
    with prefix_errors(path):
        if (size := path.stat().st_size) > MAX_MANIFEST_BYTES:
            raise ReadError(
                f"the file is over {MAX_MANIFEST_BYTES // 10**6} MB, too large for a manifest",
                code="too_large",
                actual=size,
                maximum=MAX_MANIFEST_BYTES,
            )
        with wrap_parse_errors("the file is not a table", code="invalid_manifest"):
            tables = _read_candidate_tables(path)
        for rows in tables:
            for index, (_, cells) in enumerate(rows):
                if {"file", "label"} <= set(map(_match_header, cells)):
                    return _parse_entries(path.parent, cells, rows[index + 1 :])
        raise _create_error("no row has the headers 'file' and 'label'")


def _create_error(message: str, **values: Any) -> ReadError:
    return ReadError(message, code="invalid_manifest", **values)


def _read_candidate_tables(path: Path) -> list[_Table]:
    """Return a table for each sheet of a workbook, or for each possible delimiter of a text."""
    if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        # Imported here because it loads pandas.
        from judder.io.formats.frames import read_sheets_as_text

        sheets = read_sheets_as_text(path).values()
        return [list(enumerate(sheet, 1)) for sheet in sheets]
    try:
        text, _ = webencodings.decode(path.read_bytes(), "utf-8", "strict")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        message = f"line {line} is not UTF-8 text; save the file as 'CSV UTF-8'"
        raise _create_error(message, line=line) from None
    readers = (
        csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
        for delimiter in ",;\t|"
    )
    return [[(reader.line_num, row) for row in reader] for reader in readers]


def _match_header(header: str) -> str | None:
    """Return the canonical column name for a header."""
    word = re.sub(r"[(\[].*|[\W_]|hz$", "", header.strip().casefold())
    matches = (name for name, pattern in _HEADER_PATTERNS.items() if re.fullmatch(pattern, word))
    return next(matches, None)


def _find_similar_column(header: str) -> str | None:
    """Return the column name that a header misspells, or contains as a word."""
    spellings = {name: name for name in _HEADER_PATTERNS if name != "machine"}
    spellings["samplerate"] = "fs"
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header).casefold())
    for word in ("".join(words), *words):
        cutoff = 0.8 if len(word) > 3 else 0.74
        if matches := difflib.get_close_matches(word, spellings, n=1, cutoff=cutoff):
            return spellings[matches[0]]
    return None


def _parse_headers(headers: list[str]) -> list[str | None]:
    """Return each header's column name, or None for a column to ignore."""
    columns = [_match_header(header) for header in headers]
    for name, count in Counter(filter(None, columns)).items():
        if count > 1:
            raise _create_error(f"there are {count} {name!r} columns; keep one", column=name)
    for header, column in zip(headers, columns, strict=True):
        if not column and (similar := _find_similar_column(header)) and similar not in columns:
            raise _create_error(
                f"the header {header.strip()!r} resembles {similar!r}; rename it to {similar!r} "
                "to use the column, or to a dissimilar name to ignore it",
                actual=header.strip(),
                expected=similar,
            )
    return columns


def _parse_entries(directory: Path, headers: list[str], rows: _Table) -> list[ManifestEntry]:
    columns = _parse_headers(headers)
    is_kilohertz = "fs" in columns and "khz" in headers[columns.index("fs")].casefold()
    entries = []
    for line, raw_cells in rows:
        cells = [cell.strip() for cell in raw_cells]
        if not any(cells) or (cells[0].startswith("#") and not (directory / cells[0]).exists()):
            continue
        with prefix_errors(f"line {line}"):
            if any(cells[len(columns) :]):
                message = "the row has more cells than headers; quote values that contain a comma"
                raise _create_error(message, line=line)
            row = {name: cell for name, cell in zip(columns, cells, strict=False) if name and cell}
            entries.append(_parse_entry(directory, row, line, 1000 if is_kilohertz else 1))
    if not entries:
        raise _create_error("the manifest lists no recordings")
    return _normalize_label_case(entries)


def _parse_entry(directory: Path, row: dict[str, str], line: int, fs_scale: int) -> ManifestEntry:
    for name in "file", "label":
        if name not in row:
            raise _create_error(f"the {name} is missing", line=line, column=name)
    # The machine column may also hold a plain name, which is ignored.
    has_configuration = row.get("machine", "").casefold().endswith(".toml")
    return ManifestEntry(
        path=_resolve_file(directory, row["file"]),
        label=" ".join(unicodedata.normalize("NFC", row["label"]).split()),
        fs=_parse_quantity(row.get("fs"), "fs", fs_scale),
        channel=row.get("channel"),
        rpm=_parse_quantity(row.get("rpm"), "rpm"),
        group=row["group"].casefold() if "group" in row else None,
        line=line,
        machine=_resolve_file(directory, row["machine"]) if has_configuration else None,
    )


def _resolve_file(directory: Path, name: str) -> Path:
    for candidate in name, name.replace("\\", "/"):
        if (path := directory / Path(candidate).expanduser()).is_file():
            return path
    raise ReadError(
        f"there is no file {str(path)!r}; paths are relative to the manifest",
        code="not_found",
        path=str(path),
    )


def _parse_quantity(text: str | None, column: str, scale: float = 1) -> float | None:
    if text is None or text.casefold() in ("-", "n/a", "na", "nan", "none"):
        return None
    match = _QUANTITY.fullmatch(re.sub(r"(?<=\d)[\s'](?=\d{3})", "", text))
    if not match or not 0 < (value := float(match[1].replace(",", "."))) < 1e12:
        message = f"{column} must be a positive number, not {text!r}"
        raise _create_error(message, column=column, actual=text)
    scale = {"khz": 1000, "hz": 1}.get((match[2] or "").casefold(), scale)
    if scale == 1 and re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", match[1]):
        message = f"{column} {text!r} may have a decimal or a thousands separator; omit it"
        raise _create_error(message, column=column, actual=text)
    return value * scale


def _normalize_label_case(entries: list[ManifestEntry]) -> list[ManifestEntry]:
    """Merge labels that differ only in case, under their most frequent spelling."""
    spellings: dict[str, str] = {}
    for label, _ in Counter(entry.label for entry in entries).most_common():
        spellings.setdefault(label.casefold(), label)
    return [replace(entry, label=spellings[entry.label.casefold()]) for entry in entries]
