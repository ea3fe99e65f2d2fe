from typing import Annotated

from typer import Option

from judder.cli import options
from judder.cli.terminal import handle_command_errors, print_json, print_page, print_table

_PER_WINDOW_KEYS = ("folds", "predictions")


@options.add_read_options
def run_evaluate(
    manifest: options.Manifest,
    read_options: options.ReadOptionValues,
    method: options.Classifier = options.DEFAULT_METHOD,
    window: options.Window = None,
    folds: Annotated[int, Option(min=2, help="Maximum number of folds.")] = 5,
    as_json: options.Json = False,
    report: options.Report = None,
    csv: options.Csv = None,
) -> None:
    """Cross-validate a classifier, with folds grouped by recording."""
    with handle_command_errors() as progress:
        from judder.batch.train import evaluate_manifest
        from judder.report.pages import check_page, write_page
        from judder.report.pages.evaluation import build_confusion_table, build_evaluation_page

        check_page(report, csv, [manifest])
        result = evaluate_manifest(
            manifest,
            method=method.value,
            window=window,
            n_folds=folds,
            progress=progress,
            **read_options,
        )
        page = build_evaluation_page(result, manifest.name)
        if as_json:
            record = result.as_dict()
            print_json({key: record[key] for key in record if key not in _PER_WINDOW_KEYS})
        else:
            print_page(page)
            print_table(build_confusion_table(result))
        write_page(page, report, csv)
