"""The VMD paper's protocol: seven conditions at one speed, scored on single frames."""

import numpy as np
from scipy.signal import resample_poly

import judder
from judder.datasets import DIESEL_CONDITIONS, simulate_diesel
from trials import recordings as data

CYCLE_LENGTH = 1538
FRAME_LENGTH = 200
type LabeledWindows = tuple[np.ndarray, np.ndarray]


def simulate_diesel_cycles(count: int, length: int, seed: int) -> LabeledWindows:
    rng = np.random.default_rng(seed)
    labels = np.repeat(DIESEL_CONDITIONS, count)
    windows = [simulate_diesel(str(label), n_samples=length, rng=rng) for label in labels]
    return np.array(windows), labels


def load_cwru_split() -> tuple[LabeledWindows, LabeledWindows]:
    """Return 3 s of training cycles and later test frames: no load, smallest and largest faults."""
    files = [file for file in data.list_cwru_faults() if file.load == 0 and file.size != "0.014"]
    signals = {file.label: data.load_cwru(file.number) for file in files}
    signals["normal"] = resample_poly(data.load_cwru(97), 1, 4)

    def select_windows(start: int, length: int, count: int) -> LabeledWindows:
        windows = [judder.windows(x[start:], length)[:count] for x in signals.values()]
        return np.vstack(windows), np.repeat(list(signals), count)

    return select_windows(0, CYCLE_LENGTH, 24), select_windows(24 * CYCLE_LENGTH, FRAME_LENGTH, 100)
