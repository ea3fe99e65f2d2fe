"""LabVIEW measurement (LVM) files."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from judder.errors import import_optional, wrap_parse_errors
from judder.io.channels import Channel, DeferredError, LayoutOverrides
from judder.io.time.axes import apply_axis_metadata, parse_time_unit
from judder.io.time.dates import parse_datetime
from judder.io.time.time_axis import apply_time_axis, read_time_axis
from judder.validation import FloatArray

# Delta_X has six decimals, which are those of its mantissa if it has an exponent.
STEP_RESOLUTION = 1e-6


@dataclass(frozen=True, eq=False)
class _Block:
    """One channel of one segment. ``origin`` (X0) and ``times`` are in seconds."""

    channel: Channel
    segment_number: int
    origin: float
    times: FloatArray | None


def read_lvm(path: Path, overrides: LayoutOverrides) -> list[Channel]:
    lvm_read = import_optional("lvm_read", "lvm-read")
    # `lvm_read.read` would load and write a pickle next to the file.
    text = path.read_text("utf-8-sig", errors="replace")
    has_exponent = re.search(r"\nDelta_X.*\d[eE]", text) is not None
    with wrap_parse_errors("the file is damaged, or not an LVM file"):
        content = lvm_read.read_str(text)
        segments = [content[index] for index in range(content["Segments"])]
    runs: list[list[_Block]] = []
    open_runs: dict[tuple[int, str], list[_Block]] = {}
    for number, segment in enumerate(segments, 1):
        for index, block in enumerate(_parse_segment(segment, number, content, has_exponent)):
            key = index, block.channel.name
            if key not in open_runs or not _is_contiguous(open_runs[key][-1], block):
                open_runs[key] = []
                runs.append(open_runs[key])
            open_runs[key].append(block)
    needs_prefix = len({run[0].segment_number for run in runs}) > 1
    return [
        _join_blocks(run, f"segment {run[0].segment_number}, " if needs_prefix else "", overrides)
        for run in runs
    ]


def _parse_segment(
    segment: dict[str, Any], number: int, file_header: dict[str, Any], has_exponent: bool
) -> list[_Block]:
    names = segment.get("Channel names", [])
    # Channel properties are listed from the first column after the times.
    first_channel_index = 1 if names and names[0] == "X_Value" else 0
    blocks = []
    times = None
    time_step = None
    for index, (name, values) in enumerate(zip(names, segment["data"].T, strict=False)):
        if name == "X_Value":
            times = values if np.isfinite(values).any() else None
            time_step = None
        if name in ("X_Value", "Comment") or not np.isfinite(values).any():
            continue
        properties = _get_channel_properties(segment, index - first_channel_index)
        step = _as_number(properties.get("Delta_X"))
        unit = properties.get("X_Unit_Label", "")
        unit_seconds = parse_time_unit(unit) or 1.0
        # A time column belongs to the next channel, and to later ones with the same step.
        if time_step is None:
            time_step = step
        length = int(np.flatnonzero(~np.isnan(values))[-1]) + 1
        if step != time_step or length == properties.get("Samples"):
            values = values[:length]
        date_source = file_header if number == 1 and "Date" not in properties else properties
        start = parse_datetime(f"{date_source.get('Date')} {date_source.get('Time')}")
        channel = apply_axis_metadata(
            Channel(name, values, properties.get("Y_Unit_Label") or None, start=start),
            quantity=properties.get("X_Dimension", ""),
            unit=unit,
            # LabVIEW writes a step of 1 s for data that has no timing.
            step=0.0 if step == unit_seconds == 1 else step,
            resolution=STEP_RESOLUTION * (step if has_exponent or step != round(step, 6) else 1),
        )
        block_times = None
        if times is not None and step == time_step:
            block_times = times[: len(values)] * unit_seconds
        origin = _as_number(properties.get("X0")) * unit_seconds
        blocks.append(_Block(channel, number, origin, block_times))
    return blocks


def _get_channel_properties(segment: dict[str, Any], index: int) -> dict[str, Any]:
    return {
        key: row[index]
        for key, row in segment.items()
        if isinstance(row, list) and index < len(row)
    }


def _as_number(value: Any) -> float:
    return float(value) if isinstance(value, int | float) and abs(value) < 1e100 else 0.0


def _is_contiguous(previous: _Block, block: _Block) -> bool:
    """Return whether ``block`` starts one step after ``previous``, by its times, X0 or start."""
    before = previous.channel
    after = block.channel
    if not before.fs or (before.fs, before.unit) != (after.fs, after.unit):
        return False
    if (
        previous.times is not None
        and block.times is not None
        and block.times[0] > previous.times[0]
    ):
        return bool(abs((block.times[0] - previous.times[-1]) * before.fs - 1) < 0.5)
    elapsed = block.origin - previous.origin
    if not elapsed and before.start and after.start and before.start.tzinfo == after.start.tzinfo:
        elapsed = (after.start - before.start).total_seconds()
    length = len(before.values)
    return abs(elapsed * before.fs - length) < 0.5 + min(length * before.fs_tolerance, 2)


def _join_blocks(blocks: list[_Block], prefix: str, overrides: LayoutOverrides) -> Channel:
    first = blocks[0].channel
    values = np.concatenate([block.channel.values for block in blocks])
    channel = replace(first, name=f"{prefix}{first.name}", values=values)
    if channel.error:
        return channel
    if (empty_rows := np.flatnonzero(np.isnan(values))).size:
        row = int(empty_rows[0])
        message = f"data row {row + 1}, channel {channel.name!r}: the cell is empty"
        details = {"index": row, "column": channel.name}
        return channel.with_error(DeferredError("invalid_cell", message, details))
    block_times = [block.times for block in blocks if block.times is not None]
    if len(block_times) > 1 and block_times[1][0] <= block_times[0][0]:
        # The times restart in each segment.
        block_times = block_times[:1]
    if not block_times or channel.fs_required_reason or overrides.is_time_disabled:
        return channel
    if len(times := np.concatenate(block_times)) < 2:
        return channel
    axis = read_time_axis(Channel("X_Value", times, "s"), lambda row: f"{prefix}data row {row + 1}")
    if axis.column.fs:
        # The times supersede the imprecise Delta_X, and with it any diagnostic about it.
        channel = replace(channel, diagnostics=())
    # The header's date and time are those of the first sample, whatever its X value.
    axis = replace(axis, offset=0.0)
    return apply_time_axis(channel, axis, prefer_axis=overrides.time_column is not None)
