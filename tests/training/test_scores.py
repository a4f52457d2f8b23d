"""Figures from predictions."""

import numpy as np
from numpy.testing import assert_allclose

from mean_teacher_tf.training.scores import Scores


def test_recall_confusion_and_confidence():
    scores = Scores(np.array([[0.96, 0.04, 0], [0.4, 0.6, 0], [0.2, 0.8, 0]]), np.array([0, 0, 1]))
    assert scores.confusion().tolist() == [[1, 1, 0], [0, 1, 0], [0, 0, 0]]
    assert_allclose(scores.recall(), [0.5, 1, np.nan])
    assert scores.by_confidence()[1:3] == [(0.5, 1, 1 / 3), (0.7, 2 / 3, 0)]
    assert_allclose(scores.by_confidence()[-1], (0.99, 0, np.nan))
