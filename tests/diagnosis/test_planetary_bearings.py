"""Bearing findings on a simulated planetary stage."""

from dataclasses import replace

import numpy as np
import pytest

import judder
from judder.datasets import SKF_6205
from judder.datasets.impacts import simulate_impact_response
from tests.diagnosis.test_drivetrain import (
    FS,
    SHAFT_HZ,
    STAGES,
    T,
    create_planetary,
    get_faults,
    simulate_planetary,
)


@pytest.mark.parametrize("member", [None, "sun", "planet", "ring"])
@pytest.mark.parametrize("has_outer_fault", [False, True])
def test_only_bearing_impacts_are_bearing_fault(rng, member, has_outer_fault):
    recording = simulate_planetary(STAGES[0], member)
    expected = [(f"carrier.{member}", "tooth")] if member else []
    if has_outer_fault:
        times = np.arange(0.01, T[-1], 1 / (3.5848 * SHAFT_HZ))
        times += np.cumsum(rng.normal(0, 5e-5, len(times)))
        amplitudes = np.full(len(times), 6.0)
        impacts = simulate_impact_response(times, amplitudes, [(4500, 0.05)], FS, len(T))
        recording = replace(recording, data=recording.data + impacts)
        expected.insert(0, ("input", "outer"))
    bearings = {"input": {"shaft": "motor", "bearing": SKF_6205}, "output": {"shaft": "carrier"}}
    actual = judder.assess(recording, create_planetary(STAGES[0], bearings=bearings))
    assert [fault[:2] for fault in get_faults(actual)] == expected
