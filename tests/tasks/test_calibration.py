"""Confidence that means what it says."""

import numpy as np
import pytest

from mean_teacher_tf.tasks.classification import calibration
from mean_teacher_tf.tasks.classification.metrics import ClassScores
from tests.helpers import softmax


def test_the_temperature_undoes_overconfidence():
    random = np.random.default_rng(0)
    logits = random.normal(0, 1.5, (4000, 5))
    labels = (logits + random.gumbel(size=logits.shape)).argmax(1)
    boastful = ClassScores(softmax(3 * logits), labels)
    temperature = calibration.temperature([boastful])
    assert temperature == pytest.approx(3, rel=0.05)
    calibrated = ClassScores(calibration.applied(boastful.probabilities, temperature), labels)
    assert calibrated.probabilities.max(1).mean() == pytest.approx(1 - calibrated.error, abs=0.02)


def test_a_few_right_answers_do_not_bring_certainty():
    def all_right(count):
        return [ClassScores(np.tile([0.8, 0.2], (count, 1)), np.zeros(count, int))]

    assert calibration.temperature(all_right(3)) is None and calibration.temperature([]) is None
    assert 0.4 < calibration.temperature(all_right(10)) < 1
