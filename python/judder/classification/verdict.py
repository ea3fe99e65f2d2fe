"""A classifier's result for one signal, aggregated from the predictions for its windows."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from judder.classification.prediction import (
    FEATURE_SET_DESCRIPTIONS,
    FEATURE_SET_NAMES,
    Prediction,
)
from judder.classification.rms_ranges import MAX_RMS_RATIO
from judder.diagnostics import Diagnostic, ResultWithRemarks, get_messages
from judder.signal.quality import Quality
from judder.validation import FloatArray

# The number of feature sets, and of other labels, that `Verdict.reason` lists.
MAX_LISTED_COUNT = 3
MIN_REPORTED_VOTE_FRACTION = 0.005


@dataclass(frozen=True)
class Verdict(ResultWithRemarks):
    """The classification of one window or recording.

    Attributes
    ----------
    status : {"ok", "unknown", "bad_signal"}
        "ok" means that the signal matches a trained class, which need not be a healthy one.
    label : object or None
        The matched class. None unless ``status`` is "ok".
    confidence : float
        Calibrated probability of ``label``. Zero unless ``status`` is "ok".
    reason : str
        Explanation of the status, followed by the messages of ``diagnostics``.
    probabilities : dict
        Probability of each trained class relative to the others, also for an unknown condition.
    novelty : float or None
        Distance from the nearest trained class, divided by the threshold. Above 1 is unknown.
    n_windows : int
        Number of windows in the signal, including invalid ones.
    others : dict
        Fraction of the valid windows that matched each other class.
    diagnostics : tuple of Diagnostic
        Warnings about the signal, such as clipping or resampling. ``remarks`` has their messages.
    views : dict
        Each feature set's fraction of the vote for the most probable class, in descending order.
    """

    status: Literal["ok", "unknown", "bad_signal"]
    label: Any
    confidence: float
    reason: str
    probabilities: dict[Any, float] = field(default_factory=dict, repr=False, hash=False)
    novelty: float | None = field(default=None, repr=False)
    n_windows: int = field(default=1, repr=False)
    others: dict[Any, float] = field(default_factory=dict, repr=False, hash=False)
    diagnostics: tuple[Diagnostic, ...] = field(default=(), repr=False)
    views: dict[str, float] = field(default_factory=dict, repr=False, hash=False)


def create_bad_signal_verdict(
    qualities: list[Quality], diagnostics: tuple[Diagnostic, ...]
) -> Verdict:
    faults = [quality.fault for quality in qualities if quality.fault]
    summary = faults[0]
    if len(qualities) > 1:
        summary += f", in {len(faults)} of {len(qualities)} windows"
    return Verdict(
        status="bad_signal",
        label=None,
        confidence=0.0,
        reason="; ".join([summary, *get_messages(diagnostics)]),
        n_windows=len(qualities),
        diagnostics=diagnostics,
    )


def aggregate_windows(
    prediction: Prediction,
    *,
    labels: list[Any],
    min_confidence: float,
    qualities: list[Quality],
    diagnostics: tuple[Diagnostic, ...],
) -> Verdict:
    """Combine the valid windows of one signal. A match requires that most are not novel.

    ``prediction`` covers the valid windows, and ``qualities`` all windows.
    """
    window_count = len(prediction.novelty)
    diagnostics += (*report_excluded_windows(qualities), *_report_clipping(qualities))
    probabilities = np.exp(prediction.log_probabilities).mean(axis=0)
    rms_novelty = np.abs(np.log(prediction.rms_ratios)) / np.log(MAX_RMS_RATIO)
    window_novelty = np.where(
        rms_novelty > 1, np.maximum(prediction.novelty, rms_novelty), prediction.novelty
    )
    novelty = _get_upper_median(window_novelty)
    accepted_counts = prediction.accepted.sum(axis=0)
    best_class = int(np.where(accepted_counts == accepted_counts.max(), probabilities, -1).argmax())
    votes = np.where(prediction.accepted, prediction.log_probabilities, -np.inf).argmax(axis=1)
    vote_counts = np.bincount(votes[window_novelty <= 1], minlength=len(labels)).tolist()
    feature_sets = _rank_feature_sets(prediction.vote_fractions)

    is_match = novelty <= 1 and probabilities[best_class] >= min_confidence
    if is_match:
        summary = _format_match(vote_counts, best_class, window_count, feature_sets)
        if 2 * prediction.is_grown[votes == best_class].sum() > vote_counts[best_class]:
            message = f"'{labels[best_class]}' has its trained frequency, but has grown or changed"
            diagnostics += (Diagnostic("fault_grown", message),)
    elif novelty <= 1:
        summary = _format_ambiguity(labels, probabilities)
    elif _get_upper_median(prediction.novelty) > 1:
        summary = f"unlike any trained condition ({novelty:.2f} times the novelty threshold)"
    else:
        ratio = prediction.rms_ratios[np.argsort(rms_novelty)[window_count // 2]]
        summary = f"resembles '{labels[best_class]}', but at {ratio:.2g} times its RMS level"
    other_classes = [
        index
        for index in sorted(range(len(labels)), key=lambda index: -vote_counts[index])
        if vote_counts[index] and not (is_match and index == best_class)
    ]
    other_matches = [
        f"{vote_counts[index]} of {window_count} windows match '{labels[index]}'"
        for index in other_classes[:MAX_LISTED_COUNT]
    ]
    return Verdict(
        status="ok" if is_match else "unknown",
        label=labels[best_class] if is_match else None,
        confidence=float(probabilities[best_class]) if is_match else 0.0,
        reason="; ".join([summary, *other_matches, *get_messages(diagnostics)]),
        probabilities=dict(zip(labels, probabilities.tolist(), strict=True)),
        novelty=novelty,
        n_windows=len(qualities),
        others={labels[index]: vote_counts[index] / window_count for index in other_classes},
        diagnostics=diagnostics,
        views=feature_sets,
    )


def report_excluded_windows(qualities: list[Quality]) -> tuple[Diagnostic, ...]:
    faults = [quality.fault for quality in qualities if quality.fault]
    if not faults:
        return ()
    message = f"{len(faults)} of {len(qualities)} windows excluded for {faults[0]}"
    return (Diagnostic("windows_excluded", message),)


def _report_clipping(qualities: list[Quality]) -> tuple[Diagnostic, ...]:
    fractions = [quality.clipped_fraction for quality in qualities if not quality.fault]
    diagnostic = Quality(clipped_fraction=sum(fractions) / len(fractions)).diagnostic
    return (diagnostic,) if diagnostic else ()


def _get_upper_median(values: FloatArray) -> float:
    return float(np.sort(values)[len(values) // 2])


def _rank_feature_sets(vote_fractions: FloatArray) -> dict[str, float]:
    means = zip(FEATURE_SET_NAMES, vote_fractions.mean(axis=0).tolist(), strict=True)
    ranked = sorted(means, key=lambda item: -item[1])
    return {name: fraction for name, fraction in ranked if fraction >= MIN_REPORTED_VOTE_FRACTION}


def _format_match(
    vote_counts: list[int], best_class: int, window_count: int, feature_sets: dict[str, float]
) -> str:
    if window_count == 1:
        text = "matches a trained condition"
    else:
        text = f"{vote_counts[best_class]} of {window_count} windows agree"
    min_fraction = max(feature_sets.values(), default=0) / 2
    dominant = [
        FEATURE_SET_DESCRIPTIONS[name]
        for name, fraction in feature_sets.items()
        if fraction >= min_fraction
    ]
    text += f" (by {', '.join(dominant[:MAX_LISTED_COUNT])})"
    if unknown_count := window_count - sum(vote_counts):
        text += f"; {unknown_count} unlike any trained condition"
    return text


def _format_ambiguity(labels: list[Any], probabilities: FloatArray) -> str:
    candidates = (
        f"'{labels[index]}' ({probabilities[index]:.0%})"
        for index in np.argsort(-probabilities)[:2]
    )
    return f"ambiguous between {' and '.join(candidates)}"
