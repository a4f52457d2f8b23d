"""Optimizers against hand-derived values."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from mean_teacher_tf.engine.optimizers import Muon, Nesterov, ScheduledAdam
from mean_teacher_tf.schedules import Rates


@pytest.mark.parametrize("decay_all", [False, True])
def test_sgd_puts_decay_inside_the_momentum_and_the_rate_outside(decay_all):
    kernel, bias = keras.Variable([[1.0]]), keras.Variable([1.0])
    optimizer = Nesterov(Rates(0.1, 4, lr_rampdown=4, shape="linear"), 0.5, decay_all)
    values, m = np.ones(2), 0.0
    for t, g in enumerate([1.0, -2.0, 0.5]):
        optimizer.apply([tf.constant([[g]]), tf.constant([g])], [kernel, bias])
        total = g + 0.5 * values * [1, decay_all]
        m = 0.9 * m + total
        values -= 0.1 * (1 - t / 4) * (total + 0.9 * m)
        assert_allclose([kernel.numpy().item(), bias.numpy().item()], values, 1e-5)


def test_adam_follows_its_beta_schedules_inside_a_graph():
    schedule = Rates(
        0.1, 4, lr_rampdown=4, shape="linear", beta1_end=0.5, beta2_rampup=0.9, rampup=2
    )
    variable, optimizer = keras.Variable([1.0]), ScheduledAdam(schedule)
    optimizer.build([variable])
    step = tf.function(lambda gradient: optimizer.apply([gradient], [variable]), autograph=False)
    value, m, v = 1.0, 0.0, 0.0
    for k, g in enumerate([1.0, -2.0, 0.5, 3.0], 1):
        step(tf.constant([g]))
        lr, b1, b2 = 0.1 * (5 - k) / 4, 1.0 - 0.1 * k, 0.9 if k <= 2 else 0.999
        m, v = b1 * m + (1 - b1) * g, b2 * v + (1 - b2) * g * g
        value -= lr * np.sqrt(1 - b2**k) / (1 - b1**k) * m / (np.sqrt(v) + 1e-8)
        assert_allclose(variable.numpy(), [value], 1e-5)


def test_muon_moves_a_kernel_along_the_polar_factor_of_its_gradient():
    gradient = np.random.default_rng(0).normal(size=(3, 3, 4, 6)).astype("f") * [1, 1, 1, 3, 5, 9]
    kernel, bias = keras.Variable(np.zeros((3, 3, 4, 6), "f")), keras.Variable(np.zeros(2, "f"))
    Muon(Rates(0.5, 10)).apply(
        [tf.constant(gradient, tf.float32), tf.constant([3.0, -9])], [kernel, bias]
    )
    u, _, v = np.linalg.svd(gradient.reshape(36, 6), full_matrices=False)
    along = u.T @ kernel.numpy().reshape(36, 6) @ v.T / (-0.5 * 0.2 * 6)
    assert_allclose(along, np.diag(np.diag(along)), atol=1e-3)
    assert_allclose(np.diag(along), 1, atol=0.33)
    assert_allclose(bias.numpy(), [-0.5, 0.5], 1e-4)
