"""The monitor's result for one window or recording."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from judder.diagnostics import Diagnostic, ResultWithRemarks, get_messages

type Status = Literal["ok", "alarm", "stopped", "bad_signal", "unknown_speed"]


@dataclass(frozen=True, eq=False)
class Health(ResultWithRemarks):
    """The result of comparing one window or recording with a healthy baseline.

    Results compare by value, and the NaN scores of two unscored results count as equal.

    Attributes
    ----------
    status : {"ok", "alarm", "stopped", "bad_signal", "unknown_speed"}
        The machine's state. Only "ok" and "alarm" results are scored.
    score : float
        Anomaly score: 1 at the threshold, and NaN if the result is not scored.
    reason : str
        Explanation of the status, followed by the messages of ``diagnostics``.
    indicator : str or None
        Name of the indicator that deviates furthest from the baseline.
    band : (low, high) or None
        Edges in Hz of the frequency band whose energy deviates furthest.
    indicators : dict
        Score of each indicator by name, on the same scale as ``score``.
    changed : bool
        Whether the only anomaly is a lower RMS than the baseline's, which is not a fault.
    extreme : bool
        Whether the deviation is large enough to raise an alarm without confirmation.
    diagnostics : tuple of Diagnostic
        Warnings about the input, such as mild clipping. ``remarks`` holds their messages.
    channel : str or None
        Name of the worst channel, which this result describes. None for a single channel.

    See Also
    --------
    HealthMonitor : Fits the baseline and returns these results.
    """

    status: Status
    score: float
    reason: str
    indicator: str | None = None
    band: tuple[float, float] | None = None
    indicators: dict[str, float] = field(default_factory=dict, repr=False)
    changed: bool = field(default=False, repr=False)
    extreme: bool = field(default=False, repr=False)
    diagnostics: tuple[Diagnostic, ...] = field(default=(), repr=False)
    channel: str | None = field(default=None, repr=False)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Health):
            return NotImplemented
        return self._get_key() == other._get_key() and self.indicators == other.indicators

    def __hash__(self) -> int:
        return hash(self._get_key())

    def _get_key(self) -> tuple[object, ...]:
        """Return the hashable fields, with None for a NaN score, since NaN != NaN."""
        return (
            self.status,
            None if math.isnan(self.score) else self.score,
            self.reason,
            self.indicator,
            self.band,
            self.changed,
            self.extreme,
            self.diagnostics,
            self.channel,
        )

    @classmethod
    def create_unscored(cls, status: Status, reason: str) -> Self:
        return cls(status, math.nan, reason)

    def with_diagnostics(self, *diagnostics: Diagnostic) -> Self:
        if not diagnostics:
            return self
        reason = "; ".join([self.reason, *get_messages(diagnostics)])
        return replace(self, reason=reason, diagnostics=(*self.diagnostics, *diagnostics))

    @property
    def alarm(self) -> bool:
        """Whether ``status`` is "alarm"."""
        return self.status == "alarm"

    @property
    def exceeded(self) -> bool:
        """Whether ``score`` is over the threshold, regardless of earlier windows."""
        return self.score > 1

    @property
    def scored(self) -> bool:
        """Whether ``status`` is "ok" or "alarm", so that ``score`` is a number."""
        return self.status in ("ok", "alarm")

    def as_dict(self) -> dict[str, Any]:
        return super().as_dict() | {"alarm": self.alarm, "exceeded": self.exceeded}


def get_severity_key(health: Health) -> tuple[bool, bool, bool, float]:
    """Return a sort key that is largest for the worst scored result."""
    return health.extreme, health.exceeded, health.changed, health.score
