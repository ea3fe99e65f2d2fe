"""Decomposition of a segment of one file into modes."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Unpack

from judder.batch.sources import FileSource
from judder.decomposition.adaptive import adaptive_vmd
from judder.decomposition.emd import MAX_MODE_COUNT, EMDResult, ceemdan, emd
from judder.decomposition.multiresolution import MrDMDResult, mrdmd
from judder.decomposition.vmd import VMDResult, mvmd, vmd
from judder.diagnostics import Diagnostic, ResultWithRemarks
from judder.errors import InputError
from judder.io.recordings import Reader, ReadOptions
from judder.progress import Progress, ignore_progress
from judder.recording import Recording
from judder.validation import (
    FilePath,
    validate_choice,
    validate_float,
    validate_int,
    validate_positive,
)

_METHOD_PARAMETERS = {
    "adaptive": ("n_modes", "alpha", "fault_rate"),
    "vmd": ("n_modes", "alpha"),
    "mrdmd": ("levels",),
    "emd": ("n_modes",),
    "ceemdan": ("n_modes",),
}


@dataclass(frozen=True, eq=False)
class FileModes(ResultWithRemarks):
    """The modes of a segment of a file.

    Attributes
    ----------
    file : str
        Path of the recording.
    decomposition : VMDResult, MrDMDResult or EMDResult
        The modes and their center frequencies.
    start : float
        Time of the segment's first sample, in seconds from the start of the recording.
    unit : str or None
        Unit of the modes, or None if it is unknown or differs between channels.
    diagnostics : tuple of Diagnostic
        Warnings about reading the file. ``remarks`` holds their messages.
    channels : tuple of str
        Names of the channels that were decomposed.
    """

    file: str
    decomposition: VMDResult | MrDMDResult | EMDResult
    start: float
    unit: str | None
    diagnostics: tuple[Diagnostic, ...]
    channels: tuple[str, ...] = ()


def decompose_file(
    path: FilePath,
    *,
    method: str = "adaptive",
    n_modes: int | None = None,
    alpha: float | None = None,
    levels: int | None = None,
    fault_rate: float | None = None,
    start: float = 0.0,
    seconds: float | None = None,
    progress: Progress = ignore_progress,
    **options: Unpack[ReadOptions],
) -> FileModes:
    """Run `adaptive_vmd`, `vmd`, `mrdmd`, `emd` or `ceemdan` on a segment of a file.

    Both VMD methods decompose several selected channels jointly, as `mvmd` does. The other
    methods take one channel.

    Parameters
    ----------
    path : path
        File of the recording.
    method : {"adaptive", "vmd", "mrdmd", "emd", "ceemdan"}
        Decomposition to run.
    n_modes : int, optional
        Number of modes. Required by ``"vmd"``; ``"adaptive"`` searches for it by default. For
        ``"emd"`` and ``"ceemdan"`` it is the maximum.
    alpha : float, optional
        VMD bandwidth penalty. A larger value gives narrower modes.
    levels : int, optional
        Number of mrDMD levels.
    fault_rate : float, optional
        Fault frequency in Hz, such as the BPFO. The adaptive search then isolates impacts that
        repeat at this frequency.
    start : float
        Start of the segment, in seconds from the start of the recording.
    seconds : float, optional
        Duration of the segment. By default it extends to the end of the recording.
    progress : callable, optional
        Called with the task's name, the completed step count and the total step count.
    **options
        Options of `read`, except that ``fs`` applies only to a file that stores no sample rate.

    Returns
    -------
    FileModes
        The decomposition, with the segment's start, unit and channels.

    Examples
    --------
    >>> decompose_file("pump.wav", method="vmd", n_modes=3, seconds=1).decomposition.modes.shape
    (3, 12000)
    """
    arguments = {"n_modes": n_modes, "alpha": alpha, "levels": levels, "fault_rate": fault_rate}
    settings = {name: value for name, value in arguments.items() if value is not None}
    _check_settings(method, settings)
    recording = FileSource(Reader(**options), [path]).read_vibration(path)
    segment = _select_segment(recording, start, seconds)
    return FileModes(
        file=str(path),
        decomposition=_decompose_segment(recording, segment, method, settings, progress),
        start=segment.start / recording.fs,
        unit=recording.units[0] if len(set(recording.units)) == 1 else None,
        diagnostics=recording.diagnostics,
        channels=tuple(recording.channels),
    )


def _check_settings(method: str, settings: dict[str, Any]) -> None:
    validate_choice(method, "method", _METHOD_PARAMETERS)
    for name in settings:
        if name not in _METHOD_PARAMETERS[method]:
            raise InputError(
                f"`{name}` does not apply to `method` {method!r}; omit it",
                code="conflicting_arguments",
                parameter=name,
            )
    if method == "vmd" and "n_modes" not in settings:
        raise InputError(
            "`method` 'vmd' requires `n_modes`; `method` 'adaptive' selects the number of modes",
            code="missing_argument",
            parameter="n_modes",
        )


def _select_segment(recording: Recording, start: float, seconds: float | None) -> slice:
    start_index = round(validate_float(start, "start") * recording.fs)
    if start_index >= recording.data.shape[1]:
        raise InputError(
            f"`start` must be less than the recording's {recording.seconds:g} s, not {start:g}",
            code="out_of_range",
            parameter="start",
            actual=start,
            maximum=recording.seconds,
        )
    if seconds is None:
        return slice(start_index, None)
    sample_count = round(validate_positive(seconds, "seconds") * recording.fs)
    return slice(start_index, start_index + sample_count)


def _decompose_segment(
    recording: Recording, segment: slice, method: str, settings: dict[str, Any], progress: Progress
) -> VMDResult | MrDMDResult | EMDResult:
    fs = recording.fs
    is_joint = len(recording.data) > 1 and method in ("adaptive", "vmd")
    signals = (recording.data if is_joint else recording.get_single_channel())[..., segment]
    if method == "mrdmd":
        return mrdmd(signals, fs, **settings)
    if method in ("emd", "ceemdan"):
        if (max_modes := settings.get("n_modes")) is not None:
            validate_int(max_modes, "n_modes", 1, MAX_MODE_COUNT)
        return (emd if method == "emd" else ceemdan)(signals, fs, max_modes=max_modes)
    if method == "vmd":
        return mvmd(signals, fs, **settings) if is_joint else vmd(signals, fs, **settings)
    search_settings = dict(settings)
    if (fault_rate := search_settings.pop("fault_rate", None)) is not None:
        search_settings["period"] = fs / validate_positive(fault_rate, "fault_rate", fs)
    return adaptive_vmd(signals, fs, progress=partial(progress, "Searching"), **search_settings)
