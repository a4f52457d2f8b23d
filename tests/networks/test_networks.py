"""The networks, and every fast path against its plain formula."""

from unittest import mock

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from mean_teacher_tf import UserError
from mean_teacher_tf.networks import layers, residual, resnext, winograd
from mean_teacher_tf.networks.build import build_network, initialize, precision
from mean_teacher_tf.networks.spec import NetworkSpec
from mean_teacher_tf.recipes.registry import NETWORKS, NetworkEntry


def normal(*shape, seed=0):
    return tf.random.stateless_normal(shape, [seed, len(shape)])


def value_and_gradients(function, *inputs):
    with tf.GradientTape() as tape:
        tape.watch([each for each in inputs if tf.is_tensor(each)])
        y = tf.cast(function(*inputs), tf.float32)
    return [y, *tape.gradient(y, list(inputs), normal(*y.shape, seed=9))]


def assert_agree(fast, plain, *inputs, tolerance=1e-4):
    results = value_and_gradients(fast, *inputs), value_and_gradients(plain, *inputs)
    for got, expected in zip(*results, strict=True):
        assert np.linalg.norm(got - expected) <= tolerance * np.linalg.norm(expected)


def build(name, shape, width=8, **options):
    return build_network(name, NetworkSpec(shape, 10, 0.5, 0.9, width, **options))


@pytest.mark.parametrize(
    ("name", "width", "dual_head", "count"),
    [
        ("convnet13", 0, True, 3_123_112),
        ("shake_shake", 96, True, 26_197_316),
        ("wrn28", 32, False, 1_467_610),
    ],
)
def test_published_parameter_counts(name, width, dual_head, count):
    network = build(name, (32, 32, 3), width, dual_head=dual_head)
    assert sum(np.prod(w.shape) for w in network.trainable_weights) == count
    assert network.output_shape == (None, 10)
    assert name == "convnet13" or network.get_layer("blocks").output_shape[1:3] == (8, 8)


def test_resnext152_has_the_papers_size():
    network = build_network(
        "resnext152", NetworkSpec((224, 224, 3), 1000, width=128, dual_head=True)
    )
    assert sum(np.prod(w.shape) for w in network.trainable_weights) == 62_000_400
    assert network.get_layer("blocks").output_shape == (None, 7, 7, 2048)


@pytest.mark.parametrize(("stride", "channels"), [(1, 48), (2, 8)])
def test_a_grouped_convolution_is_one_for_each_group(stride, channels):
    x, layer = normal(2, 8, 8, channels), resnext.GroupedConv(4, stride)
    layer.build(x.shape)

    def plain(x, kernel):
        pairs = zip(tf.split(x, 4, 3), tf.split(kernel, 4, 3), strict=True)
        border = [[0, 0], [1, 1], [1, 1], [0, 0]]
        return tf.concat([tf.nn.conv2d(*pair, stride, border) for pair in pairs], 3)

    assert_agree(lambda x, _: layer(x, training=True), plain, x, layer.kernel.value)
    assert_allclose(layer(x), plain(x, layer.kernel), atol=1e-5)


def test_the_convolution_that_some_cpus_train_wrongly_is_refused(monkeypatch):
    inner = keras.Sequential([keras.layers.Conv2D(4, 1, 2), keras.layers.Flatten()])
    own = [inner, keras.layers.Dense(2, name="logits")]
    monkeypatch.setitem(NETWORKS, "own", mock.Mock(NetworkEntry, load=lambda: lambda _: own))
    with pytest.raises(UserError, match="strided 1x1"):
        build("own", (8, 8, 3))


def test_shake_draws_for_each_image_and_again_for_the_gradient():
    keras.utils.set_random_seed(0)
    shake, a, b = residual.Shake(), tf.ones((500, 2, 2, 1)), tf.zeros((500, 2, 2, 1))
    with tf.GradientTape() as tape:
        tape.watch([a, b])
        mixed = shake(a, b, training=True)
    to_a, to_b = tape.gradient(mixed, [a, b])
    assert_allclose(to_a + to_b, 1, 1e-6)
    shares = np.reshape([mixed, to_a], (2, 500, 4))
    assert np.ptp(shares, axis=2).max() == 0
    assert_allclose(np.cov(shares[..., 0]), np.eye(2) / 12, atol=0.01)  # independent and uniform
    assert_allclose(shake(a, b), 0.5)


def test_convnet13_has_the_papers_size():
    network = build("convnet13", (32, 32, 3))
    assert sum(np.prod(w.shape) for w in network.trainable_weights) == 3_121_812
    assert sum(np.prod(w.shape) for w in network.weights if w.name == "mean") == 2058
    assert network.get_layer("conv3a").output.shape == (None, 6, 6, 512)


@pytest.mark.parametrize("shape", [(32, 32, 3), (28, 28, 1)])
def test_initialisation_gives_logits_of_unit_variance(shape):
    network, batch = build("convnet13", shape), 5 * normal(8, *shape)
    for layer in network.layers:
        layer.rate = 0.0  # so that both passes see the same values
    initialize(network, batch)
    assert all(not w.numpy().any() for w in network.non_trainable_weights)
    assert_allclose(np.std(network(batch, training=True), axis=0), 1, atol=0.01)


@pytest.mark.parametrize(
    "name", ["convnet13", "compact", "speednet", "shake_shake", "wrn28", "resnext152"]
)
def test_bfloat16_keeps_weights_and_logits_in_float32(name, three_blocks):
    plain, batch = build(name, (12, 12, 3)), normal(8, 12, 12, 3)
    initialize(plain, batch)
    with precision("bfloat16"):
        mixed = build(name, (12, 12, 3))
    mixed.set_weights(plain.get_weights())
    assert mixed.layers[0].compute_dtype == "bfloat16"
    assert {weight.dtype for weight in mixed.weights} == {"float32"}
    assert mixed(batch).dtype == tf.float32
    assert np.linalg.norm(mixed(batch) - plain(batch)) < 0.05 * np.linalg.norm(plain(batch))


@given(
    st.integers(3, 17),
    st.tuples(st.integers(1, 5), st.integers(1, 5)),
    st.integers(1, 6),
    st.sampled_from(["SAME", "VALID"]),
)
def test_winograd_is_a_convolution(side, channels, rows, padding):
    x, kernel = normal(rows, side, side, channels[0]), normal(3, 3, *channels, seed=1)
    with mock.patch.object(winograd, "TILES_AT_A_TIME", 8):  # so that there are several groups
        assert_agree(
            lambda x, kernel: winograd.convolve(x, kernel, padding),
            lambda x, kernel: tf.nn.conv2d(x, kernel, 1, padding),
            x,
            kernel,
        )


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
def test_winograd_in_bfloat16_is_within_a_few_percent(padding):
    with mock.patch.object(winograd, "TILES_AT_A_TIME", 8):
        assert_agree(
            lambda x, kernel: winograd.convolve(tf.cast(x, tf.bfloat16), kernel, padding),
            lambda x, kernel: tf.nn.conv2d(x, kernel, 1, padding),
            normal(4, 10, 10, 16),
            normal(3, 3, 16, 16, seed=1),
            tolerance=0.025,
        )


@pytest.mark.parametrize(
    ("instructions", "channels", "chosen"),
    [
        ({"avx512_bf16"}, 96, True),
        ({"avx512_bf16"}, 64, False),
        ({"avx512_bf16", "amx_bf16"}, 96, False),
        (set(), 96, False),
    ],
)
def test_bfloat16_takes_winograd_only_where_it_saves_much(instructions, channels, chosen):
    x, kernel = tf.zeros([2, 8, 8, channels], tf.bfloat16), tf.zeros([3, 3, channels, channels])
    with mock.patch.object(winograd.cpu, "has", instructions.__contains__):
        assert winograd.is_faster(x, kernel) == chosen


@pytest.mark.parametrize(("dtype", "tolerance"), [(tf.float32, 1e-5), (tf.bfloat16, 0.06)])
def test_fused_mean_only_batch_norm(dtype, tolerance):
    assert_agree(
        lambda x, bias: layers.centre_and_activate(tf.cast(x, dtype), bias)[0],
        lambda x, bias: tf.nn.leaky_relu(x - tf.reduce_mean(x, [0, 1, 2]) + bias, 0.1),
        normal(6, 9, 9, 4) + 1,
        normal(4),
        tolerance=tolerance,
    )


def test_a_wide_layer_takes_both_fast_paths_and_is_still_the_papers_layer():
    x, layer = normal(2, 8, 8, 64), layers.WeightNormed(48, 0.9)
    layer.build(x.shape)
    layer.gain.assign(normal(48))
    assert winograd.is_faster(x, layer.kernel)

    def plain(x, v, g, b):
        a = tf.nn.conv2d(x, g * v / tf.sqrt(tf.reduce_sum(v * v, [0, 1, 2])), 1, "SAME")
        return tf.nn.leaky_relu(a - tf.reduce_mean(a, [0, 1, 2]) + b, 0.1)

    weights = [weight.value for weight in layer.trainable_weights]
    assert_agree(lambda x, *_: layer(x, training=True), plain, x, *weights)


def test_fused_batch_norm_is_keras_batch_norm():
    x, block = normal(64, 6, 6, 3) + 1, layers.ConvBlock(4, 0.0, pool=True)
    block.build(x.shape)
    norm = keras.layers.BatchNormalization(momentum=0.0, epsilon=1e-4)

    def plain(x, kernel, training=True):
        pooled = tf.nn.max_pool2d(tf.nn.conv2d(x, kernel, 1, "SAME"), 2, 2, "VALID")
        return tf.nn.leaky_relu(norm(pooled, training=training), 0.1)

    assert_agree(lambda x, _: block(x, training=True), plain, x, block.kernel.value)
    assert_allclose(block(x), plain(x, block.kernel, training=False), atol=5e-3)


def test_speednet_starts_with_white_patches_and_identity_kernels():
    batch = tf.nn.avg_pool2d(normal(200, 9, 9, 1), 2, 1, "VALID") * 4  # neighbours are correlated
    network = build("speednet", (8, 8, 1))
    initialize(network, batch)
    both_signs = np.reshape(network.layers[0](batch), (-1, 8))
    assert_allclose(np.cov((both_signs[:, :4] - both_signs[:, 4:]).T), np.eye(4), atol=0.02)
    x = normal(1, 4, 4, 16)
    assert_allclose(tf.nn.conv2d(x, network.get_layer("conv2b").kernel, 1, "SAME"), x)
