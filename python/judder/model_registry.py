"""The registry of model kinds. Classes are named, not imported, so listing them is fast."""

import pkgutil
from typing import Any, NamedTuple


class ModelKind(NamedTuple):
    """``estimator`` is a "module:class" path. ``methods`` are its names for training."""

    estimator: str
    methods: tuple[str, ...]

    @property
    def class_name(self) -> str:
        return self.estimator.partition(":")[2]

    def resolve(self) -> Any:
        return pkgutil.resolve_name(f"judder.{self.estimator}")


# Keyed by the `kind` that a model file stores.
MODEL_REGISTRY = {
    "fault": ModelKind("classification.fault_classifier:FaultClassifier", ("fault",)),
    "sparse": ModelKind(
        "classification.papers.sparse_classifier:SparseResidualClassifier", ("sparse",)
    ),
    "sparse-paper": ModelKind(
        "classification.papers.mode_classifier:ModeResidualClassifier", ("sparse-paper",)
    ),
    "dmd": ModelKind(
        "classification.papers.dmd_classifier:DMDEntropyClassifier", ("dmd", "dmd-paper")
    ),
    "monitor": ModelKind("monitoring.monitor:HealthMonitor", ()),
}
METHODS = {method: kind for kind in MODEL_REGISTRY.values() for method in kind.methods}


def create_classifier(method: str, fs: float) -> Any:
    estimator = METHODS[method].resolve()
    return estimator(fs) if method in MODEL_REGISTRY else estimator.paper(fs)
