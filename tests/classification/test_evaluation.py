import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier

import judder

NEAREST_NEIGHBOR = KNeighborsClassifier(1)


def simulate_recordings(rng, labels):
    """Return windows that identify their recording, but are independent of its label."""
    groups = np.repeat(np.arange(len(labels)), 10)
    return (
        rng.normal(size=(len(labels), 50))[groups] + rng.normal(0, 0.05, (len(groups), 50)),
        np.repeat(labels, 10),
        groups,
    )


def test_evaluate_keeps_each_group_in_one_fold(rng):
    X, y, groups = simulate_recordings(rng, ["a", "b", "c"] * 8)
    result = judder.evaluate(NEAREST_NEIGHBOR, X, y, groups)
    assert all(np.ptp(result.folds[groups == group]) == 0 for group in range(24))
    assert (result.split, result.caveat, len(result.fold_accuracies)) == ("group", None, 5)
    assert result.accuracy < 0.7
    assert result.confusion.sum(axis=1).tolist() == result.support.tolist() == [80] * 3
    np.testing.assert_allclose(result.recall, np.diag(result.confusion) / 80)


def test_evaluate_splits_single_groups_by_time_with_caveat(rng):
    X, y, groups = simulate_recordings(rng, ["a", "b"])
    for supplied_groups in groups, None:
        result = judder.evaluate(NEAREST_NEIGHBOR, X, y, supplied_groups)
        assert (result.split, result.accuracy) == ("time", 1)
        assert result.folds[:10].tolist() == [0, 0, 1, 1, 2, 2, 3, 3, 4, 4]
        assert "not that it generalizes" in result.caveat


def test_evaluate_splits_only_single_group_class_by_time(rng):
    X, y, groups = simulate_recordings(rng, ["a", "a", "b", "b", "single"])
    result = judder.evaluate(NEAREST_NEIGHBOR, X, y, groups)
    assert result.split == "mixed"
    assert result.caveat.startswith("single has one")
    assert [np.ptp(result.folds[groups == group]) for group in range(5)] == [0, 0, 0, 0, 1]


def test_evaluate_rejects_single_class(rng):
    with pytest.raises(judder.InputError, check=lambda error: error.code == "insufficient_data"):
        judder.evaluate(NEAREST_NEIGHBOR, *simulate_recordings(rng, ["a", "a"]))


def test_evaluate_keeps_duplicates_in_one_fold(rng):
    X, y, groups = simulate_recordings(rng, ["a", "b", "c"] * 8)
    baseline_accuracy = judder.evaluate(NEAREST_NEIGHBOR, X, y, groups).accuracy
    duplicated = np.vstack([X, 3 * X.round(4)]), np.tile(y, 2), np.append(groups, groups + 24)
    result = judder.evaluate(NEAREST_NEIGHBOR, *duplicated)
    np.testing.assert_array_equal(*np.split(result.folds, 2))
    assert result.accuracy < baseline_accuracy + 0.15
    with pytest.raises(judder.InputError, check=lambda error: error.code == "invalid_labels"):
        judder.evaluate(
            NEAREST_NEIGHBOR, duplicated[0], np.append(y, np.roll(y, 10)), duplicated[2]
        )
