"""Figure setup and drawing helpers shared by all matplotlib plots."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from judder.report.colors import BLUE
from judder.report.text import truncate_text
from judder.validation import FloatArray

FIGURE_WIDTH = 10.0
MAX_LINE_POINTS = 3000


def create_figure(
    height: float,
    row_count: int = 1,
    column_count: int = 1,
    *,
    constrained: bool = True,
    **subplot_options: Any,
) -> tuple[Figure, Any]:
    """Return a figure and its 2-D array of axes, without pyplot and its global state.

    Constrained layout is slow for many axes. Without it, the caller must set the margins.
    """
    figure = Figure(figsize=(FIGURE_WIDTH, height), layout="constrained" if constrained else None)
    grid = figure.subplots(row_count, column_count, squeeze=False, **subplot_options)
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, grid


def escape_label(value: object) -> str:
    """Truncate user-supplied text, and prevent matplotlib from parsing it as mathtext."""
    return truncate_text(value).replace("$", r"\$")


def format_axis_label(quantity: str, unit: str | None) -> str:
    return f"{quantity} ({escape_label(unit or 'signal units')})"


def draw_line(axes: Any, x: FloatArray | float, y: FloatArray, color: str = BLUE) -> None:
    """Draw ``y``, with min-max decimation if it has many more than `MAX_LINE_POINTS` points.

    ``x`` is the coordinates or their spacing. Values that are not finite leave gaps.
    """
    stride = 2 * len(y) // MAX_LINE_POINTS
    indices = np.arange(0, len(y), stride if stride > 2 else 1)
    if len(indices) < len(y):
        y = np.column_stack([np.fmin.reduceat(y, indices), np.fmax.reduceat(y, indices)]).ravel()
        indices = indices.repeat(2)
    coordinates = x[indices] if isinstance(x, np.ndarray) else x * indices
    axes.plot(coordinates, y, color=color, linewidth=0.7)
    axes.margins(x=0)
