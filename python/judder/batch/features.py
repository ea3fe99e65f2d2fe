"""The feature table of files."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from judder import _core
from judder.batch.sources import FileSource
from judder.errors import InputError, prefix_errors
from judder.features.extraction import compute_median_speeds, extract_features
from judder.machine.bearings import Bearing
from judder.signal.units import normalize_unit
from judder.signal.windowing import windows
from judder.validation import FilePath, validate_int

type FeatureRow = dict[str, Any]


def extract_file_features(
    sources: FileSource,
    path: FilePath,
    *,
    window: int | None = None,
    unit: str | None = None,
    rpm: float | None = None,
    bearing: Bearing | None = None,
) -> list[FeatureRow]:
    """Return a row for each window of each vibration channel. A missing value is None."""
    recording = sources.read_vibration(path, allow_multiple=True)
    rows = []
    with prefix_errors(path, InputError):
        length = recording.data.shape[1]
        if window is not None:
            length = validate_int(window, "window", _core.MIN_FEATURE_LENGTH, length)
        speeds: Any = recording.rpm if rpm is None else rpm
        if np.ndim(speeds):
            speeds = compute_median_speeds(windows(speeds, length))
        channels = zip(recording.channels, recording.units, recording.data, strict=True)
        for channel, file_unit, samples in channels:
            batch = windows(samples, length)
            features = extract_features(
                batch,
                recording.fs,
                unit=unit or normalize_unit(file_unit),
                rpm=speeds,
                bearing=bearing,
            )
            row_speeds = np.broadcast_to(np.nan if speeds is None else speeds, len(batch))
            names = ["rpm", *features]
            for index, values in enumerate(np.column_stack([row_speeds, *features.values()])):
                start = index * length / recording.fs
                row: FeatureRow = {"file": str(path), "channel": channel, "start_seconds": start}
                cells = [value if math.isfinite(value) else None for value in values.tolist()]
                row["unit"] = unit or file_unit
                rows.append(row | dict(zip(names, cells, strict=True)))
    return rows


def get_column_names(rows: Sequence[FeatureRow]) -> list[str]:
    """Return the keys of all rows. Only files with a speed or a unit have some of them."""
    return list(dict.fromkeys(name for row in rows for name in row))
