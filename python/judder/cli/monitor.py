from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from judder.cli import options
from judder.cli.terminal import (
    ErrorLog,
    exit_with_status,
    handle_command_errors,
    print_error,
    print_json,
    print_page,
)


@options.add_read_options
def run_monitor(
    directory: Annotated[Path, Argument(help="Directory of snapshots.", show_default=False)],
    read_options: options.ReadOptionValues,
    baseline: Annotated[
        str | None,
        Option(
            metavar="N|DIRECTORY",
            help="Healthy snapshots: the first N, or those in DIRECTORY.",
        ),
    ] = None,
    state: Annotated[
        Path | None,
        Option(help="Store the baseline and history in this file, and ingest only new snapshots."),
    ] = None,
    glob: options.Glob = None,
    window: options.Window = None,
    false_alarm_rate: Annotated[
        float | None,
        Option(help="Fraction of healthy snapshots over the threshold; 0.001 by default."),
    ] = None,
    k: Annotated[
        int | None,
        Option(
            "--k", help="An alarm needs K of the last N snapshots over the threshold; 3 by default."
        ),
    ] = None,
    n: Annotated[
        int | None, Option("--n", help="Number of snapshots that --k counts in; 5 by default.")
    ] = None,
    as_json: options.Json = False,
    report: options.Report = None,
    csv: options.Csv = None,
) -> None:
    """Raise an alarm when snapshots deviate from a healthy baseline.

    Exits with 3 for an alarm, 1 for an error, 4 for both, and otherwise with 5 if the latest
    snapshot could not be scored. With --state, only an alarm that is still active counts.
    """
    if baseline is None and state is None:
        raise BadParameter("pass a number of snapshots or a directory", param_hint="--baseline")
    output_errors = ErrorLog()
    with handle_command_errors() as progress:
        from judder.batch.monitor import monitor_folder
        from judder.report.pages import check_page, write_page
        from judder.report.pages.history import build_history_page

        # An output that cannot be written must not suppress an alarm.
        with output_errors.collect():
            check_page(report, csv, [state] if state else [])
        history = monitor_folder(
            directory,
            int(baseline) if baseline and baseline.isdecimal() else baseline,
            state=state,
            glob=glob,
            window=window,
            false_alarm_rate=false_alarm_rate,
            k=k,
            n=n,
            progress=progress,
            **read_options,
        )
        page = build_history_page(history)
        if as_json:
            baseline_remarks = [
                diagnostic.message
                for diagnostic in history.diagnostics
                if diagnostic.code != "baseline_settings"
            ]
            for snapshot in history.new:
                print_json(snapshot.as_dict() | {"baseline_remarks": baseline_remarks})
        else:
            print_page(page)
        if history.failure:
            print_error(history.failure)
        if not output_errors.count:
            with output_errors.collect():
                write_page(page, report, csv)
    exit_with_status(
        alarm=history.alarm,
        error=bool(output_errors.count or history.errors or history.failure),
        conclusive=history.is_latest_scored,
    )
