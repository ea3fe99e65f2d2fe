"""Models that are given speeds and bearings, evaluated leave-one-group-out."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

import judder
from trials import machines
from trials.recordings import CWRU_FS, ROTOR_FS


class Protocol(NamedTuple):
    data: machines.MachineWindows
    fs: float
    uses_bearing: bool

    def get_fit_params(self, subset: machines.MachineWindows) -> dict[str, np.ndarray]:
        return {"rpm": subset.rpm} | ({"bearing": subset.bearings} if self.uses_bearing else {})

    def iter_test_masks(self) -> Iterator[np.ndarray]:
        return (self.data.machines == group for group in np.unique(self.data.machines))


PROTOCOLS = {
    "new-machine": lambda: Protocol(machines.load_four_machines(), machines.FS, True),
    "rotor-speed": lambda: Protocol(machines.load_rotor_runs(), ROTOR_FS, False),
    "cwru-new-bearing": lambda: Protocol(machines.load_cwru_by_fault_size(), CWRU_FS, True),
}


def compute_mean_recall(predicted: np.ndarray, expected: np.ndarray) -> float:
    return 100 * float(
        np.mean([np.mean(predicted[expected == t] == t) for t in np.unique(expected)])
    )


def evaluate_protocol(protocol: Protocol) -> tuple[list[float], list[float]]:
    """Return, in percent, each fold's mean recall, and a summary of the verdicts of `diagnose`.

    The summary is the fraction of windows with status ok, their accuracy and mean confidence.
    """
    recalls = []
    ok_verdicts = []
    for test_mask in protocol.iter_test_masks():
        train, test = protocol.data.select(~test_mask), protocol.data.select(test_mask)
        model = judder.FaultClassifier(protocol.fs).fit(
            *train[:3], **protocol.get_fit_params(train)
        )
        params = protocol.get_fit_params(test)
        recalls.append(compute_mean_recall(model.predict(test.windows, **params), test.labels))
        pairs = zip(model.diagnose(test.windows, **params), test.labels, strict=True)
        ok_verdicts += [
            (v.label == expected, v.confidence) for v, expected in pairs if v.status == "ok"
        ]
    ok_fraction = len(ok_verdicts) / len(protocol.data.labels)
    return recalls, [100 * ok_fraction, *(100 * np.mean(ok_verdicts, axis=0)).tolist()]
