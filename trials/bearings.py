"""Bearing diagnosis on real recordings."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import wavfile
from scipy.signal import resample_poly

import judder
from trials import recordings as data
from trials.protocols import HIT_CONDITIONS, HIT_SPEEDS

SKF_6205 = judder.Bearing(n_elements=9, element_diameter=0.3126, pitch_diameter=1.537)
ZA_2115 = judder.Bearing(
    n_elements=16, element_diameter=0.331, pitch_diameter=2.815, contact_angle=15.17
)


ROTOR_BEARING = judder.Bearing(n_elements=8, element_diameter=7.94, pitch_diameter=33.48)


def _diagnose_faults(
    x: np.ndarray, fs: float, rpm: Any, bearing: judder.Bearing = SKF_6205
) -> str | None:
    return "+".join(judder.diagnose_bearing(x, fs, rpm=rpm, bearing=bearing).faults) or None


def _classify_outcome(detected: str | None, expected: str | None) -> str:
    if detected == expected:
        return "correct"
    return "missed" if detected is None else "incorrect"


def diagnose_cwru_bearings(rpm_error: float = 0) -> Counter[str]:
    return Counter(
        _classify_outcome(
            _diagnose_faults(data.load_cwru(f.number), data.CWRU_FS, f.rpm * (1 + rpm_error)),
            f.fault,
        )
        for f in data.list_cwru_faults()
    )


def diagnose_hit_bearings() -> Counter[str]:
    true_faults = {"No": None, "IR": "inner", "OR": "outer"}
    return Counter(
        _classify_outcome(
            _diagnose_faults(data.load_hit(condition, rpm), data.HIT_FS, rpm),
            true_faults[condition[:2]],
        )
        for condition in HIT_CONDITIONS
        for rpm in HIT_SPEEDS
    )


def diagnose_ims_bearings(first: int, last: int) -> Counter[str | None]:
    return Counter(
        _diagnose_faults(x, data.IMS_FS, 2000, ZA_2115) for x in data.load_ims()[first : last + 1]
    )


def diagnose_warped_cwru(speed_variation: float = 0.12) -> tuple[int, int]:
    """Count the race faults detected at constant speed, and those still detected after warping.

    The signals are replayed at a sinusoidally varying speed, so their resonances shift too, unlike
    those of a real variable-speed run.
    """
    steady_count = warped_count = 0
    for file in (file for file in data.list_cwru_faults() if file.fault != "ball"):
        x = data.load_cwru(file.number)
        if _diagnose_faults(x, data.CWRU_FS, file.rpm) == file.fault:
            relative_speed = 1 + speed_variation * np.sin(
                2 * np.pi * np.arange(len(x) - 6000) / (3 * data.CWRU_FS)
            )
            upsampled = resample_poly(x, 8, 1)
            replayed = np.interp(
                8 * np.cumsum(relative_speed), np.arange(len(upsampled)), upsampled
            )
            steady_count += 1
            warped_count += (
                _diagnose_faults(replayed, data.CWRU_FS, file.rpm * relative_speed) == file.fault
            )
    return steady_count, warped_count


def assess_rotor_runs() -> Counter[str]:
    """Count the race faults and unbalance detected on three axes, and the false alarms."""
    outcomes: Counter[str] = Counter()
    healthy_bearing_conditions = [
        "healthy",
        "misaligned",
        "bent",
        *(f"unbalance{level}" for level in "1234"),
    ]
    for condition in [*healthy_bearing_conditions, "inner1", "inner2", "outer1", "outer2"]:
        for rpm in range(600, 3001, 600):
            rig = judder.Machine(
                name="rig", rpm=rpm, shafts={"rotor": {}}, bearings={"one": ROTOR_BEARING}
            )
            recording = judder.Recording(
                data.load_rotor(condition, rpm), data.ROTOR_FS, units=["g"] * 3
            )
            findings = judder.assess(recording, rig).findings
            bearing_faults = [finding.fault for finding in findings if finding.part == "one"]
            if condition in healthy_bearing_conditions:
                outcomes["bearing false alarm"] += bool(bearing_faults)
            else:
                outcomes[
                    f"race {_classify_outcome('+'.join(bearing_faults) or None, condition[:-1])}"
                ] += 1
            shaft_faults = [finding.fault for finding in findings if finding.part == "rotor"]
            if condition in healthy_bearing_conditions[-2:] and rpm >= 1200:
                outcomes["heavy unbalance detected"] += "unbalance" in shaft_faults
            elif not condition.startswith("unbalance"):
                outcomes["shaft false alarm"] += bool(shaft_faults)
    return outcomes


IMS_RIG = judder.Machine(
    name="IMS",
    rpm=2000,
    shafts={"shaft": {}},
    bearings={f"bearing{n + 1}": {"bearing": ZA_2115, "channels": n} for n in range(4)},
)


def write_ims_plant(plant_directory: Path) -> Iterator[int]:
    """Write the IMS rig as a one-machine plant. Each iteration adds a file and yields its index."""
    geometry = (
        "elements = 16, element_diameter = 0.331, pitch_diameter = 2.815, contact_angle = 15.17"
    )
    bearings = "".join(f"bearing{n + 1} = {{ {geometry}, channels = {n} }}\n" for n in range(4))
    (plant_directory / "rig").mkdir(parents=True)
    (plant_directory / "rig.toml").write_text(
        f'name = "IMS"\nrpm = 2000\n[shafts.shaft]\n[bearings]\n{bearings}'
        '[recordings]\nunit = "g"\nscale = 32.768\nfiles = "rig/*.wav"\n'
    )
    archive = data.load_archive("ims/test2_four_bearings")
    for index, name, x in zip(
        archive["index"], archive["snapshot"], archive["milli_g"], strict=True
    ):
        wavfile.write(plant_directory / f"rig/{name}.wav", data.IMS_FS, x.T)
        yield int(index)


def assess_ims_bearings() -> dict[int, list[judder.Finding]]:
    """Return the bearing findings by snapshot index."""
    archive = data.load_archive("ims/test2_four_bearings")
    recordings = (
        judder.Recording(x / 1000, data.IMS_FS, units=["g"] * 4) for x in archive["milli_g"]
    )
    return {
        int(index): [f for f in judder.assess(recording, IMS_RIG).findings if f.part != "shaft"]
        for index, recording in zip(archive["index"], recordings, strict=True)
    }
