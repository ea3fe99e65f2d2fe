import pickle
from dataclasses import fields, replace

import pytest

import judder

SCORED = judder.Health("ok", 0.5, "within the baseline", "level", (0.0, 375.0), {"level": 0.5})
OTHER_VALUES = {
    "status": "alarm",
    "score": float("nan"),
    "reason": "level rose",
    "indicator": "kurtosis",
    "band": (375.0, 750.0),
    "indicators": {"level": 0.25},
    "changed": True,
    "extreme": True,
    "diagnostics": (judder.Diagnostic("mild_clipping", "mild clipping"),),
    "channel": "pump",
}


def test_unscored_results_are_equal_and_hash_alike():
    first = judder.Health("stopped", float("nan"), "no signal")
    second = pickle.loads(pickle.dumps(first))
    assert first.score is not second.score
    assert first == second
    assert hash(first) == hash(second)
    assert len({judder.Snapshot("a.wav", first), judder.Snapshot("a.wav", second)}) == 1


@pytest.mark.parametrize("name", [field.name for field in fields(judder.Health)])
def test_equality_compares_every_field(name):
    assert replace(SCORED) == SCORED
    assert replace(SCORED, **{name: OTHER_VALUES[name]}) != SCORED
