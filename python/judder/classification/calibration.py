"""Temperature scaling of class scores on a validation set."""

import numpy as np

from judder.validation import FloatArray, IntArray


def log_softmax(scores: FloatArray) -> FloatArray:
    shifted = scores - scores.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def fit_inverse_temperature(scores: FloatArray, class_indices: IntArray) -> float:
    """Return the factor on ``scores`` that minimizes the log loss.

    The targets are smoothed as in Platt scaling, so n correctly classified windows yield a
    confidence near (n + 1) / (n + 2).
    """
    window_count, n_classes = scores.shape
    one_hot = np.eye(n_classes)
    # The smoothing mass goes to the runner-up, not to classes with far lower scores.
    runners_up = np.where(one_hot[class_indices] > 0, -np.inf, scores).argmax(axis=1)
    counts = (window_count + 1) * one_hot[class_indices] + one_hot[runners_up]
    targets = counts / (window_count + 2)
    score_range = max(float(np.ptp(scores, axis=1).mean()), 1e-9)
    factors = np.geomspace(0.03, 3000, 100) / score_range
    return float(max(factors, key=lambda factor: np.sum(targets * log_softmax(factor * scores))))


def compute_balanced_accuracy(scores: FloatArray, class_indices: IntArray) -> float:
    is_correct = scores.argmax(axis=1) == class_indices
    return float(np.mean(np.bincount(class_indices, is_correct) / np.bincount(class_indices)))
