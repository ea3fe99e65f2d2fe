"""The page for a cross-validation."""

from judder.classification.evaluation import Evaluation
from judder.io.outputs import TABLE_HEADERS
from judder.report.page import Page, Table, make_lazy_figure


def build_evaluation_page(result: Evaluation, manifest: str = "") -> Page:
    headers = TABLE_HEADERS["evaluate"]
    rows = [[scores[header] for header in headers] for scores in result.as_dict()["classes"]]
    table = Table("Scores per class", headers, rows, dict.fromkeys(headers[1:4], ".1%"))
    split_method = "by time" if result.caveat else "by recording or group"
    accuracies = ", ".join(f"{accuracy:.1%}" for accuracy in result.fold_accuracies)
    split_note = f"Folds are split {split_method}. Accuracy per fold: {accuracies}."
    return Page(
        title=f"Evaluation of {manifest}" if manifest else "Evaluation",
        summary=f"{result.accuracy:.1%} of held-out windows were classified correctly",
        severity="warning" if result.caveat else "plain",
        notes=list(dict.fromkeys(filter(None, [result.caveat, split_note, *result.notes]))),
        sections=[make_lazy_figure("Confusion matrix", lambda: result), table],
        export=table,
    )


def build_confusion_table(result: Evaluation) -> Table:
    """Return the confusion matrix as a table, for terminal output."""
    numbers = [str(number) for number in range(1, len(result.labels) + 1)]
    rows = [
        [f"{number}: {label}", *counts]
        for number, label, counts in zip(
            numbers, result.labels, result.confusion.tolist(), strict=True
        )
    ]
    return Table("", ["confusion: true \\ predicted", *numbers], rows)
