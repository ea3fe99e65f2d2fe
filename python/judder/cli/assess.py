from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from judder.cli import options
from judder.cli.terminal import (
    ErrorLog,
    create_result_callback,
    exit_with_status,
    handle_command_errors,
    load_machine,
    print_page,
)


@options.add_read_options
def run_assess(
    machine: Annotated[Path, Argument(help="Machine configuration, in TOML.", show_default=False)],
    files: options.Files,
    read_options: options.ReadOptionValues,
    rpm: options.Rpm = None,
    baseline: Annotated[
        Path | None,
        Option(metavar="FILE", help="A healthy recording of the same sensors, to compare with."),
    ] = None,
    pool: Annotated[
        bool, Option("--pool", help="Assess the files together, as snapshots of one state.")
    ] = False,
    glob: options.Glob = None,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
    report: options.Report = None,
    csv: options.Csv = None,
) -> None:
    """Detect a configured machine's faults, with their location and severity.

    Exits with 3 for a finding, which includes ISO 20816 zone C or D, 1 for an error, 4 for both,
    and otherwise with 5 if an assessment is inconclusive. An observation to watch exits with 0.
    """
    speed = options.parse_rpm_option(rpm)
    errors = ErrorLog()
    with handle_command_errors() as progress:
        from judder.batch.assess import assess_files
        from judder.io.directories import expand_paths
        from judder.report.pages import check_page, write_page
        from judder.report.pages.assessments import build_assessments_page

        paths = expand_paths(files, glob)
        check_page(report, csv, [machine, *map(Path, paths), *([baseline] if baseline else [])])
        result_count = 1 if pool else len(paths)
        results = assess_files(
            load_machine(machine),
            paths,
            rpm=speed,
            baseline=baseline,
            pool=pool,
            scheduler=scheduler,
            on_result=create_result_callback(progress, "Assessing", result_count, as_json=as_json),
            **read_options,
        )
        page = build_assessments_page(results)
        if not as_json:
            print_page(page)
        for result in results:
            if result.error:
                errors.add(f"{result.file}: {result.error}")
        with errors.collect():
            write_page(page, report, csv)
    assessments = [result.assessment for result in results if result.assessment]
    exit_with_status(
        alarm=any(assessment.alarm for assessment in assessments),
        error=errors.count > 0,
        conclusive=not any(assessment.doubts for assessment in assessments),
    )
