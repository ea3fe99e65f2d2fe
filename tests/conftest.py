import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

import judder
from tests.helpers import CLASSIFIERS, simulate_windows
from trials.recordings import load_cwru

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    if "JUDDER_DATA" not in os.environ:
        pytest.skip("JUDDER_DATA is not set")
    return Path(os.environ["JUDDER_DATA"]).resolve()


@pytest.fixture(params=["simulated", 211, 224])
def vibration(request):
    """A simulated engine, and two CWRU recordings if JUDDER_DATA is set."""
    if request.param == "simulated":
        return judder.datasets.simulate_diesel()
    request.getfixturevalue("data")
    return load_cwru(request.param)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def threads():
    """`set_num_threads`, with the original count restored after the test."""
    original_count = judder.get_num_threads()
    yield judder.set_num_threads
    judder.set_num_threads(original_count)


@pytest.fixture(scope="session")
def training():
    """Simulated bearings: 12 windows of 1024 samples for each of three labels."""
    return simulate_windows(12, first_seed=0)


@pytest.fixture(scope="session", params=CLASSIFIERS)
def fitted(request, training):
    return CLASSIFIERS[request.param]().fit(*training)
