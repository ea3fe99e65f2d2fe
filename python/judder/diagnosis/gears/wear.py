"""The gear wear detector. Worn flanks distort each mesh cycle, which raises the GMF's harmonics.

Load raises the GMF too, and a remounted sensor the whole spectrum, so neither is wear.
"""

from typing import NamedTuple

import numpy as np

from judder.diagnosis.finding import Finding
from judder.diagnosis.findings import AssessmentContext, DetectorResult, get_check_outcome
from judder.diagnosis.gears.metrics import gear_metrics
from judder.diagnosis.severity import FindingSeverity
from judder.diagnosis.tones import get_amplitudes, is_harmonic
from judder.diagnostics import Diagnostic
from judder.machine.configuration import Rate
from judder.rotation.shaft import PASSBAND, Shaft
from judder.validation import FloatArray

HARMONIC_COUNT = 3
SIDEBAND_ORDERS = np.array([-3, -2, -1, 1, 2, 3])
MIN_REVOLUTIONS = 6
# Growth of the higher harmonics, and of the sidebands that support it.
WATCH_GROWTH = 1.6
ALERT_GROWTH = 2.0
SIDEBAND_GROWTH = 2.0
# Growth of the higher harmonics over that of the noise floor, and over that of the GMF.
# On a healthy gearbox, load changes the first by up to 1.35.
MIN_RELATIVE_GROWTH = 1.5
# NA4 is a fourth moment, so this is a residual twice as large.
NA4_GROWTH = 16.0
# The higher harmonics count from this fraction of the GMF's amplitude.
MIN_HARMONIC_FRACTION = 0.1


class _MeshLevels(NamedTuple):
    """Amplitudes by channel. They include the noise, so that no baseline level is near zero."""

    fundamental: FloatArray
    harmonics: FloatArray
    sidebands: FloatArray
    noise: FloatArray


def detect_gear_wear(context: AssessmentContext) -> DetectorResult:
    """Without a baseline the check does not apply, as healthy gears differ too much."""
    baseline = context.baseline
    if baseline is None or not (meshes := [r for r in context.rates if r.kind == "mesh"]):
        return DetectorResult()
    findings, diagnostics = [], []
    for mesh in meshes:
        prefix = f"the wear of the gears of {mesh.part} was not checked"
        if reason := _check_detectability(context, mesh.part):
            diagnostics.append(reason.with_prefix(prefix, part=mesh.part))
        elif reason := _check_detectability(baseline, mesh.part):
            diagnostics.append(reason.with_prefix(f"{prefix}: `baseline`", part=mesh.part))
        elif finding := _check_mesh(context, baseline, mesh):
            findings.append(finding)
    outcome = get_check_outcome(findings, is_complete=not diagnostics)
    return DetectorResult(findings=findings, diagnostics=diagnostics, checks={"gear_wear": outcome})


def _get_frequencies(context: AssessmentContext, part: str) -> tuple[float, list[float]]:
    """Return the GMF that drives ``part``, and the frequencies of its two shafts."""
    mesh = next(r.frequency for r in context.rates if (r.part, r.kind) == (part, "mesh"))
    driver = context.machine.shafts[part].driven_by
    assert driver is not None
    return mesh, [context.get_shaft_frequency(name) for name in (driver, part)]


def _check_detectability(context: AssessmentContext, part: str) -> Diagnostic | None:
    if not (context.speed.is_confirmed and context.speed.is_usable):
        return Diagnostic("gears_not_checked", "the speed is unconfirmed; use a tachometer")
    mesh, shafts = _get_frequencies(context, part)
    if context.recording.seconds < (min_seconds := MIN_REVOLUTIONS / min(shafts)):
        message = f"the recording is too short; record {1.05 * min_seconds:.3g} s or more"
        return Diagnostic("too_few_revolutions", message)
    if _count_harmonics(context, part) < 2:
        min_fs = (2 * mesh + 4 * max(shafts)) / PASSBAND
        message = f"the sample rate is too low for twice the GMF; sample at {min_fs:.0f} Hz or more"
        return Diagnostic("low_sample_rate", message)
    return None


def _count_harmonics(context: AssessmentContext, part: str) -> int:
    mesh, shafts = _get_frequencies(context, part)
    bandwidth = context.speed.spectra.shaft.max_order * context.speed.rpm / 60
    return min(HARMONIC_COUNT, int((bandwidth - 4 * max(shafts)) / mesh))


def _measure_levels(context: AssessmentContext, part: str, harmonic_count: int) -> _MeshLevels:
    mesh, shafts = _get_frequencies(context, part)
    meshes = [rate.frequency for rate in context.rates if rate.kind == "mesh"]
    spectrum = context.speed.spectra.compute_spectrum((HARMONIC_COUNT + 1) * max(meshes))
    half_width = max(2, int(0.3 * min(shafts) / spectrum.step))

    def measure(frequencies: FloatArray) -> FloatArray:
        bins = get_amplitudes(
            spectrum, frequencies[:, None], np.arange(-half_width, half_width + 1)
        )
        return np.asarray(np.linalg.norm(bins, axis=(1, 2)))

    centers = mesh * np.arange(1, harmonic_count + 1)
    sidebands = np.add.outer(centers, np.outer(shafts, SIDEBAND_ORDERS)).ravel()
    others = [frequency for frequency in meshes if abs(frequency / mesh - 1) > 1e-6]
    sidebands = sidebands[~is_harmonic(sidebands, others, half_width * spectrum.step)]
    noise_width = int(4 * max(shafts) / spectrum.step)
    nearby = get_amplitudes(spectrum, centers[1:, None], np.arange(-noise_width, noise_width + 1))
    if planetary := context.machine.shafts[part].planetary:
        # Planet phasing moves each harmonic to the nearest multiples of the planet pass frequency.
        carrier_orders = np.arange(-planetary.planets, planetary.planets + 1)
        groups = np.add.outer(centers, min(shafts) * carrier_orders)
        sidebands = sidebands[np.abs(sidebands[:, None] - groups.ravel()).min(axis=1) > 1e-6]
    else:
        groups = centers[:, None]
    return _MeshLevels(
        fundamental=measure(groups[0]),
        harmonics=measure(groups[1:].ravel()),
        sidebands=measure(sidebands),
        noise=np.linalg.norm(np.median(nearby, axis=2), axis=1) * np.sqrt(2 * half_width + 1),
    )


def _measure_na4(
    context: AssessmentContext, part: str, channel: int, past_variance: float | None = None
) -> tuple[float, float]:
    """Return NA4 and the residual's variance, from the synchronous average of the driven gear."""
    shaft = context.machine.shafts[part]
    assert shaft.teeth is not None
    signal = context.recording.data[channel]
    profile = context.speed.profile * context.speed_ratios[part]
    angle = Shaft(profile, context.recording.fs, len(signal))
    length = int((HARMONIC_COUNT + 1) * shaft.teeth[1] / PASSBAND)
    revolutions = angle.resample(signal, length, 0, int(angle.revolutions) * length)
    average = revolutions.reshape(-1, length).mean(axis=0)
    metrics = gear_metrics(average, teeth=shaft.teeth[1], past_variance=past_variance)
    return metrics.na4, metrics.residual_variance


def _check_mesh(
    context: AssessmentContext, baseline: AssessmentContext, mesh: Rate
) -> Finding | None:
    part = mesh.part
    harmonic_count = min(_count_harmonics(context, part), _count_harmonics(baseline, part))
    levels = _measure_levels(context, part, harmonic_count)
    growth = _MeshLevels._make(
        np.divide(levels, np.add(_measure_levels(baseline, part, harmonic_count), 1e-300))
    )
    is_candidate = (
        (growth.harmonics >= np.maximum(WATCH_GROWTH, MIN_RELATIVE_GROWTH * growth.noise))
        & (levels.harmonics >= MIN_HARMONIC_FRACTION * levels.fundamental)
        & (levels.harmonics >= 3 * levels.noise)
    )
    if not is_candidate.any():
        return None
    index = int((growth.harmonics * is_candidate).argmax())
    evidence = {f"{k}_growth": float(values[index]) for k, values in growth._asdict().items()}
    has_na4_grown = False
    if context.machine.shafts[part].teeth:
        baseline_na4, variance = _measure_na4(baseline, part, index)
        evidence["na4"] = _measure_na4(context, part, index, variance or None)[0]
        has_na4_grown = evidence["na4"] >= NA4_GROWTH * baseline_na4
    is_distorted = growth.harmonics[index] >= MIN_RELATIVE_GROWTH * growth.fundamental[index]
    is_modulated = growth.sidebands[index] >= SIDEBAND_GROWTH or has_na4_grown
    if not (is_distorted or is_modulated):
        return None
    is_alert = growth.harmonics[index] >= ALERT_GROWTH
    severity: FindingSeverity = "alert" if is_alert else "watch"
    channel = context.recording.channels[index]
    reason = (
        f"on channel {channel}, the higher harmonics of the GMF ({mesh.frequency:.1f} Hz) are "
        f"{growth.harmonics[index]:.1f} times the baseline's, the GMF "
        f"{growth.fundamental[index]:.1f} times, "
        f"and the sidebands {growth.sidebands[index]:.1f} times"
    )
    if "na4" in evidence:
        reason += f"; NA4 is {evidence['na4']:.3g}"
    return Finding(
        part=part,
        fault="gear_wear",
        # A Hann window spreads a tone's power over 1.5 bins.
        amplitude=float(levels.harmonics[index] / np.sqrt(1.5)),
        unit=context.recording.units[index],
        reason=reason,
        evidence=evidence,
        channel=channel,
        frequency=mesh.frequency,
        severity=severity,
    )
