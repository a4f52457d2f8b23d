"""Residual networks. Each has a 16-channel stem, then three stages of four blocks."""

from typing import Any

import keras
import tensorflow as tf
from keras import KerasTensor

from mean_teacher_tf.networks.layers import SLOPE, BatchNorm, pooled_head, register
from mean_teacher_tf.networks.spec import NetworkSpec

# Normal, with variance 2 / (kernel height x kernel width x output channels).
HE = {
    "class_name": "VarianceScaling",
    "config": {"scale": 2.0, "mode": "fan_out", "distribution": "untruncated_normal"},
}
# Uniform within 1 / sqrt(inputs) of 0, as PyTorch starts a dense layer.
UNIFORM = {"class_name": "VarianceScaling", "config": {"scale": 1 / 3, "distribution": "uniform"}}


def conv(x: KerasTensor, filters: int, size: int, stride: int = 1, **options: Any) -> KerasTensor:
    if size == 1 and stride > 1:  # see `build._refuse_unsafe_convolutions`
        x, stride = keras.layers.MaxPooling2D(1, stride)(x), 1
    options = {"padding": "same", "use_bias": False, "kernel_initializer": HE} | options
    return keras.layers.Conv2D(filters, size, stride, **options)(x)


def _blocks(width: int) -> list[tuple[int, int]]:
    """The channels and the stride of each block."""
    return [
        (width * 2**stage, 2 if stage > 0 and block == 0 else 1)
        for stage in range(3)
        for block in range(4)
    ]


@register
class Shake(keras.layers.Layer):
    """Shake-Shake (Gastaldi, 2017): mixes two branches at random, and afresh for the gradient."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.seeds = keras.random.SeedGenerator()

    def call(self, a: tf.Tensor, b: tf.Tensor, training: bool = False) -> tf.Tensor:
        if not training:
            return (a + b) / 2
        mixing = keras.random.uniform((2, tf.shape(a)[0], 1, 1, 1), seed=self.seeds)
        forward, backward = tf.unstack(tf.cast(mixing, a.dtype), 2)
        return b + backward * (a - b) + tf.stop_gradient((forward - backward) * (a - b))


def shake_shake(spec: NetworkSpec) -> list[keras.Layer]:
    """Shake-Shake ResNet-26: 2x96d at width 96, with 26,197,316 parameters for two heads."""

    def norm(x: KerasTensor) -> KerasTensor:
        return BatchNorm(x.shape[-1], spec.momentum, epsilon=1e-5)(x)

    def branch(x: KerasTensor, filters: int, stride: int) -> KerasTensor:
        x = keras.layers.ZeroPadding2D()(x)  # at stride 2, "same" would pad one side only
        x = norm(conv(x, filters, 3, stride, padding="valid"))
        return norm(conv(keras.layers.ReLU()(x), filters, 3))

    def halve(x: KerasTensor, filters: int) -> KerasTensor:
        """Half of the channels come from the even pixels, and half from the odd ones."""
        odd = keras.layers.ZeroPadding2D(((0, 1), (0, 1)))(x)
        odd = keras.layers.Cropping2D(((1, 0), (1, 0)))(odd)
        halves = [conv(pixels, filters // 2, 1, 2, use_bias=True) for pixels in (x, odd)]
        return norm(keras.layers.Concatenate()(halves))

    inputs = keras.Input(spec.input_shape)
    x = conv(inputs, 16, 3)
    for number, (filters, stride) in enumerate(_blocks(spec.width)):
        active = keras.layers.ReLU()(x)
        if number == 0:
            x = norm(conv(x, filters, 1))
        elif stride == 2:
            x = halve(active, filters)
        shaken = Shake()(branch(active, filters, stride), branch(active, filters, stride))
        x = keras.layers.Add()([x, shaken])
    blocks = keras.Model(inputs, x, name="blocks")
    return [blocks, *pooled_head(spec.outputs, spec.dropout, UNIFORM)]


def wrn28(spec: NetworkSpec) -> list[keras.Layer]:
    """Wide ResNet-28 (Zagoruyko and Komodakis, 2016): WRN-28-2 at width 32 (1.47M parameters)."""

    def activate(x: KerasTensor) -> KerasTensor:
        return keras.layers.LeakyReLU(SLOPE)(BatchNorm(x.shape[-1], spec.momentum, epsilon=1e-3)(x))

    inputs = keras.Input(spec.input_shape)
    x = conv(inputs, 16, 3)
    for number, (filters, stride) in enumerate(_blocks(spec.width)):
        active = activate(x)
        if x.shape[-1] != filters:
            x = conv(x if number else active, filters, 1, stride)
        change = conv(activate(conv(active, filters, 3, stride)), filters, 3)
        x = keras.layers.Add()([x, change])
    blocks = keras.Model(inputs, activate(x), name="blocks")
    return [blocks, *pooled_head(spec.outputs, spec.dropout, "glorot_normal")]
