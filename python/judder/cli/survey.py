from pathlib import Path
from typing import Annotated

from typer import Option

from judder.cli import options
from judder.cli.terminal import (
    ErrorLog,
    exit_with_status,
    handle_command_errors,
    print_json,
    print_message,
    print_page,
)


def run_survey(
    directory: options.PlantDirectory,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
    report: Annotated[
        Path | None, Option(metavar="SITE", help="Write a static HTML site to this directory.")
    ] = None,
    csv: options.Csv = None,
) -> None:
    """Ingest a plant's new recordings, and list its machines, most severe first.

    Exits with 3 for an unacknowledged alarm, 1 for an error, 4 for both, and otherwise with 5 if a
    machine is stopped or inconclusive, or its sensor is silent or faulty.
    """
    errors = ErrorLog()
    with handle_command_errors() as progress:
        from judder.report.pages import write_page
        from judder.report.pages.survey import build_survey_page
        from judder.surveys.run import survey

        states = survey(directory, scheduler=scheduler, progress=progress)
        page = build_survey_page(states)
        if as_json:
            for state in states:
                print_json(state.as_dict())
        else:
            print_page(page)
        messages = (f"{state.machine}: {state.error}" for state in states if state.error)
        for message in dict.fromkeys(messages):
            errors.add(message)
        with errors.collect():
            write_page(page, None, csv)
        if report:
            from judder.report.site import write_site

            with errors.collect():
                index_path = write_site(states, report, progress=progress)
                print_message(f"Wrote {index_path}", stderr=as_json)
    exit_with_status(
        alarm=any(state.alarm for state in states),
        error=errors.count > 0,
        conclusive=all(state.judged for state in states),
    )
