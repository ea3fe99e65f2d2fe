"""Parsing of dates and times of day, in file contents and in file names.

Text inside a file is parsed alone, so it must be unambiguous. File names use more compact formats,
which are resolved by parsing all the names of a directory together.
"""

import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta, timezone
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from judder.io.channels import TimestampColumn

# A clock that was never set starts in 1904, 1970 or 1980.
MIN_VALID_YEAR = 1981
# Hours, minutes, seconds, and milliseconds that follow a colon.
TIME_OF_DAY = re.compile(r"(?:(\d{1,2}):)?(\d{1,2}):(\d{1,2}(?:[.,]\d+)?)(?::(\d+))?")

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH_IN_TEXT = rf"({'|'.join(_MONTHS)})[a-z]*\.?"
_MONTH_IN_NAME = rf"(?<![a-z])({'|'.join(_MONTHS)})[a-z]{{0,6}}(?![a-z])"
_SEPARATOR = r"(?:[-._ ]|, )"


class DateFormat(NamedTuple):
    """A pattern with three groups, and their ``fields`` in order.

    The fields are ``Y`` (four-digit year), ``y`` (two-digit year), ``m`` (month) and ``d`` (day).
    """

    pattern: re.Pattern[str]
    fields: str

    @property
    def has_full_year(self) -> bool:
        return "Y" in self.fields


def _compile_formats(template: str, field_orders: dict[str, str]) -> list[DateFormat]:
    return [
        DateFormat(re.compile(template.format(pattern), re.IGNORECASE), fields)
        for pattern, orders in field_orders.items()
        for fields in orders.split()
    ]


_TEXT_FORMATS = _compile_formats(
    r"(?<![\d:.]){}(?![\d:])",
    {
        r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)": "Ymd",
        r"(\d\d?)[-/.](\d\d?)[-/.](\d{4})": "dmY mdY",
        rf"(\d\d?)[-. ]+{_MONTH_IN_TEXT}[- ]+(\d{{4}}|\d\d)": "dmY dmy",
        rf"{_MONTH_IN_TEXT} +(\d\d?),? +(\d{{4}})": "mdY",
    },
)
_TEXT_PATTERNS = list(dict.fromkeys(date_format.pattern for date_format in _TEXT_FORMATS))
_TIME_SUFFIX = re.compile(
    r"\s*(?P<meridiem>[ap]m\b)?\s*(?P<utc>z\b|utc|gmt)?"
    r"\s*(?:(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?(?![\d.:]))?",
    re.IGNORECASE,
)

# A time of four or six digits may follow the date with no separator.
_NAME_FORMATS = _compile_formats(
    r"(?<!\d){}(?=(?:\d{{4}}|\d{{6}})?(?!\d))",
    {
        rf"(\d{{4}}){_SEPARATOR}?{_MONTH_IN_NAME}{_SEPARATOR}?(\d\d?)": "Ymd",
        rf"(\d\d?){_SEPARATOR}?{_MONTH_IN_NAME}{_SEPARATOR}?(\d{{4}}|\d\d)": "dmY dmy ymd",
        rf"{_MONTH_IN_NAME}{_SEPARATOR}?(\d\d?){_SEPARATOR}(\d{{4}}|\d\d)": "mdY mdy",
        r"((?:19|20)\d\d)[-._ /](\d\d?)[-._ /](\d\d?)": "Ymd",
        r"(\d\d?)[-._ ](\d\d?)[-._ ]((?:19|20)\d\d)": "dmY mdY",
        r"((?:19|20)\d\d)([01]\d)([0-3]\d)": "Ymd",
        r"(\d\d)(\d\d)((?:19|20)\d\d)": "dmY mdY",
        r"(\d\d)[-._](\d\d)[-._](\d\d)": "ymd dmy mdy",
        r"(\d\d?)[-.](\d\d?)[-.](\d\d)": "dmy mdy",
        r"(\d\d)(\d\d)(\d\d)": "ymd dmy mdy",
    },
)
_NAME_TIME_12_HOUR = re.compile(
    r"(?<!\d)(\d\d?)(?:[-._:h ]?(\d\d)(?:[-._:m ]?(\d\d))?)?[-._ ]?([ap])\.?m(?![a-z])"
)
_NAME_TIME_24_HOUR = re.compile(
    r"(?:[-._ t]+|[ _]at[ _])?(\d\d|\d(?=\D))[-._:h ]?(\d\d)(?:[-._:m ]?(\d\d))?(?!\d)"
)
_NAME_VARIABLE_PART = re.compile(rf"\d+|{_MONTH_IN_NAME}|(?<![a-z])[ap]\.?m")
_FULL_YEAR = re.compile(r"(?=(?:19|20)\d\d)")
_MAX_TIME_OF_DAY = timedelta(hours=23, minutes=59, seconds=59)


def is_date(text: str) -> bool:
    return any(pattern.fullmatch(text) for pattern in _TEXT_PATTERNS)


@lru_cache
def parse_datetime(text: str) -> datetime | None:
    """Return the date and time of day in ``text``, or None unless it has both, unambiguously."""
    midnight = _parse_text_date(text)
    time = TIME_OF_DAY.search(text)
    if not midnight or not time or not (suffix := _TIME_SUFFIX.match(text, time.end())):
        return None
    # Beside a date, a time with two parts is hours and minutes.
    parts = [part.replace(",", ".") for part in time.groups()[:3] if part]
    hours, minutes, seconds = map(float, [*parts, "0"][:3])
    if fraction := time[4]:
        seconds += int(fraction[:9]) / 10 ** min(max(3, len(fraction)), 9)
    if suffix["meridiem"]:
        hours = _to_24_hour(hours, suffix["meridiem"])
    if hours >= 24 or minutes >= 60 or minutes % 1 or seconds >= 61:
        return None
    zone = UTC if suffix["utc"] else None
    if suffix["sign"]:
        offset = timedelta(hours=int(suffix["hours"]), minutes=int(suffix["minutes"] or 0))
        if offset >= timedelta(days=1):
            return None
        zone = timezone(offset if suffix["sign"] == "+" else -offset)
    return midnight.replace(tzinfo=zone) + timedelta(hours=hours, minutes=minutes, seconds=seconds)


def create_timestamp_column(name: str, values: Any, zone: str = "") -> TimestampColumn:
    """Convert NumPy datetimes or durations. ``zone`` is "Z" if the datetimes are in UTC."""
    seconds = (values - values[0]) / np.timedelta64(1, "s")
    return TimestampColumn(name, seconds, "s", start=parse_datetime(f"{values[0]}{zone}"))


def parse_name_times(
    names: Sequence[str], optional_names: Sequence[str] = ()
) -> list[dict[str, datetime]]:
    """Return the time of each name, under each plausible date format that fits all ``names``.

    The ``optional_names`` are included where the format fits them too.
    """
    candidates = []
    for date_format in _NAME_FORMATS:
        if (times := _parse_all_names(names, date_format)) is None:
            continue
        for name in optional_names:
            if time := _parse_name(name, date_format):
                times[name] = time
        # A four-digit year locates the date. A two-digit year is the field that varies least.
        rank = not date_format.has_full_year, len({time.year for time in times.values()})
        candidates.append((rank, times))
    best_rank = min((rank for rank, _ in candidates), default=None)
    return [times for rank, times in candidates if rank == best_rank]


def find_name_format(name: str) -> DateFormat | None:
    """Return the first date format with a four-digit year that fits a file name."""
    for date_format in _NAME_FORMATS:
        if date_format.has_full_year and _parse_name(name, date_format):
            return date_format
    return None


def has_date(name: str) -> bool:
    return find_name_format(name) is not None


def get_name_template(name: str) -> str:
    """Replace numbers, months and AM or PM by "#". Files from one logger share a template."""
    return _NAME_VARIABLE_PART.sub("#", name.casefold())


def mask_date(name: str) -> str:
    """Replace a name's dates, with their times of day, by "#", and ignore its letter case."""
    text = name.casefold()
    for start, stop, _ in reversed(_find_date_spans(text)):
        time = _NAME_TIME_24_HOUR.match(text, stop)
        text = f"{text[:start]}#{text[time.end() if time else stop :]}"
    return re.sub(_MONTH_IN_NAME, "#", _NAME_TIME_12_HOUR.sub("#", text))


@lru_cache(maxsize=1 << 14)
def _find_date_spans(text: str) -> list[tuple[int, int, datetime]]:
    """Return the start, stop and date of each date with a four-digit year, without overlaps."""
    spans: list[tuple[int, int, datetime]] = []
    matches = sorted(
        (*match.span(), date)
        for date_format in _NAME_FORMATS
        if date_format.has_full_year
        for match in date_format.pattern.finditer(text)
        if (date := _create_date(match.groups(), date_format.fields))
    )
    for start, stop, date in matches:
        if not spans or start >= spans[-1][1]:
            spans.append((start, stop, date))
    return spans


def _mask_other_dates(text: str) -> str:
    """Keep a file's own date: not a directory's or a serial number's, and otherwise the latest."""
    if len(_FULL_YEAR.findall(text)) < 2 or len(spans := _find_date_spans(text)) < 2:
        return text

    def rank_span(span: tuple[int, int, datetime]) -> tuple[int, bool, datetime]:
        start, stop, date = span
        is_serial_number = text[start:stop].isdecimal() and text[start - 1 : start].isalpha()
        return text.count("/", 0, stop), not is_serial_number, date

    own_span = max(spans, key=rank_span)
    for start, stop, _ in set(spans) - {own_span}:
        text = text[:start] + "#" * (stop - start) + text[stop:]
    return text


@lru_cache(maxsize=1 << 14)
def _create_date(groups: tuple[str, ...], fields: str) -> datetime | None:
    """Return midnight of the date, or None if ``groups`` are not a valid date as ``fields``."""
    parts = dict(zip(fields.lower(), groups, strict=True))
    if len(parts["y"]) != (4 if "Y" in fields else 2):
        return None
    year = int(parts["y"])
    if year < 100:
        year += 2000 if year < 69 else 1900
    month = parts["m"].casefold()
    try:
        month_number = int(month) if month.isdecimal() else _MONTHS.index(month) + 1
        return datetime(year, month_number, int(parts["d"]))
    except ValueError:
        return None


def _to_24_hour(hours: float, meridiem: str) -> float:
    return hours % 12 + (12 if meridiem[0] in "pP" else 0)


def _parse_text_date(text: str) -> datetime | None:
    match = next(filter(None, (pattern.search(text) for pattern in _TEXT_PATTERNS)), None)
    if match is None:
        return None
    field_orders = (fields for pattern, fields in _TEXT_FORMATS if pattern is match.re)
    dates = {date for fields in field_orders if (date := _create_date(match.groups(), fields))}
    if len(dates) != 1:
        return None
    (date,) = dates
    return date if MIN_VALID_YEAR <= date.year < 9999 else None


def _parse_all_names(names: Iterable[str], date_format: DateFormat) -> dict[str, datetime] | None:
    times = {}
    for name in names:
        if (time := _parse_name(name, date_format)) is None:
            return None
        times[name] = time
    return times


def _parse_name(name: str, date_format: DateFormat) -> datetime | None:
    text = _mask_other_dates(name.casefold())
    match = date_format.pattern.search(text)
    if not match or not (midnight := _create_date(match.groups(), date_format.fields)):
        return None
    suffix = text[match.end() :]
    if time := _NAME_TIME_12_HOUR.search(f"{text[: match.start()]}/{suffix}"):
        hours = _to_24_hour(int(time[1]), time[4])
    elif time := _NAME_TIME_24_HOUR.match(suffix):
        hours = int(time[1])
    else:
        return midnight
    # A counter that resembles a time of day sorts correctly, provided that it stays in its day.
    minutes, seconds = (min(int(part or 0), 59) for part in time.groups()[1:3])
    time_of_day = timedelta(hours=hours, minutes=minutes, seconds=seconds)
    return midnight + min(time_of_day, _MAX_TIME_OF_DAY)
