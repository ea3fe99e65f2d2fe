from pathlib import Path
from typing import Annotated

from typer import Option

from judder.cli import options
from judder.cli.terminal import handle_command_errors, print_message, print_page
from judder.progress import Progress


def run_demo(
    report: options.Report = None,
    plant: Annotated[
        Path | None,
        Option(
            metavar="DIRECTORY",
            help="Write a simulated plant to this directory, and survey it. --report is then the "
            "site directory; by default, DIRECTORY/site.",
        ),
    ] = None,
) -> None:
    """Assess a simulated pump and train on a simulated diesel, or survey a simulated plant."""
    with handle_command_errors() as progress:
        if plant:
            _run_plant_demo(plant, report or plant / "site", progress)
        else:
            _run_machine_demo(report, progress)


def _run_plant_demo(plant_directory: Path, site_directory: Path, progress: Progress) -> None:
    from judder.datasets.demo_plant import write_plant
    from judder.report.pages.survey import build_survey_page
    from judder.report.site import write_site
    from judder.surveys.run import survey

    write_plant(plant_directory, progress=progress)
    states = survey(plant_directory, progress=progress)
    print_page(build_survey_page(states))
    print_message(f"Wrote {write_site(states, site_directory, progress=progress)}")


def _run_machine_demo(report: Path | None, progress: Progress) -> None:
    from judder.batch.demo import demo
    from judder.report.pages import check_page, write_page
    from judder.report.pages.verdicts import build_demo_page

    check_page(report, None, [])
    page = build_demo_page(demo(progress))
    print_page(page)
    write_page(page, report, None)
    if report:
        print_message(f"Wrote {report}")
