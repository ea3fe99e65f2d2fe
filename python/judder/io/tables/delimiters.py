"""Delimiter detection, and splitting of lines into cells."""

import csv
import re

from judder.errors import ReadError, wrap_parse_errors
from judder.io.tables.values import LABEL, NUMBER, Row, classify_cell
from judder.io.time.dates import is_date

SPACE = " "
SAMPLE_LINE_COUNT = 30
SAMPLE_LINE_LENGTH = 2000
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": SPACE, "comma": ",", "semicolon": ";"}
# A unit in brackets belongs to the preceding token.
_TOKEN = re.compile(r'"([^"]*)"|(\S+(?:[ \xa0][(\[][^)\]]*[)\]])?)')
# A serial terminal's prefix: "10:20:00.005 -> 1,2" or "[10:20:00.005] 1,2".
_LINE_TIMESTAMP = re.compile(
    r"\[?((?:[\d/.-]{8,10}[ T])?\d\d?:\d\d:\d\d(?:[.:]\d+)?)"
    r"(?:\]? *-?> *|\]:? +|:? +(?=[+-]?\d)(?![+-]\d\d:?\d\d(?![\d.])))"
)


def parse_delimiter(name: str) -> str:
    delimiter = _DELIMITER_NAMES.get(str(name).casefold(), name)
    if not isinstance(delimiter, str) or not re.fullmatch(r'[^\w\r\n".+-]', delimiter):
        raise ReadError(
            f"`delimiter` must be 'tab', 'space' or one character such as ';', not {name!r}",
            code="invalid_value",
            parameter="delimiter",
            actual=name,
        )
    return delimiter


def split_line(line: str, delimiter: str) -> Row:
    if ":" in line and (timestamp := _LINE_TIMESTAMP.match(line)):
        time_cells = timestamp[1].split() if delimiter == SPACE else [timestamp[1]]
        return [*time_cells, *split_line(line[timestamp.end() :], delimiter)]
    if delimiter == SPACE:
        if re.match(r"#\s*[\d+-]", line):
            return [line.strip()]
        return [quoted or unquoted for quoted, unquoted in _TOKEN.findall(line.lstrip("#% "))]
    if '"' not in line:
        return [cell.strip() for cell in line.split(delimiter)]
    with wrap_parse_errors("the file is not a text table", code="unsupported_format"):
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def detect_delimiter(lines: list[str], skip_rows: int) -> str:
    """Detect the delimiter from the later lines with digits, which follow any preamble."""
    numeric_lines = [line for line in lines if re.search(r"\d", line)]
    sample = numeric_lines[len(numeric_lines) // 3 :]
    sample = sample[:: 1 + len(sample) // SAMPLE_LINE_COUNT]
    # Tabs that indent, or that pad after commas, are not delimiters.
    sample = [line[:SAMPLE_LINE_LENGTH].replace(",\t", ",").strip() for line in sample]
    for delimiter in ";\t|":
        if sum(delimiter in line for line in sample) > len(sample) / 2:
            return delimiter
    comma_cost = _count_unparsed_digits(sample, ",")
    space_cost = _count_unparsed_digits(sample, SPACE)
    if comma_cost < space_cost or not any("," in line or SPACE in line for line in sample):
        return ","
    if any(SPACE in line for line in sample):
        return SPACE if space_cost < comma_cost or not all("," in line for line in sample) else ","
    # A delimiter that does not occur keeps a single column intact.
    return ";" if space_cost < comma_cost or _is_single_column(lines, sample, skip_rows) else ","


def _count_unparsed_digits(lines: list[str], delimiter: str) -> int:
    """Count the digits that end up in invalid cells if ``lines`` are split at ``delimiter``."""
    cells = (cell for line in lines for cell in split_line(line, delimiter))
    return sum(sum(map(str.isdigit, cell)) for cell in cells if not _is_valid_cell(cell))


def _is_valid_cell(cell: str) -> bool:
    if NUMBER.fullmatch(cell) and cell[-1] != ",":
        return True
    if classify_cell(cell) == "timestamp" and not re.search(r",.*[,.]|\..*,|:.* \d|,$", cell):
        return True
    return is_date(cell) or LABEL.match(cell) is not None


def _is_single_column(lines: list[str], sample: list[str], skip_rows: int) -> bool:
    """Return whether a line such as "12,5" is one number with a decimal comma."""
    pairs = [line.split(",") for line in sample]
    if not all(map(NUMBER.fullmatch, sample)) and all(len(pair) > 1 for pair in pairs):
        return False
    if any(len(pair) == 1 or pair[0] == "-0" or re.match(r"0\d", pair[1]) for pair in pairs):
        return True
    if _has_index_column(lines):
        return False
    if headers := [line for line in lines if line.strip() and not re.match(r"\s*[+-]?\d", line)]:
        return len(split_line(headers[-1], ",")) != 2
    if {pair[0] for pair in pairs} == {"0"}:
        return True
    line_number = skip_rows + 1 + next(i for i, line in enumerate(lines) if sample[0] in line)
    raise ReadError(
        f"line {line_number}: {sample[0]!r} may be one number with a decimal comma or two columns; "
        "set `delimiter` to ';' for one column or to ',' for two",
        code="ambiguous_layout",
        parameter="delimiter",
        line=line_number,
    )


def _has_index_column(lines: list[str]) -> bool:
    values = [int(match[1]) for line in lines if (match := re.match(r"\s*(\d{1,18}),", line))]
    return len(values) > 2 and values == list(range(values[0], values[0] + len(values)))
