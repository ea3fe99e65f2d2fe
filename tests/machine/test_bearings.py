import dataclasses
import pickle

import numpy as np
import pytest

import judder
from trials.bearings import SKF_6205, ZA_2115


def test_bearing_geometry_matches_published_orders():
    for bearing, published in (
        (SKF_6205, [5.4152, 3.5848, 2.3567, 0.3983]),
        (ZA_2115, [8.908, 7.092, 4.197, 0.443]),
    ):
        np.testing.assert_allclose(
            [bearing.bpfi, bearing.bpfo, bearing.bsf, bearing.ftf], published, atol=1e-3
        )
    catalogue = judder.Bearing.from_orders(bpfi=5.4, bpfo=3.6, bsf=2.3, ftf=0.4)
    assert catalogue.fault_frequencies(60) == {"inner": 5.4, "outer": 3.6, "ball": 4.6, "cage": 0.4}
    with pytest.raises(ValueError, match="not Hz"):
        judder.Bearing.from_orders(bpfi=162, bpfo=107, bsf=70, ftf=12)


def test_bearing_rejects_inconsistent_orders():
    with pytest.raises(judder.InputError, match="halve it"):
        judder.Bearing.from_orders(bpfi=5.415, bpfo=3.585, bsf=4.713, ftf=0.398)
    with pytest.raises(judder.InputError, match="swapped"):
        judder.Bearing.from_orders(bpfi=3.585, bpfo=5.415, bsf=2.357, ftf=0.398)
    # The outer ring of a planet bearing rotates, so its FTF can exceed 0.5.
    assert judder.Bearing.from_orders(bpfi=5.415, bpfo=3.585, bsf=2.357, ftf=0.602).ftf == 0.602


def test_bearing_keeps_geometry_through_replace_and_repr():
    double_row = dataclasses.replace(pickle.loads(pickle.dumps(SKF_6205)), n_elements=18)
    assert (double_row.pitch_diameter, double_row.bpfo) == (1.537, pytest.approx(2 * SKF_6205.bpfo))
    measured = dataclasses.replace(SKF_6205, bpfo=3.6)
    assert (measured.bpfo, measured.bpfi, measured.n_elements) == (3.6, SKF_6205.bpfi, None)
    for bearing in SKF_6205, ZA_2115, double_row, measured:
        assert (
            eval(repr(bearing), {"Bearing": judder.Bearing})
            == bearing
            == dataclasses.replace(bearing)
        )
    with pytest.raises(TypeError, match="either by"):
        judder.Bearing(n_elements=9, bpfo=3.6)
