"""Arguments and options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from judder.model_registry import METHODS

Method = StrEnum("Method", {name: name for name in METHODS})  # type: ignore[misc]
DEFAULT_METHOD = Method("fault")

Files = Annotated[
    list[Path], Argument(help="Recordings, or directories of recordings.", show_default=False)
]
Glob = Annotated[
    str | None, Option(help="Pattern that selects a directory's files, such as '*.wav'.")
]
Manifest = Annotated[
    Path,
    Argument(
        help="Table with columns file and label, and optionally fs, channel, rpm, group, machine.",
        show_default=False,
    ),
]
PlantDirectory = Annotated[
    Path, Argument(help="Directory with one TOML configuration per machine.", show_default=False)
]
MachineName = Annotated[
    str, Argument(help="Name of the machine, or of its configuration file.", show_default=False)
]
Window = Annotated[
    int | None, Option(help="Window length in samples; by default, chosen from the data.")
]
Classifier = Annotated[Method, Option(help="Classification method.", case_sensitive=False)]
Rpm = Annotated[
    str | None,
    Option(metavar="RPM|LOW:HIGH", help="Shaft speed within 6 %, or a range to search for it."),
]
Scheduler = Annotated[
    str | None, Option(help="Address of a Dask scheduler; by default, the local cores are used.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object per line instead of tables.")]
Report = Annotated[Path | None, Option(help="Write a self-contained HTML report to this file.")]
Csv = Annotated[Path | None, Option("--csv", help="Write the main table to this CSV file.")]

# The read options that the user supplied, keyed by their parameter names in `read`.
type ReadOptionValues = dict[str, Any]

_READ_OPTIONS = {
    "fs": (float, "Sample rate in Hz, for files that do not store one."),
    "channel": (str, "Channel name, unique part of a name, or index; or a,b or 'all'."),
    "tachometer": (str, "Channel that holds the tachometer pulses or the speed in rpm."),
    "pulses_per_turn": (float, "Tachometer pulses per revolution; 1 by default."),
    "delimiter": (str, "Cell delimiter of a table, such as ';', 'tab' or 'space'."),
    "time_column": (str, "Time column of a table, by name or index, or 'none'."),
    "skip_rows": (int, "Number of lines to skip at the top of a table."),
}


def parse_rpm_option(text: str | None) -> float | tuple[float, float] | None:
    if text is None:
        return None
    low, separator, high = text.partition(":")
    try:
        return (float(low), float(high)) if separator else float(text)
    except ValueError:
        raise BadParameter(
            f"expected a number or LOW:HIGH, not {text!r}", param_hint="--rpm"
        ) from None


def add_read_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace the command's `ReadOptionValues` parameter with one option per read option."""
    parameters = dict(inspect.signature(command).parameters)
    (target_name,) = (
        name for name, parameter in parameters.items() if parameter.annotation is ReadOptionValues
    )
    del parameters[target_name]
    for name, (value_type, help_text) in _READ_OPTIONS.items():
        parameters[name] = inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[value_type | None, Option(help=help_text)],
        )

    @functools.wraps(command)
    def run_command(**arguments: Any) -> None:
        values = {name: arguments.pop(name) for name in _READ_OPTIONS}
        supplied_values = {name: value for name, value in values.items() if value is not None}
        command(**arguments, **{target_name: supplied_values})

    signature = inspect.Signature(list(parameters.values()))
    run_command.__signature__ = signature  # type: ignore[attr-defined]
    run_command.__annotations__ = {name: item.annotation for name, item in parameters.items()}
    return run_command
