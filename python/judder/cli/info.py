from typing import Any

from judder.cli import options
from judder.cli.terminal import (
    exit_with_status,
    handle_command_errors,
    print_json,
    print_message,
    print_table,
    process_files,
)
from judder.report.page import Table


@options.add_read_options
def run_info(
    files: options.Files,
    read_options: options.ReadOptionValues,
    glob: options.Glob = None,
    as_json: options.Json = False,
) -> None:
    """Show a recording's channels, sample rate, length and quality, or a model's settings."""
    with handle_command_errors() as progress:
        from judder.batch.info import describe_file
        from judder.io.directories import expand_paths

        paths = expand_paths(files, glob)

        def print_file(path: str) -> None:
            record = describe_file(path, **read_options).as_dict()
            if as_json:
                print_json(record)
                return
            if len(paths) > 1:
                print_message(path, "bold")
            if "channels" in record:
                _print_recording(record)
            else:
                _print_model(record)
            for remark in record["remarks"]:
                print_message(remark)

        error_count = process_files(print_file, paths, progress, "Reading")
    exit_with_status(error=error_count > 0)


def _print_recording(record: dict[str, Any]) -> None:
    channels = record["channels"]
    headers = [header for header in channels[0] if header != "usable"]
    rows = [[channel[header] for header in headers] for channel in channels]
    print_table(Table("", headers, rows, {"fs": ".10g", "seconds": ".4g", "rms": ".4g"}))
    if record["start"]:
        print_message(f"The recording starts at {record['start']}.")
    if record["rpm"]:
        print_message(f"The speed is {_format_speed_range(record['rpm'])} rpm.")
    if any(channel["fs"] is None for channel in channels):
        print_message("The sample rate is not stored in the file; pass --fs.")


def _print_model(record: dict[str, Any]) -> None:
    print_message(
        f"{record['kind']}, in format {record['format']} from judder {record['judder']}", "bold"
    )
    settings = {
        "window": f"{record['window']} samples at {record['fs']:g} Hz",
        "unit": record["unit"],
        "labels": ", ".join(map(str, record["labels"])) if record["labels"] else None,
        "rpm": _format_speed_range(record["rpm"]) if record["rpm"] else None,
        "snapshots": record["snapshots"],
    }
    settings |= {name: value for name, value in record["parameters"].items() if name != "fs"}
    rows = [[name, str(value)] for name, value in settings.items() if value is not None]
    print_table(Table("", ["setting", "value"], rows))


def _format_speed_range(bounds: list[float]) -> str:
    low, high = (f"{bound:.0f}" for bound in bounds)
    return low if low == high else f"{low} to {high}"
