"""Values worked out by hand, in float64, from the paper's definitions."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from mean_teacher_tf import losses, networks, recipes, schedules
from mean_teacher_tf.assembly import rates
from mean_teacher_tf.networks import standardize
from mean_teacher_tf.networks.layers import WeightNormed
from mean_teacher_tf.optimizer import Muon, Nesterov, Rates, ScheduledAdam

STUDENT = tf.constant([[2.0, 0, -1], [0.5, 0.5, 0]])
TEACHER = tf.constant([[1.0, 1, 0], [0, 2, -1]])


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
    config, t = recipes.resolve(dataset="cifar10", labels=4000), tf.constant(t)
    adam = rates(config)
    ramp = schedules.ramp_up(config.consistency_weight, config.steps_in(config.rampup))
    assert_allclose([adam(t), *adam.betas(t), ramp(t)], [lr, beta1, 0.999, weight], rtol=1e-5)


@pytest.mark.parametrize(("labels", "peak"), [(1000, 9.0e-5), (2000, 3.1e-4), (4000, 1.6e-3)])
def test_the_supervised_baseline_never_finishes_ramping_up(labels, peak):
    config = recipes.resolve(dataset="cifar10", labels=labels, method="supervised")
    assert np.max(rates(config)(tf.range(config.steps))) == pytest.approx(peak, rel=0.03)


def test_svhn_switches_beta2_and_the_ema_cap_at_step_40000():
    config = recipes.resolve(dataset="svhn", labels=500)
    t = tf.constant([39_999, 40_000])
    assert_allclose(rates(config).betas(t)[1], [0.99, 0.999])
    caps = config.steps_in(config.rampup), config.ema_decay_rampup, config.ema_decay
    assert_allclose(schedules.ema_decay(t + 1, *caps), [0.99, 0.999])


def weight_at(config, t):
    return schedules.ramp_up(config.consistency_weight, config.steps_in(config.rampup))(t)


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
    config = recipes.resolve(**flags)
    t = epoch * tf.constant([1, 40, 79, 275, 299])
    up = np.array([0.0076291316, 0.2865048, 0.99921906, 1, 1])
    down = np.array([1, 1, 1, 0.043936934, 6.113568e-6])
    assert_allclose(rates(config)(t), lr * up * down, 1e-5)
    assert_allclose(rates(config).betas(t)[0], 0.5 + 0.4 * down, 1e-5)
    assert_allclose(weight_at(config, t), weight * up, 2e-3)


def test_the_shake_shake_schedule():
    config = recipes.resolve(preset="shake_shake")
    lr = rates(config)(118 * tf.constant([0, 100, 175, 300]))
    assert_allclose(lr, [0.2, 0.16234898, 0.1, 0.00990311], 1e-5)
    weights = weight_at(config, 118 * tf.range(1, 6))
    assert_allclose(weights, [4.0762204, 16.529889, 44.932896, 81.873075, 100], 1e-5)
    shorter = recipes.resolve(preset="shake_shake", labels=1000)
    assert_allclose(rates(shorter)(tf.constant(126 * 105)), 0.1, 1e-5)


@pytest.mark.parametrize("method", ["pseudo_label", "supervised"])
def test_fixmatch_takes_the_published_steps_for_a_mean_over_labelled_rows(method):
    config = recipes.resolve(preset="fixmatch", method=method)
    share = config.labeled_per_batch / config.batch_size
    lr = share * rates(config)(tf.constant([0, 2**19, 2**20]))
    assert_allclose(lr, [0.03, 0.02319031, 0.00585271], 1e-5)
    assert config.weight_decay / share == pytest.approx(5e-4)


def test_linear_ramps_make_a_triangle_without_a_dead_step():
    assert_allclose(Rates(1.0, 6, 2, 4, "linear")(tf.range(6)), [0.5, 1, 1, 0.75, 0.5, 0.25])


def test_ema_decay_starts_at_zero():
    assert_allclose(
        schedules.ema_decay(tf.range(1, 6), 0, 0.1, 0.7), [0, 1 / 2, 2 / 3, 0.7, 0.7], 1e-6
    )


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


def test_data_dependent_initialisation_and_running_mean():
    x = tf.constant([[1.0, 2], [3, 6], [-1, 1]])
    layer = WeightNormed(1, momentum=0.6)
    network = keras.Sequential([keras.Input((2,)), layer])
    layer.kernel.assign([[3.0], [4.0]])
    networks.initialize(network, x)
    assert_allclose([layer.gain.numpy()[0], layer.mean.numpy()[0]], [0.374066, 0], 1e-5)
    assert_allclose(network(x, training=True)[:, 0], [-0.2992528, 1.3466376, -1.0473848], 1e-5)
    mean = 1.122198
    assert_allclose(layer.mean.numpy(), [mean], 1e-5)
    assert_allclose(network(x)[:, 0], [-0.2992528, 1.3466376, -1.0473848], 1e-5)
    network(3 * x, training=True)
    assert_allclose(layer.mean.numpy(), [2 * mean], 1e-5)  # still a true average
    network(7 * x, training=True)
    assert_allclose(layer.mean.numpy(), [(0.6 * 2 + 0.4 * 7) * mean], 1e-5)


def test_per_image_standardisation_and_contrast():
    pixels = tf.constant([[0.0, 50, 100, 250]])
    standardized = standardize.PerImage()(tf.reshape(pixels, (1, 1, 2, 2)))
    assert_allclose(np.ravel(standardized), [-1.06904497, -0.53452248, 0, 1.60356745], atol=1e-6)
    contrast = standardize.contrast_normalize(tf.concat([pixels, pixels * 0 + 7], 0))
    assert_allclose(contrast, [[-29.39873661, -14.69936831, 0, 44.09810492], [0] * 4], atol=1e-5)


def test_zca_against_numpy():
    images = np.random.default_rng(0).integers(0, 256, (200, 2, 2, 3), np.uint8)
    layer = standardize.ZCA()
    layer.build(images.shape)
    layer.adapt([images[:150], images[150:]])
    x = images.reshape(200, -1) - images.reshape(200, -1).mean(1, keepdims=True)
    x *= 55 / np.linalg.norm(x, axis=1, keepdims=True)
    d, e = np.linalg.eigh(np.cov(x.T) + 0.1 * np.eye(12))
    expected = (x - x.mean(0)) @ e @ np.diag(d**-0.5) @ e.T
    assert_allclose(np.reshape(layer(images), (200, -1)), expected, atol=1e-3)


def test_pixel_zca_whitens_even_faint_directions():
    random = np.random.default_rng(0)
    images = random.integers(0, 200, (300, 1, 1, 1)) + random.integers(0, 3, (300, 2, 2, 3))
    layer = standardize.PixelZCA()
    layer.build(images.shape)
    layer.adapt([images])
    x = images.reshape(300, -1) / 255
    d, e = np.linalg.eigh(np.cov(x.T) + 1e-5 * np.eye(12))
    expected = (x - x.mean(0)) @ e @ np.diag(d**-0.5) @ e.T
    assert_allclose(np.reshape(layer(images), (300, -1)), expected, atol=1e-3)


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
