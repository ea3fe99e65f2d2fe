"""Training and cross-validation of a classifier on the recordings that a manifest lists."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from judder.batch.training_data import load_dataset
from judder.classification.evaluation import Evaluation, evaluate
from judder.diagnostics import Diagnostic, get_messages
from judder.io.manifests import read_manifest
from judder.io.models import save
from judder.io.outputs import check_outputs
from judder.io.recordings import ReadOptions
from judder.model_registry import METHODS, create_classifier
from judder.progress import Progress, ignore_progress
from judder.results import Result
from judder.validation import FilePath, validate_choice


@dataclass(frozen=True, eq=False)
class Trained(Result):
    """A classifier that was fitted on a manifest.

    Attributes
    ----------
    classifier : estimator
        The fitted classifier.
    model : str or None
        Path of the saved model file, if there is one.
    method : str
        The ``method`` that was trained.
    fs : float
        Sample rate of the model in Hz, which is the lowest of the recordings.
    window : int
        Window length in samples.
    windows : dict
        Number of training windows of each class.
    diagnostics : tuple of Diagnostic
        What was converted, resampled or excluded.
    notes : list of str
        The messages of ``diagnostics``.
    """

    classifier: Any = field(repr=False)
    model: str | None
    method: str
    fs: float
    window: int
    windows: dict[str, int]
    diagnostics: tuple[Diagnostic, ...]

    @property
    def notes(self) -> list[str]:
        return list(get_messages(self.diagnostics))

    def as_dict(self) -> dict[str, Any]:
        """Return ``notes``, and every field except ``classifier``."""
        result = super().as_dict()
        del result["classifier"]
        return result | {"notes": self.notes}


def train_manifest(
    manifest: FilePath,
    output: FilePath | None = None,
    *,
    method: str = "fault",
    window: int | None = None,
    progress: Progress = ignore_progress,
    **options: Unpack[ReadOptions],
) -> Trained:
    """Fit a classifier on the recordings that a manifest lists.

    Parameters
    ----------
    manifest : path
        A CSV table with the columns ``file`` and ``label``, and optionally ``fs``, ``channel``,
        ``rpm``, ``group`` and ``machine``.
    output : path, optional
        Model file to write. By default the classifier is not saved.
    method : {"fault", "sparse", "sparse-paper", "dmd", "dmd-paper"}
        `FaultClassifier`, `SparseResidualClassifier` or `DMDEntropyClassifier`. "-paper" selects
        the published settings. Only "fault" uses speeds and machines.
    window : int, optional
        Window length in samples. The default depends on the sample rate, speeds and durations.
    progress : callable, optional
        Called as ``progress(task, completed, total)``.
    **options
        Options of `read`. ``fs`` applies only to files that store no sample rate.

    Returns
    -------
    Trained

    See Also
    --------
    evaluate_manifest : Estimate the accuracy on new recordings.
    diagnose_files : Apply the classifier to files.

    Examples
    --------
    >>> sorted(train_manifest("manifest.csv").windows)
    ['normal', 'outer']
    """
    validate_choice(method, "method", METHODS)
    entries = read_manifest(Path(manifest))
    inputs = [Path(manifest), *(entry.path for entry in entries)]
    check_outputs([(Path(output) if output else None, "model")], inputs)
    dataset = load_dataset(
        entries, options, window_length=window, supports_speed=method == "fault", progress=progress
    )
    progress("Training", 0, 1)
    classifier = create_classifier(method, dataset.fs)
    classifier.fit(
        dataset.windows,
        dataset.labels,
        dataset.groups,
        unit=dataset.unit,
        channels=dataset.channels,
        progress=partial(progress, "Training"),
        **dataset.metadata,
    )
    if output:
        save(classifier, output)
    return Trained(
        classifier=classifier,
        model=str(output) if output else None,
        method=method,
        fs=dataset.fs,
        window=dataset.windows.shape[2],
        windows=dict(Counter(dataset.labels.tolist())),
        diagnostics=dataset.diagnostics,
    )


def evaluate_manifest(
    manifest: FilePath,
    *,
    method: str = "fault",
    window: int | None = None,
    n_folds: int = 5,
    progress: Progress = ignore_progress,
    **options: Unpack[ReadOptions],
) -> Evaluation:
    """Cross-validate a classifier by group on the recordings that a manifest lists.

    Parameters
    ----------
    manifest : path
        A CSV table with the columns ``file`` and ``label``, and optionally ``fs``, ``channel``,
        ``rpm``, ``group`` and ``machine``.
    method : {"fault", "sparse", "sparse-paper", "dmd", "dmd-paper"}
        `FaultClassifier`, `SparseResidualClassifier` or `DMDEntropyClassifier`. "-paper" selects
        the published settings. Only "fault" uses speeds and machines.
    window : int, optional
        Window length in samples. The default depends on the sample rate, speeds and durations.
    n_folds : int
        Maximum number of folds. There are fewer if a class has fewer groups.
    progress : callable, optional
        Called as ``progress(task, completed, total)``.
    **options
        Options of `read`. ``fs`` applies only to files that store no sample rate.

    Returns
    -------
    Evaluation

    See Also
    --------
    evaluate : Cross-validate on arrays.

    Examples
    --------
    >>> evaluate_manifest("manifest.csv").accuracy
    1.0
    """
    validate_choice(method, "method", METHODS)
    entries = read_manifest(Path(manifest))
    dataset = load_dataset(
        entries, options, window_length=window, supports_speed=method == "fault", progress=progress
    )
    result = evaluate(
        create_classifier(method, dataset.fs),
        dataset.windows,
        dataset.labels,
        dataset.groups,
        **dataset.metadata,
        n_folds=n_folds,
        on_fold=partial(progress, "Cross-validating"),
    )
    window_count, _, length = dataset.windows.shape
    settings = Diagnostic(
        "evaluation_settings",
        f"Method '{method}' on {window_count} windows of {length} samples at {dataset.fs:g} Hz.",
    )
    return replace(result, diagnostics=(settings, *dataset.diagnostics))
