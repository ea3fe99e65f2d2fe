"""A trained fault that has grown keeps its label."""

import io

import numpy as np
import pytest

import judder
from judder.datasets import simulate_bearing
from tests.helpers import FS
from trials.recordings import IMS_FS, load_ims

LENGTH = 4096


def simulate_machine(fault, severity, seed, count=12):
    """Return simulated windows of a machine with fixed tones, and the fault added to them."""
    rng = np.random.default_rng(seed)
    time = np.arange(count * LENGTH) / FS
    x = 0.1 * np.sin(2 * np.pi * np.outer(time, [410, 930, 1710, 2230, 4870])).sum(axis=1)
    unbalance = severity if fault == "unbalance" else 0.2
    x += 0.3 * unbalance * np.sin(2 * np.pi * 29.95 * time)
    if fault in ("inner", "outer"):
        x += simulate_bearing(fault, n_samples=len(x), severity=severity, rng=rng)
    else:
        x += simulate_bearing(n_samples=len(x), rng=rng)
    return x.reshape(count, LENGTH)


@pytest.fixture(scope="module", params=[None, 1797])
def model(request):
    labels = ["normal", "outer", "unbalance"]
    X = np.vstack([simulate_machine(label, 2, seed, 24) for seed, label in enumerate(labels)])
    fitted = judder.FaultClassifier(FS).fit(X, np.repeat(labels, 24), rpm=request.param)
    judder.save(fitted, file := io.BytesIO())
    return judder.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize("fault", ["outer", "unbalance"])
@pytest.mark.parametrize("severity", [4, 8, 15])
def test_grown_fault_keeps_label(model, fault, severity):
    X = simulate_machine(fault, severity, 9)
    verdicts = model.diagnose(X, 1797)
    assert {verdict.label for verdict in verdicts} == set(model.predict(X, 1797)) == {fault}
    assert verdicts == [model.diagnose(window[None], 1797)[0] for window in X]
    if severity == 15:
        assert [item.code for item in verdicts[0].diagnostics] == ["fault_grown"]


@pytest.mark.parametrize(
    ("fault", "severity", "gain"), [("inner", 10, 1), ("normal", 2, 9.81), ("outer", 2, 9.81)]
)
def test_untrained_fault_or_wrong_unit_is_not_growth(model, fault, severity, gain):
    verdicts = model.diagnose(gain * simulate_machine(fault, severity, 9), 1797)
    assert {verdict.status for verdict in verdicts} == {"unknown"}


@pytest.mark.parametrize(("length", "rpm"), [(2048, None), (4096, None), (8192, 2000)])
def test_grown_outer_race_fault_is_never_healthy_on_ims(data, length, rpm):
    snapshots = load_ims()
    indices = np.r_[0:200, 600:700]
    labels = np.where(indices < 200, "healthy", "outer")
    model = judder.FaultClassifier(IMS_FS).fit(snapshots[indices, :length], labels, rpm=rpm)
    grown = [verdict.label for verdict in model.diagnose(snapshots[700:982, :20480], rpm)]
    assert "healthy" not in grown
    assert grown.count("outer") >= 275
    healthy = [verdict.label for verdict in model.diagnose(snapshots[200:500, :length], rpm)]
    assert "outer" not in healthy
