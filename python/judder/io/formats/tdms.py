"""National Instruments TDMS files."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from pathlib import Path
from types import ModuleType
from typing import Any

from judder.diagnostics import Diagnostic
from judder.errors import import_optional, wrap_parse_errors
from judder.io.channels import Channel, LayoutOverrides
from judder.io.columns import extract_signals
from judder.io.header_metadata import is_speed_key
from judder.io.time.axes import apply_axis_metadata, parse_time_unit
from judder.io.time.dates import create_timestamp_column, parse_datetime

# The warnings that npTDMS has logged during this thread's read, or None outside a read.
_logged_warnings: ContextVar[list[str] | None] = ContextVar("logged_warnings", default=None)
_TRUNCATED_FILE = Diagnostic(
    "truncated_file", "the file is truncated, or was not closed: its last segment is incomplete"
)

# A channel's name, values and properties.
type _RawChannel = tuple[str, Any, dict[str, Any]]


def read_tdms(path: Path, overrides: LayoutOverrides) -> list[Channel]:
    groups, diagnostics = _read_groups(path)
    channels = []
    for group_name, raw_channels in groups.items():
        prefix = f"{group_name}/" if len(groups) > 1 else ""
        columns = [
            _convert_channel(prefix + name, values, properties)
            for name, values, properties in raw_channels
        ]
        # A waveform has its own timing, so it is a signal regardless of its values.
        if not all(column.fs for column in columns):
            columns = extract_signals(columns, lambda row: f"sample {row}", overrides)
        channels += columns
    return [channel.with_diagnostics(*diagnostics) for channel in channels]


def _read_groups(path: Path) -> tuple[dict[str, list[_RawChannel]], list[Diagnostic]]:
    nptdms = import_optional("nptdms", "nptdms")
    with (
        _collect_warnings(nptdms) as warnings,
        wrap_parse_errors("the file is damaged, or not a TDMS file"),
    ):
        file = nptdms.TdmsFile.read(path)
        groups = {
            group.name: [
                (
                    channel.name,
                    channel[:],
                    {**file.properties, **group.properties, **channel.properties},
                )
                for channel in group.channels()
                if len(channel) > 1 and channel.dtype.kind in "iufM"
            ]
            for group in file.groups()
        }
        diagnostics = [_TRUNCATED_FILE] if file.file_status.incomplete_final_segment else []
    diagnostics += map(_convert_warning, warnings)
    return groups, list(dict.fromkeys(diagnostics))


@contextmanager
def _collect_warnings(nptdms: ModuleType) -> Iterator[list[str]]:
    """Divert the warnings that npTDMS logs in this thread to a list."""
    for logger in nptdms.log.log_manager.loggers.values():
        logger.addFilter(_filter_log_record)
    warnings: list[str] = []
    with _logged_warnings.set(warnings):
        yield warnings


def _filter_log_record(record: logging.LogRecord) -> bool:
    if (warnings := _logged_warnings.get()) is None or record.levelno < logging.WARNING:
        return True
    warnings.append(record.getMessage())
    return False


def _convert_warning(warning: str) -> Diagnostic:
    # The log records of npTDMS have no codes.
    if warning.startswith(("Last segment", "Data size", "Cropping")):
        return _TRUNCATED_FILE
    return Diagnostic("reader_warning", f"npTDMS warned: {warning[:100]}")


def _convert_channel(name: str, values: Any, properties: dict[str, Any]) -> Channel:
    # TDMS timestamps are in UTC.
    if values.dtype.kind == "M":
        return create_timestamp_column(name, values, "Z")
    start = parse_datetime(f"{properties.get('wf_start_time')}Z")
    axis_unit = str(properties.get("wf_xunit_string", ""))
    unit_seconds = parse_time_unit(axis_unit) or 1
    step = _as_number(properties.get("wf_increment"))
    offset = _as_number(properties.get("wf_start_offset")) * unit_seconds
    speeds = {_as_number(value) for key, value in properties.items() if is_speed_key(key)} - {0.0}
    channel = Channel(
        name,
        values.astype(float),
        unit=str(properties.get("unit_string", "")) or None,
        start=start + timedelta(seconds=offset) if start and abs(offset) < 3e7 else None,
        rpm=abs(speeds.pop()) if len(speeds) == 1 else None,
    )
    return apply_axis_metadata(
        channel,
        quantity=str(properties.get("wf_xname", "")),
        unit=axis_unit,
        # LabVIEW writes a step of 1 s for data that has no timing.
        step=0.0 if step == unit_seconds == 1 else step,
    )


def _as_number(value: Any) -> float:
    """Convert a property of any type to a finite float, or else to 0."""
    try:
        return float(value) if math.isfinite(float(value)) else 0.0
    except TypeError, ValueError:
        return 0.0
