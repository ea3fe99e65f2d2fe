import pickle

import numpy as np
import pytest
from scipy.signal import resample
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils import estimator_checks as checks

import judder
from judder.classification.calibration import fit_inverse_temperature, log_softmax
from judder.classification.validation_split import split_validation_set
from judder.datasets import DIESEL_CONDITIONS, DIESEL_FS, simulate_diesel
from tests.helpers import FS, LABELS, make_tones, simulate_signal, simulate_windows
from trials.dmd_paper import measure_accuracies
from trials.vmd_paper import CYCLE_LENGTH, simulate_diesel_cycles

X_TEST, Y_TEST = simulate_windows(8, first_seed=500)


def test_classifier_labels_new_windows(fitted):
    assert fitted.score(X_TEST, Y_TEST) >= 0.9
    np.testing.assert_allclose(fitted.predict_proba(X_TEST).sum(axis=1), 1)
    is_correct = [
        verdict.status == "ok" and verdict.label == label
        for verdict, label in zip(fitted.diagnose(X_TEST), Y_TEST, strict=True)
    ]
    assert np.mean(is_correct) >= 0.8


def test_prediction_is_independent_of_batch(fitted):
    batch_probabilities = fitted.predict_proba(X_TEST)
    for index in (0, 13, 23):
        np.testing.assert_array_equal(
            fitted.predict_proba(X_TEST[index : index + 1])[0], batch_probabilities[index]
        )
        assert fitted.diagnose(X_TEST[index : index + 1])[0] == fitted.diagnose(X_TEST)[index]


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_predict_proba_ignores_gain_and_offset(fitted, scale):
    np.testing.assert_allclose(
        fitted.predict_proba(scale * (X_TEST + 5)), fitted.predict_proba(X_TEST), atol=1e-4
    )


def test_pickle_and_refit_reproduce_model(fitted, training, threads):
    expected = fitted.predict_proba(X_TEST)
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(fitted)).predict_proba(X_TEST), expected
    )
    threads(1)
    np.testing.assert_array_equal(clone(fitted).fit(*training).predict_proba(X_TEST), expected)


def test_classifier_supports_grouped_grid_search(fitted, training):
    pipeline = make_pipeline(FunctionTransformer(), clone(fitted))
    grid = {f"{pipeline.steps[1][0]}__random_state": [1]}
    search = GridSearchCV(pipeline, grid, cv=GroupKFold(2), error_score="raise", refit=False)
    assert search.fit(*training, groups=np.arange(36) % 2).best_score_ > 0.8


@pytest.mark.parametrize(
    "estimator_class",
    [
        judder.FaultClassifier,
        judder.SparseResidualClassifier,
        judder.DMDEntropyClassifier,
        judder.HealthMonitor,
    ],
)
def test_estimator_passes_scikit_learn_checks(estimator_class):
    for check in (
        checks.check_estimator_cloneable,
        checks.check_estimator_repr,
        checks.check_no_attributes_set_in_init,
        checks.check_do_not_raise_errors_in_init_or_set_params,
        checks.check_get_params_invariance,
        checks.check_set_params,
        checks.check_estimators_unfitted,
        checks.check_mixin_order,
    ):
        check(estimator_class.__name__, estimator_class(FS))


def test_diagnose_marks_only_invalid_windows(fitted):
    batch = np.ma.array(np.tile(X_TEST[-1], (7, 1)))
    batch[0, 5] = np.nan
    batch[1] = 2.5
    batch[2, 300:400] = 0
    batch[4, 9] = np.ma.masked
    batch[3] = batch[3].clip(*np.quantile(X_TEST[-1], [0.1, 0.9]))
    batch[5] = batch[5].clip(*np.quantile(X_TEST[-1], [0.002, 0.998]))
    verdicts = fitted.diagnose(batch)
    assert [verdict.status for verdict in verdicts] == ["bad_signal"] * 5 + ["ok"] * 2
    for verdict, keyword in zip(
        verdicts, ["NaN", "flat", "dropout", "heavy clip", "NaN", "mild clip"], strict=False
    ):
        assert keyword in verdict.reason
    assert (verdicts[0].label, verdicts[0].confidence) == (None, 0)
    with pytest.raises(ValueError, match=r"index \(0, 5\)"):
        fitted.predict(batch.data)


def test_diagnose_reports_novel_signal_as_unknown(fitted, rng):
    novel_signals = [make_tones(1024, 0.07, 0.4123), np.cumsum(rng.normal(size=1024))]
    assert [(verdict.status, verdict.label) for verdict in fitted.diagnose(novel_signals)] == [
        ("unknown", None)
    ] * 2
    assert set(fitted.predict(novel_signals)) <= set(LABELS)


def test_diagnose_recording_accepts_any_length(fitted):
    x = simulate_signal("outer", 7001)
    assert fitted.diagnose_recording(x, FS).label == "outer"
    assert fitted.predict([x]).tolist() == ["outer"]
    x[-3] = np.nan
    verdict = fitted.diagnose_recording(x, FS)
    assert verdict.label == "outer"
    assert [diagnostic.code for diagnostic in verdict.diagnostics] == ["windows_excluded"]
    assert "1 of 7 windows" in verdict.reason
    x[:4000] = 0
    assert fitted.diagnose_recording(x, FS).status == "bad_signal"


def test_diagnose_recording_downsamples_and_rejects_lower_sample_rate(fitted):
    upsampled = resample(simulate_signal("outer"), 22_050)
    verdict = fitted.diagnose_recording(upsampled, 44_100)
    assert verdict.label == "outer"
    assert [diagnostic.code for diagnostic in verdict.diagnostics] == ["resampled"]
    assert "44100 Hz" in verdict.reason
    assert fitted.diagnose_recording(upsampled.clip(-0.3, 0.3), 44_100).status == "bad_signal"
    with pytest.raises(
        judder.InputError, match="12000 Hz", check=lambda error: error.code == "low_sample_rate"
    ):
        fitted.diagnose_recording(upsampled, 8000)


def test_only_sparse_classifier_accepts_shorter_windows(fitted):
    if isinstance(fitted, judder.SparseResidualClassifier):
        assert fitted.score(X_TEST[:, :400], Y_TEST) >= 0.8
        assert len(fitted.diagnose(X_TEST[:, : fitted.dictionaries_.min_length])) == len(X_TEST)
    length = 63 if isinstance(fitted, judder.SparseResidualClassifier) else 1023
    with pytest.raises(judder.InputError, check=lambda error: error.code == "too_short"):
        fitted.predict(X_TEST[:, :length])


@pytest.mark.parametrize(
    ("corrupt", "code", "expected_message"),
    [
        (lambda X, y: (X[0], y), "invalid_shape", "judder.windows"),
        (lambda X, y: (X, y[1:]), "invalid_shape", "35 entries for 36"),
        (lambda X, y: (X[:12], y[:12]), "insufficient_data", "HealthMonitor"),
        (lambda X, y: (X[:13], y[:13]), "insufficient_data", "'normal' has one window"),
        (lambda X, y: (X * (np.arange(36) != 4)[:, None], y), "bad_signal", "window 4 .* flat"),
    ],
)
def test_failed_fit_reports_cause_and_keeps_model(
    fitted, training, corrupt, code, expected_message
):
    with pytest.raises(
        judder.InputError, match=expected_message, check=lambda error: error.code == code
    ):
        fitted.fit(*corrupt(*training))
    assert fitted.classes_.tolist() == LABELS


def test_predict_requires_fit():
    with pytest.raises(NotFittedError):
        judder.FaultClassifier(FS).predict(X_TEST)


@pytest.mark.parametrize("length", [1024, 1531, 9000])
def test_fault_classifier_handles_small_imbalanced_classes(length):
    labels = ["normal"] * 60 + ["outer"] * 10 + ["inner"] * 10
    model = judder.FaultClassifier(FS).fit(
        [simulate_signal(label, length, i) for i, label in enumerate(labels)], labels
    )
    assert (
        model.predict([simulate_signal(label, length, 999) for label in LABELS]).tolist() == LABELS
    )


def test_fault_classifier_ignores_phase_of_whole_cycle_windows():
    def simulate_cycles(cycle_count, first_seed):
        runs = [
            simulate_diesel(condition, n_samples=cycle_count * 1536, rng=seed)
            for seed, condition in enumerate(DIESEL_CONDITIONS, first_seed)
        ]
        return np.reshape(runs, (-1, 1536)), np.repeat(DIESEL_CONDITIONS, cycle_count)

    assert (
        judder.FaultClassifier(DIESEL_FS)
        .fit(*simulate_cycles(60, 0))
        .score(*simulate_cycles(20, 100))
        > 0.95
    )


def test_mode_classifier_accepts_only_below_thresholds(training):
    model = (
        judder.SparseResidualClassifier.paper(FS).set_params(n_iter=3, n_atoms=100).fit(*training)
    )
    validation_mask = split_validation_set(np.unique(training[1], return_inverse=True)[1], None)
    is_other_class = training[1][validation_mask][:, None] != model.classes_
    min_residuals = np.where(
        is_other_class, model.residuals(training[0][validation_mask]).rms, np.inf
    ).min(axis=0)
    np.testing.assert_allclose(model.thresholds_, 0.95 * min_residuals)

    residuals = model.residuals(X_TEST).rms
    np.testing.assert_array_equal(model.predict(X_TEST), model.classes_[residuals.argmin(axis=1)])
    accepted = np.where(residuals < model.thresholds_, residuals, np.inf)
    expected = [LABELS[row.argmin()] if np.isfinite(row).any() else None for row in accepted]
    assert [verdict.label for verdict in model.diagnose(X_TEST)] == expected
    assert len(model.predict(X_TEST[:, :200])) == len(X_TEST)


def test_dmd_features_are_entropies_of_refitted_modes(training):
    settings = judder.DMDEntropyClassifier.paper(FS).get_params()
    transformer = judder.DMDEntropyFeatures(
        FS, refit=settings["refit"], entropy_only=settings["entropy_only"]
    )
    modes = judder.mrdmd(X_TEST[:2], FS, solver="banded", refit=True).modes
    np.testing.assert_allclose(
        transformer.fit_transform(X_TEST[:2]), judder.approximate_entropy(modes), atol=1e-3
    )
    pandas_transformer = judder.DMDEntropyFeatures(FS, levels=2).set_output(transform="pandas")
    assert list(pandas_transformer.fit_transform(X_TEST[:2]))[1:3] == ["apen_1", "frequency_0"]
    assert (
        make_pipeline(pandas_transformer, StandardScaler(), LogisticRegression())
        .fit(*training)
        .score(X_TEST, Y_TEST)
        > 0.9
    )


def test_validation_split_prefers_whole_groups():
    class_indices = np.repeat([0, 0, 0, 1], 20)
    groups = np.repeat([0, 1, 2, 3], 20)
    validation_mask = split_validation_set(class_indices, groups).reshape(4, 20)
    assert sorted(validation_mask[:3].sum(axis=1)) == [0, 0, 20]
    assert validation_mask[3].tolist() == [False] * 15 + [True] * 5


def test_calibration_recovers_inverse_temperature(rng):
    scores = rng.normal(size=(4000, 3))
    class_indices = (rng.random((4000, 1)) > np.exp(log_softmax(2.5 * scores)).cumsum(axis=1)).sum(
        axis=1
    )
    assert fit_inverse_temperature(scores, class_indices) == pytest.approx(2.5, rel=0.15)


@pytest.mark.parametrize("gain", [0.05, 10, 30])
def test_diagnose_recording_rejects_rms_outside_training_range(fitted, gain):
    verdict = fitted.diagnose_recording(gain * simulate_signal("normal"), FS)
    assert (verdict.status, verdict.label) == ("unknown", None)
    assert "resembles 'normal', but at" in verdict.reason
    assert fitted.diagnose_recording(2 * simulate_signal("normal"), FS).label == "normal"


def test_rms_check_uses_training_unit_and_skips_normalized_data(training):
    X, y = training
    model = judder.FaultClassifier(FS).fit(X, y, unit="g")
    verdict = model.diagnose_recording(
        judder.Recording(9.81 * simulate_signal("outer"), FS, units=["m/s2"])
    )
    assert verdict.label == "outer"
    assert [diagnostic.code for diagnostic in verdict.diagnostics] == ["unit_converted"]
    model.fit(X / X.std(axis=1, keepdims=True), y)
    assert model.diagnose_recording(100 * simulate_signal("outer"), FS).label == "outer"


def test_diagnose_recording_reports_second_condition(fitted):
    mixed = np.append(simulate_signal("normal", 6 * 1024), simulate_signal("outer", 4 * 1024))
    verdict = fitted.diagnose_recording(mixed, FS)
    assert (verdict.label, verdict.others) == ("normal", {"outer": 0.4})
    assert "4 of 10 windows match 'outer'" in verdict.reason


@pytest.mark.slow
def test_sparse_classifier_search_separates_diesel_conditions():
    model = judder.SparseResidualClassifier(DIESEL_FS).fit(
        *simulate_diesel_cycles(300, CYCLE_LENGTH, 0)
    )
    assert model.score(*simulate_diesel_cycles(100, CYCLE_LENGTH, 2)) >= 0.989


@pytest.mark.slow
def test_dmd_classifier_separates_simulated_gears(rng):
    gears = {
        condition: np.array([judder.datasets.simulate_gear(condition, rng=rng) for _ in range(19)])
        for condition in judder.datasets.GEAR_CONDITIONS
    }
    assert measure_accuracies(gears, 2000, 4 * 9, judder.DMDEntropyClassifier).mean() >= 97.5


def test_mode_classifier_residuals_are_in_sensor_unit(training):
    model = judder.SparseResidualClassifier.paper(FS).set_params(n_atoms=40, n_iter=2)
    X, y = training
    original = clone(model).fit(X, y)
    scaled = clone(model).fit(1024 * X, y)
    np.testing.assert_allclose(scaled.thresholds_, 1024 * original.thresholds_, rtol=1e-3)
    np.testing.assert_allclose(
        original.residuals(8 * X_TEST).rms, 8 * original.residuals(X_TEST).rms
    )
