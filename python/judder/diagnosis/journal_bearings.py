"""The oil whirl detector. The oil film drives the journal at just under half of its speed."""

import numpy as np

from judder.diagnosis.baseline import describe_growth
from judder.diagnosis.finding import Finding
from judder.diagnosis.findings import AssessmentContext, get_check_outcome
from judder.diagnosis.spectra import Spectrum
from judder.diagnosis.tones import (
    MIN_PROMINENCE,
    MIN_SEPARATION_BINS,
    ShaftResult,
    get_unbalance_limit,
    grade_tone,
    is_harmonic,
    locate_peak,
    locate_shaft_frequency,
    measure_prominence,
)
from judder.diagnostics import Diagnostic
from judder.validation import FloatArray

# A rub or looseness is at exactly 0.5X.
MIN_ORDER = 0.38
MAX_ORDER = 0.492
MIN_REVOLUTIONS = 40
# Relative half-width of the peak, since the whirl frequency wanders.
PEAK_TOLERANCE = 0.02
# Relative tolerance of the frequencies that slip: a cage's and a belt's.
SLIP_TOLERANCE = 0.03
# The limit is this fraction of 1X, but within these fractions of the limit for 1X.
LIMIT_1X_FRACTION = 0.35
LIMIT_FRACTIONS = 0.1, 0.35
# Another bearing of the shaft is reported from this fraction of the highest velocity.
MIN_LOCAL_FRACTION = 0.8


def list_journal_bearings(context: AssessmentContext) -> list[str]:
    """An engine's firing loads its bearings, and causes half orders of its own."""
    machine = context.machine
    names = [name for name, mounted in machine.bearings.items() if mounted.type == "journal"]
    return [] if machine.engine else names


def detect_oil_whirl(context: AssessmentContext) -> ShaftResult:
    names = list_journal_bearings(context)
    faults, diagnostics, checked = [], [], []
    for name in names:
        frequency = context.get_shaft_frequency(context.machine.get_bearing_shaft(name))
        # The diagnostics of the channels say why none is valid or calibrated.
        if not set(context.bearing_channels[name]) & set(context.calibrated_channels):
            continue
        if frequency / context.velocity_spectrum.step < MIN_REVOLUTIONS:
            message = (
                f"oil whirl at {name} was not checked, as the recording spans fewer than "
                f"{MIN_REVOLUTIONS} revolutions; "
                f"record {1.15 * MIN_REVOLUTIONS / frequency:.2g} s or more"
            )
            diagnostics.append(Diagnostic("too_few_revolutions", message, part=name))
            continue
        checked.append(name)
        if fault := _check_bearing(context, name):
            faults.append(fault)
    candidates = [finding for finding, _ in faults]
    faults = [fault for fault in faults if not _is_transmitted(context, fault[0], candidates)]
    findings = [finding for finding, _ in faults]
    return ShaftResult(
        findings=findings,
        velocities=[velocities for _, velocities in faults],
        diagnostics=diagnostics,
        checks={
            f"{name}.oil_whirl": get_check_outcome(
                [finding for finding in findings if finding.part == name],
                is_complete=name in checked,
            )
            for name in names
        },
    )


def _is_transmitted(context: AssessmentContext, finding: Finding, others: list[Finding]) -> bool:
    get_shaft = context.machine.get_bearing_shaft
    return any(
        get_shaft(other.part) == get_shaft(finding.part)
        and finding.amplitude < MIN_LOCAL_FRACTION * other.amplitude
        for other in others
    )


def _has_other_source(context: AssessmentContext, frequency: float) -> bool:
    speed = context.speed
    resolution = MIN_SEPARATION_BINS * context.velocity_spectrum.step
    return any(
        is_harmonic(
            frequency,
            [rate.frequency],
            resolution + frequency * (speed.error + SLIP_TOLERANCE * (rate.kind != "shaft")),
        )
        for rate in context.rates
        # The harmonics of a much slower part are dense, and weak this far up.
        if rate.kind in ("shaft", "cage", "belt") and 4.5 * rate.frequency > frequency
    )


def _has_slower_family(spectrum: Spectrum, frequency: float) -> bool:
    """Whether a peak is harmonic 2 to 4 of a part that is not configured, such as a belt."""
    neighbors = frequency * (1 + np.outer([-1, 1], 1 / np.arange(2, 5)))
    return bool((measure_prominence(spectrum, neighbors).min(axis=1) >= MIN_PROMINENCE).any())


def _measure_order(context: AssessmentContext, shaft: str, order: float) -> FloatArray:
    def measure(snapshot: AssessmentContext) -> FloatArray:
        frequency = order * snapshot.get_shaft_frequency(shaft)
        return snapshot.velocity_spectrum.measure_peak(frequency, PEAK_TOLERANCE)

    return context.pool_rms(lambda item: measure(item if item.speed.is_usable else context))


def _check_bearing(context: AssessmentContext, name: str) -> tuple[Finding, FloatArray] | None:
    shaft = context.machine.get_bearing_shaft(name)
    nominal = context.get_shaft_frequency(shaft)
    spectrum = context.velocity_spectrum
    shaft_frequency = locate_shaft_frequency(context, spectrum, shaft) or nominal
    is_local = np.isin(context.calibrated_channels, context.bearing_channels[name])
    local = Spectrum(spectrum.amplitudes[is_local], spectrum.step)
    frequency = locate_peak(local, MIN_ORDER * shaft_frequency, MAX_ORDER * shaft_frequency)
    if not frequency or frequency > MAX_ORDER * shaft_frequency:
        return None
    if _has_other_source(context, frequency) or _has_slower_family(local, frequency):
        return None
    velocities = _measure_order(context, shaft, frequency / nominal)
    velocities_1x = _measure_order(context, shaft, shaft_frequency / nominal)
    baseline = None
    if context.baseline and context.baseline.speed.is_usable:
        baseline = _measure_order(context.baseline, shaft, frequency / nominal)
    bounds = np.multiply(LIMIT_FRACTIONS, get_unbalance_limit(context.machine))
    limits = np.clip(LIMIT_1X_FRACTION * velocities_1x, *bounds)
    if not (grade := grade_tone(context.machine, velocities * is_local, limits, baseline)):
        return None
    severity, index = grade
    velocity = float(velocities[index])
    order = frequency / shaft_frequency
    channel = context.recording.channels[context.calibrated_channels[index]]
    reason = (
        f"{velocity:.3g} mm/s on channel {channel} at {frequency:.1f} Hz, which is {order:.2f}X "
        f"of {shaft}; 1X is {velocities_1x[index]:.2g} mm/s"
    )
    if baseline is not None:
        reason += f"; {describe_growth(velocity, baseline[index])}"
    return Finding(
        part=name,
        fault="oil_whirl",
        amplitude=velocity,
        unit="mm/s",
        reason=reason,
        evidence={"order": order, "velocity_1x": float(velocities_1x[index])},
        channel=channel,
        frequency=frequency,
        severity=severity,
    ), velocities
