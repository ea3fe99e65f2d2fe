"""The page for a file's order analysis."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from judder.batch.orders import FileOrders
from judder.io.outputs import TABLE_HEADERS
from judder.recording import Recording
from judder.report.page import LazyFigure, Page, Table, make_lazy_figure


def build_orders_page(result: FileOrders) -> Page:
    recording = result.recording
    rows = [
        [line.order, line.amplitude, line.channel, line.peak, line.peak_rpm]
        for line in result.lines
    ]
    formats = {"order": ".2f", "amplitude": ".3g", "peak": ".3g", "at rpm": ".0f"}
    unit = recording.units[0] if len(set(recording.units)) == 1 else None
    table = Table(
        f"Dominant orders ({unit or 'signal units'})", TABLE_HEADERS["orders"], rows, formats
    )
    return Page(
        title=f"Orders of {Path(result.file).name}",
        summary=_format_summary(result),
        severity="plain" if result.confirmed else "warning",
        notes=result.remarks,
        sections=[
            table,
            LazyFigure("Speed", partial(_plot_recording_speed, recording)),
            make_lazy_figure("Order map", lambda: result.map, unit),
            make_lazy_figure("Order spectrum", lambda: result.spectrum, unit),
        ],
        export=table,
    )


def _format_summary(result: FileOrders) -> str:
    if not result.confirmed:
        return "The speed is not confirmed, so these orders may be wrong"
    speed_range = " to ".join(dict.fromkeys(f"{rpm:.0f}" for rpm in result.rpm_range))
    if not result.lines:
        return f"No order is prominent, at {speed_range} rpm"
    strongest = max(result.lines, key=lambda line: line.amplitude)
    return f"Order {strongest.order:.2f} is the strongest, at {speed_range} rpm"


def _plot_recording_speed(recording: Recording) -> Any:
    from judder.report.rotation_plots import plot_speed

    rpm = np.broadcast_to(np.asarray(recording.rpm), recording.data.shape[1])
    return plot_speed(rpm, recording.fs)
