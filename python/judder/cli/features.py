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
    print_table,
)
from judder.errors import InputError

_PRINTED_FEATURES = ("rms", "peak", "kurtosis", "dominant_frequency", "envelope_kurtosis")


@options.add_read_options
def run_features(
    files: options.Files,
    read_options: options.ReadOptionValues,
    window: Annotated[
        int | None, Option(help="Samples per row of the table; by default, the whole file.")
    ] = None,
    unit: Annotated[
        str | None, Option(help="The signal's unit, such as g, for the velocity RMS.")
    ] = None,
    rpm: Annotated[float | None, Option(help="Shaft speed, for the order amplitudes.")] = None,
    bpfi: Annotated[
        float | None, Option(help="BPFI as an order, for the fault-frequency amplitudes.")
    ] = None,
    bpfo: Annotated[float | None, Option(help="BPFO as an order.")] = None,
    bsf: Annotated[float | None, Option(help="BSF as an order, not twice it.")] = None,
    ftf: Annotated[float | None, Option(help="FTF as an order.")] = None,
    glob: options.Glob = None,
    as_json: options.Json = False,
    csv: options.Csv = None,
) -> None:
    """Tabulate time, spectral and envelope features, with a row per channel and window."""
    errors = ErrorLog()
    with handle_command_errors() as progress:
        from judder.batch.features import extract_file_features, get_column_names
        from judder.batch.sources import FileSource
        from judder.io.directories import expand_paths
        from judder.io.outputs import check_outputs, write_atomically
        from judder.io.recordings import Reader
        from judder.machine.bearings import Bearing
        from judder.report.page import Table

        bearing = None
        if (bpfi, bpfo, bsf, ftf) != (None,) * 4:
            if None in (bpfi, bpfo, bsf, ftf):
                raise InputError(
                    "define the bearing by all of --bpfi, --bpfo, --bsf and --ftf",
                    code="missing_argument",
                )
            bearing = Bearing(bpfi=bpfi, bpfo=bpfo, bsf=bsf, ftf=ftf)
        names = expand_paths(files, glob)
        check_outputs([(csv, "table")], map(Path, names))
        sources = FileSource(Reader(**read_options), names)
        rows = []
        for file_number, name in enumerate(names, 1):
            with errors.collect():
                file_rows = extract_file_features(
                    sources, name, window=window, unit=unit, rpm=rpm, bearing=bearing
                )
                rows += file_rows
                for row in file_rows if as_json else ():
                    print_json(row)
            progress("Extracting", file_number, len(names))
        if rows and csv:
            headers = get_column_names(rows)
            table = Table("Features", headers, [list(map(row.get, headers)) for row in rows])
            with write_atomically(csv, "table") as file:
                file.write(table.to_csv())
            if not as_json:
                print_message(f"Wrote {len(rows)} row(s) of {len(headers)} columns to {csv}")
        elif rows and not as_json:
            headers = ["file", "channel", "start_seconds", *_PRINTED_FEATURES]
            cells = [list(map(row.get, headers)) for row in rows]
            formats = {"start_seconds": ".3f"} | dict.fromkeys(_PRINTED_FEATURES, ".4g")
            print_table(Table("Features", headers, cells, formats))
            print_message("For all features, pass --csv or --json.")
    exit_with_status(error=errors.count > 0)
