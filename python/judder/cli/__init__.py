"""The judder command. Each subcommand imports its job when it runs, so that help starts quickly."""

import atexit
import gc
import glob
import io
import os
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from judder._core import SIMD_LEVEL, VERSION
from judder.cli import (
    acknowledge,
    assess,
    bearing,
    decompose,
    demo,
    diagnose,
    evaluate,
    features,
    info,
    monitor,
    orders,
    restart,
    survey,
    train,
)
from judder.cli.flags import FlagMappingCommand
from judder.cli.terminal import print_message

# In the order of the help page.
_COMMANDS: dict[str, Callable[..., None]] = {
    "demo": demo.run_demo,
    "info": info.run_info,
    "assess": assess.run_assess,
    "survey": survey.run_survey,
    "acknowledge": acknowledge.run_acknowledge,
    "restart": restart.run_restart,
    "bearing": bearing.run_bearing,
    "orders": orders.run_orders,
    "monitor": monitor.run_monitor,
    "train": train.run_train,
    "evaluate": evaluate.run_evaluate,
    "diagnose": diagnose.run_diagnose,
    "decompose": decompose.run_decompose,
    "features": features.run_features,
}

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for name, function in _COMMANDS.items():
    app.command(name, cls=FlagMappingCommand)(function)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print_message(f"judder {VERSION} ({SIMD_LEVEL})")
        raise typer.Exit


@app.callback()
def parse_global_options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, help="Show the version and instruction set."
        ),
    ] = False,
) -> None:
    """Diagnose faults in engines, bearings and gearboxes from their vibration."""


def expand_wildcards(arguments: list[str]) -> list[str]:
    """Expand the arguments as a POSIX shell would, except for the pattern of ``--glob``."""
    expanded = []
    for previous, argument in zip(["", *arguments], arguments, strict=False):
        if previous == "--glob" or argument.startswith("-"):
            expanded.append(argument)
        else:
            pattern = os.path.expandvars(os.path.expanduser(argument))
            expanded += sorted(glob.glob(pattern, recursive=True)) or [pattern]
    return expanded


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A label that the terminal's encoding cannot represent must not fail the command.
        sys.stdout.reconfigure(errors="backslashreplace")
    # Imports create most of a short run's objects, and none becomes garbage. Scanning them, during
    # import and at exit, would take a fifth of the run time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    arguments = expand_wildcards(sys.argv[1:]) if sys.platform == "win32" else sys.argv[1:]
    app(arguments, prog_name="judder", windows_expand_args=False)
