"""The public recordings under JUDDER_DATA. docs/accuracy.md credits their publishers."""

import csv
import os
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.io import loadmat, wavfile

CWRU_FS = 12_000
GEARBOX_FS = 20_000
HIT_FS = 51_200
IMS_FS = 20_480
ROTOR_FS = 20_000


def get_data_directory() -> Path:
    if "JUDDER_DATA" not in os.environ:
        raise SystemExit("set JUDDER_DATA to the directory of recordings; see docs/accuracy.md")
    return Path(os.environ["JUDDER_DATA"])


class CwruFile(NamedTuple):
    number: int
    fault: str
    size: str
    load: int
    rpm: float

    @property
    def label(self) -> str:
        return f"{self.fault}_{self.size}"


def list_cwru_faults() -> list[CwruFile]:
    with (get_data_directory() / "cwru/labels.csv").open() as table:
        rows = [row for row in csv.DictReader(table) if row["fault"] != "normal"]
    return [
        CwruFile(
            number=int(row["file"].removesuffix(".mat")),
            fault=row["fault"],
            size=row["size_in"],
            load=int(row["load_hp"]),
            rpm=float(row["rpm"]),
        )
        for row in rows
    ]


@cache
def load_cwru(number: int) -> np.ndarray:
    """Return the drive-end channel."""
    variables = loadmat(get_data_directory() / f"cwru/{number}.mat")
    (name,) = (name for name in variables if name.endswith("_DE_time"))
    return variables[name].ravel()


@cache
def _load_npz(name: str) -> dict[str, np.ndarray]:
    with np.load(get_data_directory() / name) as archive:
        return {key: archive[key] for key in archive.files}


def load_gearbox(condition: str, load: int) -> np.ndarray:
    return _load_npz("gearbox/gearbox.npz")[f"{condition}_{load}"].astype(float)


def load_hit(condition: str, rpm: int) -> np.ndarray:
    return _load_npz("hit/mfs.npz")[f"{condition}_{rpm}"].astype(float)


def load_ims() -> np.ndarray:
    """Return bearing 1 of test 2, one snapshot per row, in g."""
    return _load_npz("ims/test2_bearing1.npz")["milli_g"] / 1000


def load_engine(condition: str, rpm: int) -> tuple[int, np.ndarray]:
    fs, samples = wavfile.read(get_data_directory() / f"engine/{condition}_{rpm}rpm.wav")
    return fs, samples.astype(float)


def load_rotor(condition: str, rpm: int) -> np.ndarray:
    """Return three axes, in g."""
    return _load_npz("rotor/unloaded.npz")[f"{condition}_{rpm}"] / 500


def load_archive(name: str) -> dict[str, np.ndarray]:
    """Return the arrays of a .npz archive, unscaled."""
    return _load_npz(f"{name}.npz")
