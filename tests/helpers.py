from pathlib import Path

import numpy as np
from scipy.io import wavfile

import judder
from judder.datasets import simulate_bearing

FS = 12_000
LABELS = ["inner", "normal", "outer"]
CLASSIFIERS = {
    "fault": lambda: judder.FaultClassifier(FS),
    "sparse": lambda: judder.SparseResidualClassifier(FS, n_vectors=1000),
    "shared": lambda: judder.SparseResidualClassifier(FS, n_vectors=500, shared_dictionary=True),
    "dmd": lambda: judder.DMDEntropyClassifier(FS, levels=3),
}


def simulate_signal(label, n_samples=6000, seed=99):
    """Simulate a bearing whose faults share a resonance, and differ in frequency and modulation.

    Inner race impacts are weaker, since they reach the sensor through the rolling elements.
    """
    severity = 1.5 if label == "inner" else 4
    return simulate_bearing(label, n_samples=n_samples, fs=FS, severity=severity, rng=seed)


def simulate_windows(count_per_label, first_seed):
    labels = np.repeat(LABELS, count_per_label)
    windows = [
        simulate_signal(str(label), 1024, seed) for seed, label in enumerate(labels, first_seed)
    ]
    return np.array(windows), labels


def make_tones(n, *frequencies):
    return sum(np.sin(2 * np.pi * f * np.arange(n) + k) for k, f in enumerate(frequencies))


def write_example_files(directory):
    """Write the simulated files that the README's examples and the doctests use."""
    training_labels = {"monday": "normal", "tuesday": "normal"}
    training_labels |= {"before-repair-1": "outer", "before-repair-2": "outer"}
    rows = "".join(f"{name}.wav,{label}\n" for name, label in training_labels.items())
    (directory / "manifest.csv").write_text(f"file,label\n{rows}")
    (directory / "snapshots").mkdir()
    other_labels = {"pump": "outer"} | {f"snapshots/{number}": "normal" for number in range(24)}
    for seed, (name, label) in enumerate((training_labels | other_labels).items()):
        samples = simulate_bearing(label, n_samples=24_000, rng=seed)
        wavfile.write(directory / f"{name}.wav", FS, samples.astype(np.float32))
    manual = (Path(__file__).parents[1] / "docs/machines.md").read_text("utf-8")
    configuration = manual.split("```toml\n")[1].split("```")[0]
    (directory / "pump.toml").write_text(configuration.replace('"DE"', "0").replace("1480", "1780"))
