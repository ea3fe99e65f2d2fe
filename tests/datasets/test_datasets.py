import numpy as np
import pytest

import judder
from judder import datasets


@pytest.mark.parametrize(
    "simulate",
    [
        datasets.tones_and_bursts,
        datasets.simulate_diesel,
        datasets.simulate_bearing,
        datasets.simulate_gear,
    ],
)
def test_simulators_are_deterministic_for_seed(simulate):
    np.testing.assert_array_equal(simulate(rng=3), simulate(rng=3))
    assert not np.array_equal(simulate(rng=3), simulate(rng=4))


def test_simulate_diesel_fires_three_times_per_revolution():
    spectrum = judder.envelope_spectrum(
        datasets.simulate_diesel(rpm=1600), datasets.DIESEL_FS, band=(1500, 6000)
    )
    assert spectrum.frequencies[spectrum.amplitudes.argmax()] == 80
    assert len(datasets.DIESEL_CONDITIONS) == 7


@pytest.mark.parametrize("condition", datasets.GEAR_CONDITIONS)
def test_simulate_gear_meshes_at_order_20(condition):
    peak = np.abs(np.fft.rfft(datasets.simulate_gear(condition))).argmax() / 6
    assert peak == pytest.approx(
        judder.gear_frequencies(rpm=1154, driver_teeth=20, driven_teeth=37).mesh, rel=0.01
    )
