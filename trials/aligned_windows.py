"""The VMD paper's seven conditions from windows at any crank angle, and from aligned ones."""

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import judder
from judder.datasets import DIESEL_CONDITIONS, DIESEL_FS, get_diesel_engine, simulate_diesel
from trials.vmd_paper import CYCLE_LENGTH, FRAME_LENGTH, LabeledWindows


def simulate_windows(count: int, length: int, seed: int, *, is_aligned: bool) -> LabeledWindows:
    rng = np.random.default_rng(seed)
    windows = []
    for condition in DIESEL_CONDITIONS:
        # A cycle is not a whole number of samples at this speed.
        x, pulses = simulate_diesel(
            condition, n_samples=(count + 3) * CYCLE_LENGTH, rpm=1997, cycle_reference=True, rng=rng
        )
        if is_aligned:
            rows = judder.cycle_windows(
                x, DIESEL_FS, engine=get_diesel_engine(), reference=pulses, length=length
            )
        else:
            starts = CYCLE_LENGTH * np.arange(count) + rng.integers(CYCLE_LENGTH, size=count)
            rows = x[starts[:, None] + np.arange(length)]
        windows.append(rows[:count])
    return np.vstack(windows), np.repeat(DIESEL_CONDITIONS, count)


def _compute_envelopes(windows: np.ndarray) -> np.ndarray:
    blocks = windows[:, : windows.shape[1] // 4 * 4].reshape(len(windows), -1, 4)
    return np.sqrt(np.mean(blocks**2, axis=2))


if __name__ == "__main__":
    print("| Classifier | Window | Any angle, % | Aligned, % |")
    linear = make_pipeline(
        FunctionTransformer(_compute_envelopes),
        LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto"),
    )
    for name, model, length in (
        ("Linear discriminant on the envelope", linear, FRAME_LENGTH),
        ("Linear discriminant on the envelope", linear, CYCLE_LENGTH),
        ("FaultClassifier", judder.FaultClassifier(DIESEL_FS), 256),
        ("FaultClassifier", judder.FaultClassifier(DIESEL_FS), CYCLE_LENGTH),
        ("SparseResidualClassifier", judder.SparseResidualClassifier(DIESEL_FS), FRAME_LENGTH),
    ):
        scores = [
            model.fit(*simulate_windows(300, length, 1, is_aligned=is_aligned)).score(
                *simulate_windows(100, length, 2, is_aligned=is_aligned)
            )
            for is_aligned in (False, True)
        ]
        print(f"| {name} | {length} | {100 * scores[0]:.1f} | {100 * scores[1]:.1f} |", flush=True)
