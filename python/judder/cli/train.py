from pathlib import Path
from typing import Annotated

from typer import Option

from judder.cli import options
from judder.cli.terminal import handle_command_errors, print_json, print_message, print_table
from judder.report.page import Table


@options.add_read_options
def run_train(
    manifest: options.Manifest,
    output: Annotated[Path, Option("--output", "-o", help="Model file to write.")],
    read_options: options.ReadOptionValues,
    method: options.Classifier = options.DEFAULT_METHOD,
    window: options.Window = None,
    as_json: options.Json = False,
) -> None:
    """Train a classifier on labelled recordings."""
    with handle_command_errors() as progress:
        from judder.batch.train import train_manifest

        result = train_manifest(
            manifest, output, method=method.value, window=window, progress=progress, **read_options
        )
    if as_json:
        print_json(result.as_dict())
        return
    print_message(f"Wrote {output}: windows of {result.window} samples at {result.fs:g} Hz", "bold")
    for note in result.notes:
        print_message(note)
    print_table(Table("", ["label", "windows"], list(result.windows.items())))
