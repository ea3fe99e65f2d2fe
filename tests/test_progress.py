import numpy as np
import pytest

import judder
from tests.helpers import CLASSIFIERS, simulate_windows

X = np.random.default_rng(0).normal(size=(6000, 64))
CALLS = {
    "ksvd": lambda callback: judder.ksvd(X, n_atoms=99, n_nonzero=4, n_iter=6, progress=callback),
    "adaptive_vmd": lambda callback: judder.adaptive_vmd(X[0], 1, progress=callback),
    "fault": lambda callback: CLASSIFIERS["fault"]().fit(
        *simulate_windows(6, 0), progress=callback
    ),
    "sparse": lambda callback: CLASSIFIERS["sparse"]().fit(
        *simulate_windows(6, 0), progress=callback
    ),
}


@pytest.mark.parametrize("name", CALLS)
def test_progress_increases_to_total_and_can_cancel(name):
    fractions = []
    CALLS[name](lambda done, total: fractions.append(done / total))
    assert len(fractions) > 5
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1
    with pytest.raises(ZeroDivisionError):
        CALLS[name](lambda *_: 1 / 0)
