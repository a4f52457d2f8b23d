"""Schedules against values worked out by hand from the papers."""

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from mean_teacher_tf import resolve, schedules
from mean_teacher_tf.schedules import Rates
from mean_teacher_tf.training.build import rates


def rates_of(config):
    return rates(config.optimization, config.algorithm.rampup)


@pytest.mark.parametrize(
    ("t", "lr", "beta1", "weight"),
    [
        (0, 2.0213841e-5, 0.9, 0),
        (10_000, 1.80164e-4, 0.9, 0.48043734),
        (20_000, 8.5951439e-4, 0.9, 2.2920384),
        (30_000, 2.1948469e-3, 0.9, 5.852925),
        (40_000, 0.003, 0.9, 8),
        (125_000, 0.003, 0.9, 8),
        (130_000, 1.819592e-3, 0.74261226, 8),
        (137_500, 1.318108e-4, 0.51757477, 8),
        (150_000, 1.117996e-8, 0.50000149, 8),
    ],
)
def test_cifar10_schedule(t, lr, beta1, weight):
    config, t = resolve(dataset="cifar10", labels=4000), tf.constant(t)
    adam = rates_of(config)
    ramp = schedules.ramp_up(
        config.algorithm.consistency_weight, config.optimization.steps_in(config.algorithm.rampup)
    )
    assert_allclose([adam(t), *adam.betas(t), ramp(t)], [lr, beta1, 0.999, weight], rtol=1e-5)


@pytest.mark.parametrize(("labels", "peak"), [(1000, 9.0e-5), (2000, 3.1e-4), (4000, 1.6e-3)])
def test_the_supervised_baseline_never_finishes_ramping_up(labels, peak):
    config = resolve(dataset="cifar10", labels=labels, method="supervised")
    assert np.max(rates_of(config)(tf.range(config.optimization.steps))) == pytest.approx(
        peak, rel=0.03
    )


def test_svhn_switches_beta2_and_the_ema_cap_at_step_40000():
    config = resolve(dataset="svhn", labels=500)
    t = tf.constant([39_999, 40_000])
    assert_allclose(rates_of(config).betas(t)[1], [0.99, 0.999])
    caps = (
        config.optimization.steps_in(config.algorithm.rampup),
        config.algorithm.ema_decay_rampup,
        config.algorithm.ema_decay,
    )
    assert_allclose(schedules.ema_decay(t + 1, *caps), [0.99, 0.999])


def weight_at(config, t):
    return schedules.ramp_up(
        config.algorithm.consistency_weight, config.optimization.steps_in(config.algorithm.rampup)
    )(t)


@pytest.mark.parametrize(
    ("flags", "epoch", "lr", "weight"),
    [
        ({"dataset": "cifar10", "labels": 4000, "method": "temporal_ensembling"}, 500, 0.003, 2.4),
        ({"dataset": "svhn", "labels": 500, "method": "temporal_ensembling"}, 732, 0.001, 0.205),
        ({"preset": "laine_aila", "method": "pi", "labels": 4000}, 500, 0.003, 8),
        (
            {"preset": "laine_aila", "method": "pi", "dataset": "svhn", "labels": 1000},
            732,
            0.003,
            1.365,
        ),
    ],
)
def test_the_schedules_of_laine_and_aila(flags, epoch, lr, weight):
    config = resolve(**flags)
    t = epoch * tf.constant([1, 40, 79, 275, 299])
    up = np.array([0.0076291316, 0.2865048, 0.99921906, 1, 1])
    down = np.array([1, 1, 1, 0.043936934, 6.113568e-6])
    assert_allclose(rates_of(config)(t), lr * up * down, 1e-5)
    assert_allclose(rates_of(config).betas(t)[0], 0.5 + 0.4 * down, 1e-5)
    assert_allclose(weight_at(config, t), weight * up, 2e-3)


def test_the_shake_shake_schedule():
    config = resolve(preset="shake_shake")
    lr = rates_of(config)(118 * tf.constant([0, 100, 175, 300]))
    assert_allclose(lr, [0.2, 0.16234898, 0.1, 0.00990311], 1e-5)
    weights = weight_at(config, 118 * tf.range(1, 6))
    assert_allclose(weights, [4.0762204, 16.529889, 44.932896, 81.873075, 100], 1e-5)
    shorter = resolve(preset="shake_shake", labels=1000)
    assert_allclose(rates_of(shorter)(tf.constant(126 * 105)), 0.1, 1e-5)


@pytest.mark.parametrize("method", ["pseudo_label", "supervised"])
def test_fixmatch_takes_the_published_steps_for_a_mean_over_labelled_rows(method):
    config = resolve(preset="fixmatch", method=method)
    share = config.optimization.labeled_per_batch / config.optimization.batch_size
    lr = share * rates_of(config)(tf.constant([0, 2**19, 2**20]))
    assert_allclose(lr, [0.03, 0.02319031, 0.00585271], 1e-5)
    assert config.optimization.weight_decay / share == pytest.approx(5e-4)


def test_linear_ramps_make_a_triangle_without_a_dead_step():
    assert_allclose(Rates(1.0, 6, 2, 4, "linear")(tf.range(6)), [0.5, 1, 1, 0.75, 0.5, 0.25])


def test_ema_decay_starts_at_zero():
    assert_allclose(
        schedules.ema_decay(tf.range(1, 6), 0, 0.1, 0.7), [0, 1 / 2, 2 / 3, 0.7, 0.7], 1e-6
    )
