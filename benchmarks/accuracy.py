"""Score judder's classifiers and the baseline methods on the six protocols, as Markdown tables."""

import argparse

import numpy as np

import judder
from benchmarks.baselines import BASELINE_METHODS
from benchmarks.inner_splits import INNER_SPLITS
from benchmarks.markdown import print_header, print_row
from trials.protocols import NOISE_COLORS, PROTOCOLS, add_noise, build_cwru_load_folds
from trials.scoring import ModelFactory, Scorer, evaluate_excluded_classes

JUDDER_METHODS: dict[str, ModelFactory] = {
    "FaultClassifier": judder.FaultClassifier,
    "SparseResidualClassifier": judder.SparseResidualClassifier,
    "The same, shared dictionary": lambda fs: judder.SparseResidualClassifier(
        fs, shared_dictionary=True
    ),
    "SparseResidualClassifier.paper": judder.SparseResidualClassifier.paper,
    "DMDEntropyClassifier": judder.DMDEntropyClassifier,
    "DMDEntropyClassifier.paper": judder.DMDEntropyClassifier.paper,
}
ALL_METHODS: dict[str, ModelFactory] = JUDDER_METHODS | {
    name: lambda _, create_model=create_model: create_model()
    for name, create_model in BASELINE_METHODS.items()
}
# Its two classes probably differ by a remounted sensor, so a high score shows no diagnosis.
EXCLUDED_FROM_MEAN = ("gear-load", "gear")
NOISE_LEVELS = (10, 5, 0, -5, -10)
NOISE_TEST_METHODS = (
    "FaultClassifier",
    "The same, trained with noise",
    "MiniRocket, trained with noise",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--inner", action="store_true", help="score splits inside the training folds"
    )
    parser.add_argument("--only", default="", help="run the methods whose name contains this")
    options = parser.parse_args()
    protocols = INNER_SPLITS if options.inner else PROTOCOLS
    scorers = {
        name: Scorer(create_model)
        for name, create_model in ALL_METHODS.items()
        if options.only in name
    }
    print_header("Method", *protocols, "Mean without gear")
    for name, scorer in scorers.items():
        scores = {protocol: scorer(build_folds()) for protocol, build_folds in protocols.items()}
        included = [score for key, score in scores.items() if key not in EXCLUDED_FROM_MEAN]
        print_row(name, *scores.values(), float(np.mean(included)))
    if options.inner:
        return

    print_header("Method", "Noise", *[f"{snr} dB" for snr in NOISE_LEVELS])
    for name in filter(scorers.__contains__, NOISE_TEST_METHODS):
        for color, gain in NOISE_COLORS.items():
            noisy = (
                [f._replace(test=add_noise(f.test, snr, gain)) for f in build_cwru_load_folds()]
                for snr in NOISE_LEVELS
            )
            print_row(name, color, *map(scorers[name], noisy))

    if scorer := scorers.get("FaultClassifier"):
        print_header("Protocol", "Status ok", "Accuracy when ok", "Mean confidence")
        for name, build_folds in PROTOCOLS.items():
            print_row(name, *scorer.summarize_verdicts(build_folds()))

    print_header("Method", "Excluded class unknown", "Worst case", "Known classes ok")
    for name in filter(scorers.__contains__, ("FaultClassifier", "SparseResidualClassifier")):
        print_row(
            name,
            *(
                100 * fraction
                for fraction in evaluate_excluded_classes(
                    JUDDER_METHODS[name], build_cwru_load_folds()
                )
            ),
        )


if __name__ == "__main__":
    main()
