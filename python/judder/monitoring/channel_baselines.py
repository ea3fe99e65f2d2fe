"""One baseline per channel, and the combination of the channels' results."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from numpy.typing import ArrayLike

from judder.diagnostics import Diagnostic
from judder.errors import InputError
from judder.monitoring.baseline import MIN_WINDOW_LENGTH, Baseline
from judder.monitoring.health import Health, get_severity_key
from judder.monitoring.threshold import TAIL_QUANTILE
from judder.signal.windowing import MAX_WINDOW_LENGTH
from judder.validation import as_channel_names, as_channel_windows, validate_float


@dataclass(frozen=True, eq=False)
class ChannelBaselines:
    """A baseline for each of ``channels``. ``diagnostics`` reports the excluded training data."""

    baselines: list[Baseline]
    channels: tuple[str, ...]
    diagnostics: tuple[Diagnostic, ...]

    @classmethod
    def fit(
        cls,
        X: ArrayLike,
        fs: float,
        false_alarm_rate: float,
        rpm: Any = None,
        unit: str | None = None,
        channels: Sequence[str] | None = None,
        seed: int | None = 0,
    ) -> Self:
        channel_windows = as_channel_windows(X, MIN_WINDOW_LENGTH, MAX_WINDOW_LENGTH).swapaxes(0, 1)
        names = as_channel_names(channels, len(channel_windows))
        total_rate = validate_float(false_alarm_rate, "false_alarm_rate", 1e-9, 1 - TAIL_QUANTILE)
        # Bonferroni correction, since any channel can raise the alarm.
        channel_rate = total_rate / len(names)
        is_multichannel = len(names) > 1
        baselines = []
        diagnostics = []
        for name, windows in zip(names, channel_windows, strict=True):
            try:
                baseline, exclusions = Baseline.fit(
                    windows, fs, false_alarm_rate=channel_rate, rpm=rpm, unit=unit, seed=seed
                )
            except InputError as error:
                # Unlike `prefix_errors`, this keeps the error's subclass.
                if is_multichannel:
                    error.args = (f"channel {name}: {error}",)
                raise
            if is_multichannel:
                exclusions = [
                    exclusion.with_prefix(f"channel {name}", channel=name)
                    for exclusion in exclusions
                ]
            baselines.append(baseline)
            diagnostics += exclusions
        return cls(baselines, names, tuple(diagnostics))

    @property
    def fs(self) -> float:
        return self.baselines[0].fs

    @property
    def window_length(self) -> int:
        return self.baselines[0].window_length

    @property
    def unit(self) -> str | None:
        return self.baselines[0].unit

    def combine_results(self, results: Sequence[Health]) -> Health:
        """Return the worst of ``results``, which has one per channel.

        A channel over the threshold outranks an unscored channel, which outranks a healthy one.
        """
        if len(results) == 1:
            return results[0]
        if any(health.scored for health in results):
            # A scored channel shows that the machine is running, so "stopped" is a sensor fault.
            no_signal = Health.create_unscored("bad_signal", "almost no signal")
            results = [no_signal if health.status == "stopped" else health for health in results]
        labeled = [
            replace(health, channel=name, reason=f"channel {name}: {health.reason}")
            for name, health in zip(self.channels, results, strict=True)
        ]
        scored = [health for health in labeled if health.scored]
        unscored = [health for health in labeled if not health.scored]
        worst = max(scored, key=get_severity_key, default=None)
        if worst is None or (unscored and not worst.exceeded):
            return min(unscored, key=lambda health: health.status != "bad_signal")
        diagnostics = [
            Diagnostic("channel_not_scored", health.reason, channel=health.channel)
            for health in unscored
        ]
        return worst.with_diagnostics(*diagnostics)
