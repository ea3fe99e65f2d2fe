"""The diagnosis of a bearing, in one file or several."""

from pathlib import Path

import numpy as np

from judder.batch.bearing import BearingReport
from judder.diagnosis.assessment import FAULT_NAMES
from judder.diagnosis.single_bearing import BearingDiagnosis
from judder.io.outputs import TABLE_HEADERS
from judder.report.page import LazyFigure, Page, Severity, Table, make_lazy_figure

MAX_PLOTTED_FILES = 6


def build_bearing_page(report: BearingReport) -> Page:
    diagnosis = report.diagnosis
    channels = ", ".join(report.recording.channels)
    evidence = _build_evidence_table(diagnosis)
    explanation = f"{diagnosis.reason[0].upper()}{diagnosis.reason[1:]}."
    if graded := diagnosis.findings or diagnosis.observations:
        explanation += f" Severity {diagnosis.severity}: {graded[0].action}."
    else:
        explanation += " That is not proof of a healthy bearing."
    return Page(
        title=f"Bearing diagnosis of {Path(report.file).name}, channel {channels}, "
        f"at {diagnosis.rpm:.0f} rpm",
        summary=_format_headline(diagnosis),
        severity=_get_severity([report]),
        notes=[explanation, *report.notes],
        sections=[
            make_lazy_figure("Envelope spectrum with fault frequencies", lambda: diagnosis),
            evidence,
            _build_indicator_table(report),
            make_lazy_figure("Waveform", lambda: report.recording),
        ],
        export=evidence,
    )


def build_bearings_page(reports: list[BearingReport]) -> Page:
    rows = [
        [
            report.file,
            ", ".join(finding.fault for finding in report.diagnosis.findings),
            _get_max_score(report),
            report.diagnosis.rpm,
            "; ".join([report.diagnosis.reason, *report.notes]),
        ]
        for report in reports
    ]
    table = Table("Diagnoses", TABLE_HEADERS["bearings"], rows, {"score": ".2f", "rpm": ".0f"})
    faulty_count = sum(bool(report.diagnosis.findings) for report in reports)
    inconclusive_count = sum(bool(r.doubts and not r.diagnosis.findings) for r in reports)
    summary = f"A bearing fault is detected in {faulty_count} of {len(reports)} recordings"
    if inconclusive_count:
        summary += f"; {inconclusive_count} inconclusive"
    ranked = sorted(reports, key=lambda r: (not r.diagnosis.findings, -_get_max_score(r)))
    plotted = ranked[:MAX_PLOTTED_FILES]
    return Page(
        title="Bearing diagnoses",
        summary=summary,
        severity=_get_severity(reports),
        notes=[],
        sections=[table, *map(_build_spectrum_figure, plotted)],
        export=table,
    )


def _build_evidence_table(diagnosis: BearingDiagnosis) -> Table:
    rows = [
        [
            fault,
            evidence.score,
            evidence.expected_frequency,
            evidence.frequency if evidence.harmonics else None,
            len(evidence.harmonics),
            len(evidence.sidebands),
            evidence.depth,
        ]
        for fault, evidence in diagnosis.evidence.items()
    ]
    formats = {"score": ".2f", "expected (Hz)": ".1f", "found (Hz)": ".1f", "depth": ".0%"}
    return Table("Evidence (a score of 1 is a detection)", TABLE_HEADERS["bearing"], rows, formats)


def _build_indicator_table(report: BearingReport) -> Table:
    levels = report.indicators
    unit = report.recording.units[0] or "signal units"
    columns = {
        f"RMS ({unit})": levels.rms,
        f"peak ({unit})": levels.peak,
        "crest factor": levels.crest_factor,
        "kurtosis": levels.kurtosis,
        "velocity RMS (mm/s)": levels.velocity_rms,
    }
    maxima = {name: float(np.max(value)) for name, value in columns.items() if value is not None}
    formats = dict.fromkeys(maxima, ".3g")
    return Table("Overall indicators", list(maxima), [list(maxima.values())], formats)


def _build_spectrum_figure(report: BearingReport) -> LazyFigure:
    caption = f"{Path(report.file).name}: {_format_headline(report.diagnosis)}"
    return make_lazy_figure(caption, lambda: report.diagnosis)


def _get_max_score(report: BearingReport) -> float:
    return max(evidence.score for evidence in report.diagnosis.evidence.values())


def _get_severity(reports: list[BearingReport]) -> Severity:
    if any(report.diagnosis.findings for report in reports):
        return "bad"
    return "plain" if all(report.diagnosis.severity == "ok" for report in reports) else "warning"


def _format_headline(diagnosis: BearingDiagnosis) -> str:
    graded = diagnosis.findings or diagnosis.observations
    if names := " and ".join(FAULT_NAMES.get(item.fault, item.fault) for item in graded):
        return names.capitalize() if diagnosis.findings else f"Watch: faint evidence of {names}"
    return "Inconclusive, see the notes" if diagnosis.doubts else "No bearing fault found"
