"""Bearing diagnosis of one file."""

from dataclasses import dataclass, field, replace
from typing import Any, Self, Unpack

from judder import _core
from judder.batch.sources import FileSource
from judder.diagnosis.conclusiveness import sort_diagnostics
from judder.diagnosis.single_bearing import BearingDiagnosis, diagnose_bearing
from judder.diagnostics import Diagnostic, get_messages
from judder.errors import InputError, prefix_errors
from judder.io.recordings import Reader, ReadOptions
from judder.machine.bearings import Bearing
from judder.recording import Recording
from judder.results import Result, to_jsonable
from judder.signal.indicators import Indicators, indicators
from judder.validation import FilePath


@dataclass(frozen=True, eq=False)
class BearingReport(Result):
    """A file's bearing diagnosis and overall indicators.

    Attributes
    ----------
    file : str
        The file's path.
    diagnosis : BearingDiagnosis
        The faults and their evidence.
    indicators : Indicators
        Overall levels of each channel of ``recording``.
    recording : Recording
        The file's vibration channels, except any with NaN or infinite samples.
    diagnostics : tuple of Diagnostic
        Warnings and notes of the diagnosis and the indicators, the inconclusive ones first.
    doubts : tuple of str
        Messages of the inconclusive diagnostics.
    notes, remarks : tuple of str
        Messages of all diagnostics, starting with the doubts.
    """

    file: str
    diagnosis: BearingDiagnosis
    indicators: Indicators
    recording: Recording = field(repr=False)

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        return sort_diagnostics([*self.diagnosis.diagnostics, *self.indicators.diagnostics])

    @property
    def doubts(self) -> tuple[str, ...]:
        return self.diagnosis.doubts

    @property
    def notes(self) -> tuple[str, ...]:
        return get_messages(self.diagnostics)

    @property
    def remarks(self) -> tuple[str, ...]:
        return self.notes

    def drop_samples(self) -> Self:
        """Return a copy with only the first sample, to limit memory in a run over many files."""
        first_sample = self.recording.data[:, :1].copy()
        return replace(self, recording=replace(self.recording, data=first_sample, rpm=None))

    def as_dict(self) -> dict[str, Any]:
        """Return the results as strict JSON values, without the samples and the spectrum."""
        diagnosis = self.diagnosis
        return to_jsonable(
            {
                "file": self.file,
                "fault": diagnosis.fault,
                "faults": diagnosis.faults,
                "severity": diagnosis.severity,
                "findings": diagnosis.findings,
                "observations": diagnosis.observations,
                "reason": diagnosis.reason,
                "rpm": diagnosis.rpm,
                "evidence": diagnosis.evidence,
                "indicators": self.indicators,
                "remarks": self.remarks,
                "doubts": self.doubts,
                "diagnostics": self.diagnostics,
            }
        )


def diagnose_bearing_file(
    path: FilePath,
    *,
    bearing: Bearing,
    rpm: Any = None,
    unit: str | None = None,
    **options: Unpack[ReadOptions],
) -> BearingReport:
    """Run `diagnose_bearing` and `indicators` on a file.

    Parameters
    ----------
    path : path
        The recording's file.
    bearing : Bearing
        The geometry or orders, which determine the fault frequencies.
    rpm : float, array of shape (N,) or (low, high), optional
        The shaft speed, as in `diagnose_bearing`. It overrides the file's.
    unit : str, optional
        Unit of the samples, required for velocity RMS. It overrides the file's.
    **options
        Options of `read`. ``fs`` applies only to a file that stores no sample rate.

    Returns
    -------
    BearingReport
        The diagnosis, the indicators and the recording.

    Examples
    --------
    >>> from judder.datasets import SKF_6205
    >>> diagnose_bearing_file("pump.wav", bearing=SKF_6205, rpm=1800).diagnosis.fault
    'outer'
    """
    return create_bearing_report(FileSource(Reader(**options), [path]), path, bearing, rpm, unit)


def create_bearing_report(
    sources: FileSource, path: FilePath, bearing: Bearing, rpm: Any, unit: str | None
) -> BearingReport:
    recording = sources.read_vibration(path)
    if unit:
        recording = replace(recording, units=[unit] * len(recording.data))
    with prefix_errors(path, InputError):
        diagnosis = diagnose_bearing(recording, rpm=rpm, bearing=bearing)
        recording = _select_finite_channels(recording)
        levels = indicators(recording, unit=unit, rpm=diagnosis.rpm)
    return BearingReport(str(path), diagnosis, levels, recording)


def _select_finite_channels(recording: Recording) -> Recording:
    indices = [index for index, samples in enumerate(recording.data) if _core.all_finite(samples)]
    return recording.select(*indices)
