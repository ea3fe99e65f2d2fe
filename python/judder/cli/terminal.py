"""Terminal output and exit statuses. Results go to stdout; progress and errors go to stderr."""

import itertools
import json
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from enum import IntEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import typer

from judder.cli.flags import replace_parameter_names, replace_parameter_names_in_json
from judder.errors import USER_ERRORS, InputError, format_error
from judder.progress import Progress, ignore_progress
from judder.report.page import STATUS_SEVERITIES, Page, Table
from judder.report.text import escape_control_characters

if TYPE_CHECKING:
    from rich.console import Console

    from judder.machine.configuration import Machine

_SEVERITY_STYLES = {"good": "green", "plain": "", "warning": "yellow", "bad": "red"}
_STATUS_COLUMNS = ("status", "sensor", "severity")


class ExitStatus(IntEnum):
    """Typer itself exits with 2 for a usage error."""

    SUCCESS = 0
    ERROR = 1
    ALARM = 3
    ALARM_AND_ERROR = 4
    INCONCLUSIVE = 5
    INTERNAL_ERROR = 70


class ErrorLog:
    """Prints and counts the user errors after which a command continues."""

    def __init__(self) -> None:
        self.count = 0

    def add(self, message: str) -> None:
        self.count += 1
        print_error(message)

    @contextmanager
    def collect(self) -> Iterator[None]:
        """Log a user error that the block raises, and suppress it."""
        try:
            yield
        except BrokenPipeError:
            raise
        except USER_ERRORS as error:
            self.add(format_error(error))


def print_message(text: str, style: str = "", stderr: bool = False) -> None:
    _print_verbatim(replace_parameter_names(text), style, stderr)


def print_error(message: str) -> None:
    _print_error_verbatim(replace_parameter_names(message))


def print_json(record: Any) -> None:
    print(json.dumps(replace_parameter_names_in_json(record), allow_nan=False), flush=True)


def print_table(table: Table) -> None:
    from rich import box
    from rich.table import Table as RichTable
    from rich.text import Text

    def format_cell(header: str, cell: str) -> Text:
        severity = STATUS_SEVERITIES.get(cell, "plain") if header in _STATUS_COLUMNS else "plain"
        return Text(replace_parameter_names(cell), _SEVERITY_STYLES[severity])

    grid = RichTable(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for header, is_numeric in zip(table.headers, table.get_numeric_columns(), strict=True):
        grid.add_column(
            Text(escape_control_characters(header)),
            justify="right" if is_numeric else "left",
            overflow="fold",
        )
    for row in table.format_rows():
        grid.add_row(*map(format_cell, table.headers, row, strict=True))
    _create_console().print("", grid, sep="\n")


def print_page(page: Page) -> None:
    print_message(page.summary, f"bold {_SEVERITY_STYLES[page.severity]}")
    for note in page.notes:
        print_message(note)
    for section in page.sections:
        if isinstance(section, Table):
            print_table(section)


@contextmanager
def handle_command_errors() -> Iterator[Progress]:
    """Show progress, and convert any exception to a message and an exit status."""
    try:
        with _open_progress_bars() if sys.stderr.isatty() else nullcontext(ignore_progress) as bars:
            yield bars
    except BrokenPipeError, typer.Exit:
        raise
    except USER_ERRORS as error:
        print_error(format_error(error))
        raise typer.Exit(ExitStatus.ERROR) from None
    except Exception:
        traceback.print_exc()
        print_message(
            "This is a bug in judder, not an error in your input. Please report it.",
            style="red",
            stderr=True,
        )
        raise typer.Exit(ExitStatus.INTERNAL_ERROR) from None


def load_machine(path: Path) -> Machine:
    """Load a configuration, or exit. Its errors name keys, such as ``rpm``, that are not flags."""
    from judder.machine.configuration import Machine

    try:
        return Machine.from_toml(path)
    except InputError as error:
        _print_error_verbatim(format_error(error))
        raise typer.Exit(ExitStatus.ERROR) from None


def process_files[Item](
    function: Callable[[Item], object], files: Sequence[Item], progress: Progress, task: str
) -> int:
    """Call ``function`` on each file in turn, continue after user errors, and return their count.

    This is for commands that print or write each result and keep none, unlike `map_files`.
    """
    errors = ErrorLog()
    for index, file in enumerate(files):
        progress(task, index, len(files))
        with errors.collect():
            function(file)
    return errors.count


def create_result_callback(
    progress: Progress, task: str, file_count: int, *, as_json: bool
) -> Callable[[Any], None]:
    """Return an ``on_result`` that advances the progress bar and streams JSON lines."""
    completed_counts = itertools.count(1)

    def handle_result(result: Any) -> None:
        progress(task, next(completed_counts), file_count)
        if as_json:
            print_json(result.as_dict())

    return handle_result


def exit_with_status(
    *, alarm: bool = False, error: bool = False, conclusive: bool = True
) -> NoReturn:
    if alarm:
        raise typer.Exit(ExitStatus.ALARM_AND_ERROR if error else ExitStatus.ALARM)
    if error:
        raise typer.Exit(ExitStatus.ERROR)
    raise typer.Exit(ExitStatus.SUCCESS if conclusive else ExitStatus.INCONCLUSIVE)


def _create_console(stderr: bool = False) -> Console:
    from rich.console import Console

    # A pipe has no width, and grep cannot find a label that is wrapped across lines.
    width = None if (sys.stderr if stderr else sys.stdout).isatty() else 10_000
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def _print_verbatim(text: str, style: str, stderr: bool) -> None:
    _create_console(stderr).print(escape_control_characters(text), style=style, soft_wrap=True)


def _print_error_verbatim(message: str) -> None:
    for line in message.split("\n"):
        _print_verbatim(f"error: {line}", style="red", stderr=True)


@contextmanager
def _open_progress_bars() -> Iterator[Progress]:
    from rich import progress as bars

    display = bars.Progress(
        bars.TextColumn("{task.description}"),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeElapsedColumn(),
        console=_create_console(stderr=True),
        transient=True,
        # JSON lines on a pipe must not be redirected to the progress display.
        redirect_stdout=sys.stdout.isatty(),
    )
    task_ids: dict[str, bars.TaskID] = {}

    def update_progress(task: str, completed: int, total: int) -> None:
        if task not in task_ids:
            task_ids[task] = display.add_task(task)
        display.update(task_ids[task], completed=completed, total=total)

    with display:
        yield update_progress
