"""Selection of the dictionary size and decimation on the validation set."""

from functools import partial
from typing import NamedTuple

import numpy as np

from judder.classification.calibration import compute_balanced_accuracy
from judder.classification.discriminant import ShrinkageLda
from judder.classification.validation_split import TrainingSet
from judder.features.dictionaries import Dictionaries, DictionaryConfig, Preprocessor
from judder.features.residuals import extract_residual_features
from judder.signal.windowing import map_batches
from judder.validation import BoolArray, FloatArray, IntArray

DECIMATIONS = (1, 4, 16)
# Small whitened dictionaries separate resonances. Large unwhitened ones fit the shapes of impacts.
CANDIDATE_CONFIGS = (
    DictionaryConfig(
        atom_length=64, n_atoms=128, n_nonzero=12, n_iter=5, n_vectors=4000, whitening=32
    ),
    DictionaryConfig(atom_length=128, n_atoms=400, n_nonzero=6, n_iter=5, n_vectors=12_000),
    DictionaryConfig(atom_length=200, n_atoms=900, n_nonzero=6, n_iter=4, n_vectors=40_000),
)
MIN_FRAMES_PER_WINDOW = 4
TARGET_ACCURACY = 0.97
# The fraction of validation errors that the second configuration must remove to replace the first.
MIN_ERROR_REDUCTION = 0.25


class Candidate(NamedTuple):
    """``scores`` and ``accuracy`` are on the validation set, for dictionaries fitted without it."""

    config: DictionaryConfig
    decimation: int
    scores: FloatArray
    accuracy: float


def fit_dictionaries(
    training: TrainingSet,
    mask: BoolArray,
    config: DictionaryConfig,
    *,
    decimation: int,
    shared: bool,
    rng: np.random.Generator,
) -> Dictionaries:
    """Fit one dictionary per class, or one ``shared`` dictionary, to the windows in ``mask``."""
    window_sets = [
        training.windows[mask & (training.class_indices == class_index)]
        for class_index in range(training.n_classes)
    ]
    # Balancing keeps a large class from dominating the whitening filter or the shared atoms.
    budget = 1 + 2_000_000 // (training.n_classes * training.window_length)
    class_size = min(max(map(len, window_sets)), budget)
    balanced = np.vstack(
        [windows[np.arange(class_size) * len(windows) // class_size] for windows in window_sets]
    )
    preprocessor = Preprocessor.fit(balanced, decimation, config.whitening)
    if shared:
        window_sets = [balanced]
        config = config._replace(n_vectors=config.n_vectors * training.n_classes)
    return Dictionaries.fit(preprocessor, window_sets, config, rng)


def search_dictionary_configs(
    training: TrainingSet,
    clusters: IntArray,
    configs: list[DictionaryConfig],
    *,
    decimation: int | None,
    shared: bool,
    rng: np.random.Generator,
) -> Candidate:
    """Increase the decimation, then the dictionary size, while validation accuracy improves.

    A ``decimation`` other than None is fixed.
    """
    validation = training.validation_mask
    class_indices = training.class_indices

    def evaluate_candidate(config: DictionaryConfig, factor: int) -> Candidate:
        dictionaries = fit_dictionaries(
            training, ~validation, config, decimation=factor, shared=shared, rng=rng
        )
        extract = partial(extract_residual_features, dictionaries, with_quantiles=True)
        features = map_batches(extract, training.windows)
        lda = ShrinkageLda.fit(
            features[~validation], class_indices[~validation], clusters[~validation]
        )
        scores = lda.compute_scores(features[validation])
        accuracy = compute_balanced_accuracy(scores, class_indices[validation])
        return Candidate(config, factor, scores, accuracy)

    def has_enough_frames(config: DictionaryConfig, factor: int) -> bool:
        return factor * config.atom_length * MIN_FRAMES_PER_WINDOW <= training.window_length

    initial_factor = decimation or DECIMATIONS[0]
    best = evaluate_candidate(configs[0], initial_factor)
    if decimation is None:
        for factor in DECIMATIONS[1:]:
            if best.accuracy >= TARGET_ACCURACY or not has_enough_frames(configs[0], factor):
                break
            candidate = evaluate_candidate(configs[0], factor)
            if candidate.accuracy <= best.accuracy:
                break
            best = candidate
    for index, config in enumerate(configs[1:], 1):
        training.report_progress(index / len(configs))
        # Only the first enlargement needs a clear gain. Later ones must merely be no worse.
        target_accuracy = TARGET_ACCURACY if index == 1 else 1
        min_error_reduction = MIN_ERROR_REDUCTION if index == 1 else 0
        if best.accuracy >= target_accuracy or not has_enough_frames(config, initial_factor):
            break
        candidate = evaluate_candidate(config, initial_factor)
        if 1 - candidate.accuracy > (1 - min_error_reduction) * (1 - best.accuracy):
            break
        best = candidate
    return best
