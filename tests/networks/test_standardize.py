"""Standardising and initialising, against NumPy."""

import keras
import numpy as np
import tensorflow as tf
from numpy.testing import assert_allclose

from mean_teacher_tf.networks import standardize
from mean_teacher_tf.networks.build import initialize
from mean_teacher_tf.networks.layers import WeightNormed


def test_data_dependent_initialisation_and_running_mean():
    x = tf.constant([[1.0, 2], [3, 6], [-1, 1]])
    layer = WeightNormed(1, momentum=0.6)
    network = keras.Sequential([keras.Input((2,)), layer])
    layer.kernel.assign([[3.0], [4.0]])
    initialize(network, x)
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
