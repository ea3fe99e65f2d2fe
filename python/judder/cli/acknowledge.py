from typing import Annotated

from typer import Option

from judder.cli import options
from judder.cli.terminal import handle_command_errors, print_message


def run_acknowledge(
    directory: options.PlantDirectory,
    machine: options.MachineName,
    comment: Annotated[str, Option("--comment", "-m", help="The planned maintenance action.")],
) -> None:
    """Acknowledge a surveyed machine's alarm, until it clears or escalates."""
    with handle_command_errors():
        from judder.surveys.actions import acknowledge

        state = acknowledge(directory, machine, comment=comment)
    print_message(f"Acknowledged for {state.machine}: {state.reason}")
