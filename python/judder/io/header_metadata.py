"""Parsing of the sample rate, sample interval, shaft speed, unit and start time from free text."""

import re
from dataclasses import replace
from datetime import datetime
from decimal import Decimal

import numpy as np

from judder.channel_roles import infer_role, infer_unit
from judder.io.channels import Channel
from judder.io.time.axes import MIN_PLAUSIBLE_SAMPLE_RATE, apply_axis_metadata, parse_time_unit
from judder.io.time.dates import TIME_OF_DAY, parse_datetime
from judder.signal.units import normalize_unit

MAX_LINE_LENGTH = 1000
SAMPLE_RATE_KEY = r"sampl\w*?[ _]?(?:rate|freq\w*)|fs"
# In order of priority.
_SAMPLE_RATE_KEYS = (
    rf"\b(?:{SAMPLE_RATE_KEY}|data[ _]?rate|odr|abtastrate)",
    r"^\W*(?:scan[ _])?rate",
)
INTERVAL_KEY = (
    r"\b(?:(?:sampl\w*|time)[ _]?(?:interval|period|step|increment)|delta[ _]?[tx]|dt"
    r"|(?:x|h|horizontal)[ _-]?(?:axis[ _])?(?:delta|step|resolution|increment))|^\W*increment"
)
_AXIS_UNIT = re.compile(
    r"\b(?:x|h|horizontal|time)[ _-]?(?:axis[ _])?units?[\s:=]+(\S+)", re.IGNORECASE
)
_SAMPLE_RATE_UNIT = re.compile(r"([km]?)(?:hz|sa?/s(?:ec)?|sps|samples/s\w*)", re.IGNORECASE)
# After a key: an optional unit, a number that is not one group of a longer one, an optional unit.
_VALUE = (
    r"(?:[ _]*[(\[]\s*(?P<before>[^\s)\]]+)\s*[)\]]|[ _](?P<suffix>[a-zµ/]{1,4})\b)?[\s:=]*"
    r"(?P<number>\d{1,15}(?:[.,]\d{1,30})?(?:e[+-]?\d{1,3})?)(?![ ,.':/-]?\d)"
    r"\s*[(\[]?(?P<after>[^\s\d,;:=)\]]*)"
)
_LIMIT = re.compile(r"max|min(?![a-z]*$)|rated|limit|range|start|end|stop|target", re.IGNORECASE)
_START_KEY = re.compile(r"start|begin", re.IGNORECASE)
_DATE_KEY = re.compile(
    r"\W*((record|measure|acqui|captur|trigger)\w*[ _]?(at|on)?)?"
    r"(date|time|stamp|datum|zeit|[ _/&]|and)*[\s:=]+(\d|[a-z]{3,9}\.? \d)",
    re.IGNORECASE,
)
# "Y axis unit: g" or "Acceleration in G-s", with nothing but another key after it.
_SIGNAL_UNIT = re.compile(
    r"(?:(?:^\W*|\b(?:y|y.axis|vertical|amplitude|acc\w*|vib\w*|velocity|data|signal|eng\w*)[ _]?)"
    r"units?[\s:=]+|\b(?:acceleration|velocity|displacement|amplitudes?|values|data) in )"
    r"[(\[]?([^\s)\],;]+)[)\]]?(?=\s*$|\s+[^\s:=]+ ?[:=])",
    re.IGNORECASE,
)
_OTHER_UNIT = re.compile(r"m?v|(milli)?volts?|counts?|lsb|raw|mils?|microns?|[uµμ]m", re.IGNORECASE)


def parse_header_metadata(lines: list[str]) -> Channel:
    """Return an empty channel with the metadata in the ``lines`` of a preamble and a footer."""
    lines = [
        line[:MAX_LINE_LENGTH] for line in lines if re.search(r"\d|unit| in ", line, re.IGNORECASE)
    ]
    metadata = Channel("", np.empty(0))
    if not lines:
        return metadata
    metadata = replace(
        metadata, rpm=_parse_speed(lines), start=_parse_start(lines), unit=_parse_unit(lines)
    )
    for key in _SAMPLE_RATE_KEYS:
        parsed = (_parse_sample_rate(number, unit) for number, unit in _find_values(key, lines))
        sample_rates = sorted(set(filter(None, parsed)))
        if len(sample_rates) > 1:
            reason = f"the header states both {sample_rates[0]:g} and {sample_rates[1]:g} Hz"
            return replace(metadata, fs_required_reason=reason)
        if sample_rates:
            return replace(metadata, fs=sample_rates[0])
    return _apply_header_interval(metadata, lines)


def apply_default_unit(signal: Channel, unit: str | None) -> Channel:
    """Give a vibration signal that has no unit of its own the unit that the whole file states."""
    if not unit or signal.unit or signal.is_axis:
        return signal
    if infer_unit(signal.name) or infer_role(signal.name, None, signal.values) != "vibration":
        return signal
    return replace(signal, unit=unit)


def is_speed_key(name: str) -> bool:
    """Return whether a value with this name is the shaft speed, and not a speed limit."""
    return "rpm" in name.casefold() and not _LIMIT.search(name)


def _parse_unit(lines: list[str]) -> str | None:
    # "Unit: 3" is a part of a plant, so only known units count.
    texts = (text for line in lines for text in _SIGNAL_UNIT.findall(line))
    spellings = {re.sub(r"(?i)^g-?s$", "g", text) for text in texts}
    units = {unit for unit in spellings if normalize_unit(unit) or _OTHER_UNIT.fullmatch(unit)}
    return units.pop() if len(units) == 1 else None


def _apply_header_interval(metadata: Channel, lines: list[str]) -> Channel:
    if not (intervals := _find_values(INTERVAL_KEY, lines)):
        return metadata
    number, unit = intervals[0]
    unit = unit or next((match[1] for match in map(_AXIS_UNIT.search, lines) if match), "")
    step = Decimal(number.replace(",", "."))
    if not unit and step * Decimal(MIN_PLAUSIBLE_SAMPLE_RATE) > 1:
        return metadata
    # One or two digits, as in "1 ms", are an exact setting and not a rounded value.
    is_exact = len(step.as_tuple().digits) < 3 and len(number) < 7
    resolution = 0.0 if is_exact else 10.0 ** min(int(step.as_tuple().exponent), 0)
    return apply_axis_metadata(metadata, unit=unit, step=float(step), resolution=resolution)


def _find_values(key: str, lines: list[str]) -> list[tuple[str, str]]:
    """Return the number and unit after each match of the pattern ``key``."""
    pattern = re.compile(f"(?:{key}){_VALUE}", re.IGNORECASE)
    return [
        (match["number"], match["before"] or match["suffix"] or match["after"])
        for line in lines
        for match in pattern.finditer(line)
    ]


def _parse_unambiguous_number(number: str) -> float | None:
    """Reject "12,000" and "12.000", which are 12000 or 12 depending on the locale."""
    is_grouped = re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", number)
    value = float(number.replace(",", "."))
    return value if 0 < value < 1e15 and not is_grouped else None


def _parse_sample_rate(number: str, unit: str) -> float | None:
    prefix = unit if unit in ("k", "K") else ""
    if match := _SAMPLE_RATE_UNIT.fullmatch(unit.rstrip(".")):
        prefix = match[1]
    if prefix:
        sample_rate = float(number.replace(",", ".")) * (1e6 if prefix in "mM" else 1e3)
        return float(f"{sample_rate:.12g}") if 0 < sample_rate < 1e15 else None
    # "FS 16 g" is a full scale, and "sample rate 10 ms" is an interval.
    if parse_time_unit(unit) or unit.casefold() in ("g", "v", "mv", "dps", "%", "baud"):
        return None
    return _parse_unambiguous_number(number)


def _parse_speed(lines: list[str]) -> float | None:
    lines = [line for line in lines if not _LIMIT.search(re.sub(r"[ru1]/min", "", line))]
    by_key = [
        number
        for number, unit in _find_values(r"(?<!\d)(?<!\d )rpm", lines)
        if not _SAMPLE_RATE_UNIT.fullmatch(unit)
    ]
    by_unit = [
        number
        for number, unit in _find_values(r"speed|drehzahl", lines)
        if re.fullmatch(r"rpm|[ru1]/min", unit, re.IGNORECASE)
    ]
    speeds = set(map(_parse_unambiguous_number, by_key + by_unit))
    return speeds.pop() if len(speeds) == 1 else None


def _parse_start(lines: list[str]) -> datetime | None:
    """Prefer a line labelled "start" to a plain date and time, which may be on separate lines."""
    for find_key in _START_KEY.search, _DATE_KEY.match:
        texts = [line[match.start() :] for line in lines if (match := find_key(line))]
        if starts := set(filter(None, map(parse_datetime, texts))):
            return starts.pop() if len(starts) == 1 else None
        time_count = sum(TIME_OF_DAY.search(text) is not None for text in texts)
        if time_count == 1 and (start := parse_datetime(" ".join(texts))):
            return start
    return None
