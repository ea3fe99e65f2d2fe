from typing import Annotated

from typer import Option

from judder.cli import options
from judder.cli.terminal import handle_command_errors, print_message


def run_restart(
    directory: options.PlantDirectory,
    machine: options.MachineName,
    comment: Annotated[str, Option("--comment", "-m", help="The repair that was made.")] = "",
    since: Annotated[
        str | None,
        Option(
            metavar="DATE", help="Local time of the repair; by default, after all existing files."
        ),
    ] = None,
    point: Annotated[
        str | None, Option(help="Restart only this measurement point; by default, all.")
    ] = None,
) -> None:
    """Fit a new baseline for a surveyed machine, after a repair."""
    with handle_command_errors():
        from judder.surveys.actions import restart_baseline

        state = restart_baseline(directory, machine, comment=comment, since=since, point=point)
    print_message(f"Restarted {state.machine}, now {state.status}: {state.reason}")
