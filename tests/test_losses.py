"""Loss terms against golden values."""

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from mean_teacher_tf import losses

STUDENT = tf.constant([[2.0, 0, -1], [0.5, 0.5, 0]])
TEACHER = tf.constant([[1.0, 1, 0], [0, 2, -1]])


def test_mse_and_its_gradient():
    with tf.GradientTape() as tape:
        tape.watch(STUDENT)
        rows = losses.mse(STUDENT, TEACHER)
        mean = tf.reduce_mean(rows)
    assert_allclose(rows, [0.09514362, 0.10689991], 1e-5)
    expected = [[0.02975359, -0.02374554, -0.00600805], [0.03814031, -0.05516373, 0.01702343]]
    assert_allclose(tape.gradient(mean, STUDENT), expected, 1e-5)


def test_kl_has_the_teacher_first():
    assert_allclose(losses.kl(STUDENT, TEACHER), [0.46321362, 0.45475850], 1e-5)


@pytest.mark.parametrize(
    ("tau", "mean"),
    [
        (0, 0.10102177),
        (1e-7, 0.10102177),
        (0.0001, 0.10101748),
        (0.01, 0.10059941),
        (0.1, 0.09730440),
        (0.5, 0.09074170),
        (1, 0.10199690),
    ],
)
def test_the_tau_family(tau, mean):
    assert_allclose(np.mean(losses.blended_kl(tau)(STUDENT, TEACHER)), mean, 1e-5)
    assert np.isfinite(losses.blended_kl(tau)(1000 * STUDENT, -1000 * TEACHER)).all()


def test_classification_ignores_unlabelled_rows():
    assert_allclose(losses.classification(STUDENT, tf.constant([0, -1])), [0.16984602, 0], 1e-5)


def test_confident_consistency_keeps_only_sure_targets():
    target = tf.math.log([[0.97, 0.02, 0.01], [0.5, 0.3, 0.2]])
    assert_allclose(np.mean(losses.confident(0.95)(STUDENT, target)), 0.08492301, 1e-5)
