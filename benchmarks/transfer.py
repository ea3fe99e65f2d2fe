"""FaultClassifier with speeds and bearings, and what each of its feature sets contributes."""

from collections.abc import Callable, Iterable

import numpy as np

from benchmarks.markdown import print_header, print_row
from judder.classification.batch import WindowBatch
from judder.classification.folds import assign_folds
from judder.classification.order_features import extract_order_features
from judder.classification.rms_ranges import has_absolute_levels
from judder.classification.speed_ensemble import SpeedAwareEnsemble, compute_log_speeds
from trials.transfer import PROTOCOLS, Protocol, compute_mean_recall, evaluate_protocol


def create_ablation_scorer(
    protocol: Protocol,
) -> tuple[list[str], Callable[[Iterable[str]], float]]:
    """Return the feature sets' names, and a function that scores a subset of them."""
    data = protocol.data
    samples = data.windows.reshape(len(data.labels), -1, data.windows.shape[-1])
    batch = WindowBatch.from_windows(samples, protocol.fs, **protocol.get_fit_params(data))
    feature_sets = extract_order_features(batch, has_absolute_levels(samples.std(axis=2)))
    speeds = compute_log_speeds(batch)
    classes, class_indices = np.unique(data.labels, return_inverse=True)

    def score(names: Iterable[str]) -> float:
        recalls = []
        names = [name for name in feature_sets if name in set(names)]
        for test_mask in protocol.iter_test_masks() if names else []:
            train, test = (
                {name: feature_sets[name][mask] for name in names}
                for mask in (~test_mask, test_mask)
            )
            folds = assign_folds(
                classes.tolist(),
                class_indices[~test_mask],
                _encode_groups(data.machines[~test_mask]),
                5,
            )
            model = SpeedAwareEnsemble.from_features(
                train, speeds[~test_mask], class_indices[~test_mask], folds[0], True
            )
            predicted = model.predict_features(test, speeds[test_mask]).log_probabilities.argmax(
                axis=1
            )
            recalls.append(compute_mean_recall(predicted, class_indices[test_mask]))
        return float(np.mean(recalls or np.nan))

    return list(feature_sets), score


def _encode_groups(groups: np.ndarray) -> np.ndarray:
    return np.unique(groups, return_inverse=True)[1]


def main() -> None:
    protocols = {name: make() for name, make in PROTOCOLS.items()}
    print_header("Protocol", "Folds", "Mean", "Status ok", "Accuracy when ok", "Mean confidence")
    for name, protocol in protocols.items():
        recalls, verdict_summary = evaluate_protocol(protocol)
        print_row(
            name, ", ".join(f"{r:.0f}" for r in recalls), float(np.mean(recalls)), *verdict_summary
        )
    names, scorers = zip(*map(create_ablation_scorer, protocols.values()), strict=True)
    print_header("Feature set", *protocols)
    for feature_set in names[0]:
        others = set(names[0]) - {feature_set}
        print_row(
            feature_set, *(f"{score([feature_set]):.0f} / {score(others):.1f}" for score in scorers)
        )


if __name__ == "__main__":
    main()
