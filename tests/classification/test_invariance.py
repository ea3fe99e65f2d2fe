"""Results that must not depend on label names, the batch, or a wrapping meta-estimator."""

import io

import numpy as np
import pytest
import sklearn
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import judder
from tests.classification.test_speed_and_channels import simulate_rig_windows
from tests.helpers import FS, simulate_windows


@pytest.mark.parametrize("is_normalized", [False, True])
def test_mode_classifier_ignores_label_names(is_normalized):
    X, y = simulate_windows(4, 0)
    if is_normalized:
        X = X / X.std(axis=1, keepdims=True)
    options = {"atom_length": 32, "n_atoms": 16, "n_iter": 2, "n_vectors": 100}
    original = judder.ModeResidualClassifier(FS, **options).fit(X, y)
    renamed = judder.ModeResidualClassifier(FS, **options).fit(X, np.where(y == "inner", "z", y))
    expected = np.roll(original.predict_proba(X), -1, axis=1)
    np.testing.assert_allclose(renamed.predict_proba(X), expected, atol=1e-9)


def test_verdict_does_not_depend_on_batch(fitted, training, rng):
    X = training[0][::4] * rng.choice([1e-3, 1, 1, 1e3], (len(training[0][::4]), 1))
    X[1] += rng.normal(0, X[1].std(), X.shape[1])
    X[2] = np.nan
    assert fitted.diagnose(X) == [fitted.diagnose(window[None])[0] for window in X]


def test_speed_aware_verdict_does_not_depend_on_batch():
    X, y, groups, metadata = simulate_rig_windows([0, 3])
    model = judder.FaultClassifier(FS).fit(X, y, groups, **metadata)
    cases = zip(X, *metadata.values(), strict=True)
    expected = [model.diagnose(window[None], rpm, bearing)[0] for window, rpm, bearing in cases]
    assert model.diagnose(X, **metadata) == expected


def test_cross_validation_routes_groups_by_default():
    X, y = simulate_windows(8, 0)
    params = {"groups": np.arange(len(y)) % 2}
    with sklearn.config_context(enable_metadata_routing=True):
        scores = cross_val_score(judder.FaultClassifier(FS), X, y, cv=GroupKFold(2), params=params)
    assert scores.min() > 0.8


def test_evaluate_routes_metadata_through_pipeline():
    received = []

    class RecordingClassifier(judder.FaultClassifier):
        def fit(self, X, y, groups=None, rpm=None, bearing=None):
            received.append([len(groups), len(rpm), len(bearing)])
            return super().fit(X, y, groups, rpm, bearing)

    X, y, groups, metadata = simulate_rig_windows([0, 1, 2])
    pipeline = make_pipeline(FunctionTransformer(np.negative), RecordingClassifier(FS))
    assert judder.evaluate(pipeline, X, y, groups, **metadata).accuracy == 1
    assert received == [[24, 24, 24]] * 3
    assert not sklearn.get_config()["enable_metadata_routing"]


def test_evaluate_rejects_rpm_that_no_step_uses():
    with pytest.raises(judder.InputError, match="`rpm`"):
        judder.evaluate(make_pipeline(KNeighborsClassifier()), *simulate_windows(8, 0), rpm=1797)


@pytest.mark.parametrize("length", [256, 300, 512, 1000])
@pytest.mark.parametrize("rpm", [None, 9000])
def test_fault_classifier_accepts_short_windows(length, rpm, rng):
    y = np.tile([0, 1], 40)
    tones = np.sin(np.c_[0.5 + y] * np.arange(length) + rng.uniform(0, 7, (80, 1)))
    X = tones + rng.normal(size=tones.shape)
    judder.save(judder.FaultClassifier(FS).fit(X[:60], y[:60], rpm=rpm), file := io.BytesIO())
    model = judder.load(io.BytesIO(file.getvalue()))
    assert model.score(X[60:], y[60:], rpm=rpm) == 1
    assert np.mean([verdict.status == "ok" for verdict in model.diagnose(X[60:], rpm)]) > 0.8
