"""The DMD paper's protocol: random splits of windows."""

from collections.abc import Callable
from typing import Any
from unittest import mock

import numpy as np
from scipy import signal
from sklearn.model_selection import StratifiedShuffleSplit

import judder
from judder.classification.papers.entropy_network import ModeFeatures
from trials import recordings as data

SPLIT_COUNT = 10
type Classes = dict[str, np.ndarray]


def measure_accuracies(
    classes: Classes,
    fs: float,
    train_size: float | int = 0.6,
    create_model: Callable[[float], Any] = judder.DMDEntropyClassifier.paper,
) -> np.ndarray:
    """Return each random split's accuracy in percent, by default with the paper's settings."""
    X = np.vstack(list(classes.values()))
    y = np.repeat(list(classes), list(map(len, classes.values())))
    splits = StratifiedShuffleSplit(SPLIT_COUNT, train_size=train_size, random_state=0).split(X, y)
    model = create_model(fs)
    compute = ModeFeatures.extract
    feature_cache = {}

    def extract_cached_features(features: ModeFeatures, windows: np.ndarray) -> np.ndarray:
        """Each window's features are computed once for all the splits."""
        keys = [hash(window.tobytes()) for window in windows]
        if missing_indices := [i for i, key in enumerate(keys) if key not in feature_cache]:
            feature_cache.update(
                zip(
                    (keys[i] for i in missing_indices),
                    compute(features, windows[missing_indices]),
                    strict=True,
                )
            )
        return np.array([feature_cache[key] for key in keys])

    with mock.patch.object(ModeFeatures, "extract", extract_cached_features):
        scores = [model.fit(X[train], y[train]).score(X[test], y[test]) for train, test in splits]
    return 100 * np.array(scores)


def load_cwru_classes() -> Classes:
    """File 97 replaces file 99. A common low-pass filter hides its higher sample rate."""
    signals = {
        "inner": data.load_cwru(211),
        "ball": data.load_cwru(224),
        "outer": data.load_cwru(236),
    }
    signals["normal"] = signal.resample_poly(data.load_cwru(97), 1, 4)
    low_pass = signal.firwin(255, 4800, fs=data.CWRU_FS, window=("kaiser", 12))
    filtered = {name: signal.convolve(x, low_pass, "same") for name, x in signals.items()}
    return {name: judder.windows(x, 6000, hop=2400)[:50] for name, x in filtered.items()}
