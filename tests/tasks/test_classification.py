"""Figures from predictions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import binomtest
from sklearn import metrics

from mean_teacher_tf.evaluation.comparison import Comparison
from mean_teacher_tf.tasks.classification.metrics import ClassScores


def test_recall_confusion_and_confidence():
    scores = ClassScores(
        np.array([[0.96, 0.04, 0], [0.4, 0.6, 0], [0.2, 0.8, 0]]), np.array([0, 0, 1])
    )
    assert scores.confusion().tolist() == [[1, 1, 0], [0, 1, 0], [0, 0, 0]]
    assert_allclose(scores.recall(), [0.5, 1, np.nan])
    assert scores.by_confidence()[1:3] == [(0.5, 1, 1 / 3), (0.7, 2 / 3, 0)]
    assert_allclose(scores.by_confidence()[-1], (0.99, 0, np.nan))


def test_near_duplicates_count_once_and_intervals_are_wilsons():
    labels, predicted = np.array([0] * 30 + [0, 0, 1]), np.array([1] * 30 + [0, 0, 1])
    scores = ClassScores(np.eye(2)[predicted], labels, groups=np.array([7] * 30 + [1, 2, 3]))
    assert_allclose([scores.error, scores.balanced_error], [1 / 4, 1 / 6])
    assert_allclose(scores.error_interval, binomtest(1, 4).proportion_ci(method="wilson"), 1e-3)


def test_the_balanced_interval_holds_where_a_small_class_decides_the_figure():
    random, labels = np.random.default_rng(0), np.repeat([0, 1], [200, 8])
    held = []
    for _ in range(500):
        wrong = random.random(208) < np.array([0.05, 0.45])[labels]
        low, high = ClassScores(np.eye(2)[labels ^ wrong], labels).balanced_interval
        held.append(low <= 0.25 <= high)
    assert np.mean(held) > 0.92


def test_top5_error_is_scikit_learns_and_ties_do_not_flatter_it():
    random = np.random.default_rng(0)
    labels, probabilities = random.integers(0, 100, 500), random.random((500, 100))
    probabilities[np.arange(500), labels] += 0.5
    right = metrics.top_k_accuracy_score(labels, probabilities, k=5, labels=range(100))
    assert ClassScores(probabilities, labels).as_dict()["top5_error"] == pytest.approx(1 - right)
    assert ClassScores(np.ones((500, 100)), labels).top5_error == 1
    assert ClassScores(np.full((500, 100), np.nan), labels).top5_error == 1
    assert "top5_error" not in ClassScores(probabilities[:, :10], labels % 10).as_dict()


@pytest.mark.parametrize(
    ("difference", "higher_is_better", "words", "explains_shipping"),
    [
        (0.034, False, "3.4 points higher", True),
        (-0.034, False, "3.4 points lower", False),
        (-0.034, True, "3.4 points lower", True),
        (0.0, True, "the same", False),
    ],
)
def test_a_verdict_says_which_way_the_figure_moved(
    difference, higher_is_better, words, explains_shipping
):
    said = Comparison(difference, -0.1, 0.1, higher_is_better).describe("figure")
    assert f"with them, the figure is {words}" in said
    assert ("may be chance" in said) == explains_shipping
