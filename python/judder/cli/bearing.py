from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from judder.cli import options
from judder.cli.terminal import (
    ErrorLog,
    exit_with_status,
    handle_command_errors,
    print_json,
    print_page,
)
from judder.errors import InputError, InputTypeError


@options.add_read_options
def run_bearing(
    files: options.Files,
    read_options: options.ReadOptionValues,
    rpm: options.Rpm = None,
    elements: Annotated[int | None, Option(help="The number of balls or rollers.")] = None,
    element_diameter: Annotated[
        float | None, Option(help="Ball or roller diameter, in any unit.")
    ] = None,
    pitch_diameter: Annotated[
        float | None, Option(help="Pitch diameter, in the same unit.")
    ] = None,
    contact_angle: Annotated[float, Option(help="Contact angle in degrees.")] = 0.0,
    bpfi: Annotated[float | None, Option(help="BPFI as an order, instead of the geometry.")] = None,
    bpfo: Annotated[float | None, Option(help="BPFO as an order.")] = None,
    bsf: Annotated[float | None, Option(help="BSF as an order, not twice it.")] = None,
    ftf: Annotated[float | None, Option(help="FTF as an order.")] = None,
    rotating_ring: Annotated[
        Literal["inner", "outer"], Option(help="The ring that rotates.")
    ] = "inner",
    unit: Annotated[
        str | None, Option(help="The signal's unit, such as g, for the absolute levels.")
    ] = None,
    glob: options.Glob = None,
    as_json: options.Json = False,
    report: options.Report = None,
    csv: options.Csv = None,
) -> None:
    """Detect bearing faults from the geometry or fault frequencies, without training.

    Exits with 3 for a fault, 1 for an error, 4 for both, and otherwise with 5 if a diagnosis is
    inconclusive.
    """
    speed = options.parse_rpm_option(rpm)
    errors = ErrorLog()
    with handle_command_errors() as progress:
        from judder.batch.bearing import create_bearing_report
        from judder.batch.sources import FileSource
        from judder.io.directories import expand_paths
        from judder.io.recordings import Reader
        from judder.machine.bearings import Bearing
        from judder.report.pages import check_page, write_page
        from judder.report.pages.bearings import build_bearing_page, build_bearings_page

        try:
            bearing = Bearing(
                n_elements=elements,
                element_diameter=element_diameter,
                pitch_diameter=pitch_diameter,
                contact_angle=contact_angle,
                bpfi=bpfi,
                bpfo=bpfo,
                bsf=bsf,
                ftf=ftf,
                rotating_ring=rotating_ring,
            )
        except InputTypeError:
            raise InputError(
                "define the bearing either by --elements, --element-diameter and "
                "--pitch-diameter, or by --bpfi, --bpfo, --bsf and --ftf",
                code="missing_argument",
            ) from None
        names = expand_paths(files, glob)
        reports = []
        check_page(report, csv, map(Path, names))
        sources = FileSource(Reader(**read_options), names)
        for file_number, name in enumerate(names, 1):
            with errors.collect():
                result = create_bearing_report(sources, name, bearing, speed, unit)
                reports.append(result if len(names) == 1 else result.drop_samples())
                if as_json:
                    print_json(result.as_dict())
            progress("Diagnosing", file_number, len(names))
        if reports:
            page = (
                build_bearing_page(reports[0]) if len(names) == 1 else build_bearings_page(reports)
            )
            if not as_json:
                print_page(page)
            with errors.collect():
                write_page(page, report, csv)
    exit_with_status(
        alarm=any(result.diagnosis.findings for result in reports),
        error=errors.count > 0,
        conclusive=not any(result.doubts for result in reports),
    )
