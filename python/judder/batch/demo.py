"""The demo: assessment of a simulated pump, and classification of a simulated diesel's faults."""

from dataclasses import dataclass, field

import numpy as np

from judder.classification.fault_classifier import FaultClassifier
from judder.classification.verdict import Verdict
from judder.datasets import DIESEL_CONDITIONS, DIESEL_FS, PUMP, simulate_diesel, simulate_pump
from judder.diagnosis.assessment import Assessment, assess
from judder.progress import Progress, ignore_progress
from judder.recording import Recording
from judder.results import Result
from judder.signal.windowing import windows

# Samples in one working cycle of the simulated diesel at 2000 rpm.
CYCLE_LENGTH = 1536
# Cycles per condition, for training and for testing.
TRAINING_CYCLE_COUNT = 60
TEST_CYCLE_COUNT = 20


@dataclass(frozen=True, eq=False)
class Demo(Result):
    """The results of `demo`.

    Attributes
    ----------
    verdicts : dict
        The verdict on a test run of the diesel, by true condition.
    cycles_right : dict
        The fraction of that run's cycles that were classified correctly, by true condition.
    cycle : Recording
        One working cycle of the healthy diesel.
    pump : Assessment
        The assessment of the simulated pump.
    """

    verdicts: dict[str, Verdict]
    cycles_right: dict[str, float]
    cycle: Recording = field(repr=False)
    pump: Assessment


def demo(progress: Progress = ignore_progress) -> Demo:
    """Assess a faulty simulated pump; train on a simulated diesel, and classify test runs of it.

    Parameters
    ----------
    progress : callable, optional
        Called with the task's name, the completed step count and the total step count.

    Returns
    -------
    Demo
        The diesel's ``verdicts`` by true condition, and the assessment of the ``pump``.

    Examples
    --------
    >>> demo().pump.findings[0].fault
    'outer'
    """
    rng = np.random.default_rng(0)
    labels = np.repeat(DIESEL_CONDITIONS, TRAINING_CYCLE_COUNT)
    progress("Training on the simulated diesel", 0, 1)
    cycles = [simulate_diesel(str(label), n_samples=CYCLE_LENGTH, rng=rng) for label in labels]
    model = FaultClassifier(DIESEL_FS).fit(cycles, labels)
    progress("Training on the simulated diesel", 1, 1)
    # The test runs are 1.5 % faster than the training runs, as real runs would differ.
    runs = {
        condition: simulate_diesel(
            condition, n_samples=TEST_CYCLE_COUNT * CYCLE_LENGTH, rpm=2030, rng=rng
        )
        for condition in DIESEL_CONDITIONS
    }
    return Demo(
        verdicts={
            condition: model.diagnose_recording(run, DIESEL_FS) for condition, run in runs.items()
        },
        cycles_right={
            condition: float(np.mean(model.predict(windows(run, CYCLE_LENGTH)) == condition))
            for condition, run in runs.items()
        },
        cycle=Recording(runs[DIESEL_CONDITIONS[0]][:CYCLE_LENGTH], DIESEL_FS),
        pump=assess(simulate_pump(outer=0.4, unbalance=5.5), PUMP),
    )
