"""ResNeXt-152 (Xie et al., 2017). At width 128 it is 32x4d: 62,000,400 parameters for two heads."""

import math
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import KerasTensor

from mean_teacher_tf.networks.layers import BatchNorm, pooled_head, register
from mean_teacher_tf.networks.residual import HE, UNIFORM, conv
from mean_teacher_tf.networks.spec import NetworkSpec

BLOCKS_PER_STAGE = (3, 8, 36, 3)
GROUPS = 32


@register
class GroupedConv(keras.layers.Layer):
    """A 3x3 convolution that keeps the number of channels, and mixes them only within groups.

    Keras's grouped Conv2D needs XLA on a CPU, which a server may lack.
    """

    def __init__(self, groups: int, stride: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.groups, self.stride = groups, stride

    def build(self, shape: tuple[int, ...]) -> None:
        channels = shape[-1]
        self.kernel = self.add_weight((3, 3, channels // self.groups, channels), HE, name="kernel")

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        kernel = tf.convert_to_tensor(self.kernel)
        if training and not tf.config.list_logical_devices("GPU"):
            # TensorFlow has no gradient for groups on a CPU, so the kernel is filled with zeros.
            group_of = np.arange(x.shape[-1]) // kernel.shape[2]
            same_group = tf.cast(group_of[:, None] == group_of, kernel.dtype)
            kernel = tf.tile(kernel, [1, 1, self.groups, 1]) * same_group
        padded = tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]])  # "SAME" may pad one side only
        return tf.nn.conv2d(padded, kernel, self.stride, "VALID")

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        rows, height, width, channels = shape
        return rows, math.ceil(height / self.stride), math.ceil(width / self.stride), channels

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"groups": self.groups, "stride": self.stride}


def layers(spec: NetworkSpec) -> list[keras.Layer]:
    groups = math.gcd(GROUPS, spec.width)

    def norm(x: KerasTensor) -> KerasTensor:
        return BatchNorm(x.shape[-1], spec.momentum, epsilon=1e-5)(x)

    def activate(x: KerasTensor) -> KerasTensor:
        return keras.layers.ReLU()(norm(x))

    def block(x: KerasTensor, inner: int, stride: int) -> KerasTensor:
        change = activate(conv(x, inner, 1))
        change = activate(GroupedConv(groups, stride)(change))
        change = norm(conv(change, 2 * inner, 1))
        if x.shape != change.shape:
            x = norm(conv(x, 2 * inner, 1, stride))
        return keras.layers.ReLU()(keras.layers.Add()([x, change]))

    inputs = keras.Input(spec.input_shape)
    x = keras.layers.ZeroPadding2D(3)(inputs)
    x = activate(conv(x, math.ceil(spec.width / 2), 7, 2, padding="valid"))
    x = keras.layers.MaxPooling2D(3, 2)(keras.layers.ZeroPadding2D()(x))  # no value is below 0
    for stage, count in enumerate(BLOCKS_PER_STAGE):
        for number in range(count):
            x = block(x, spec.width * 2**stage, 2 if stage > 0 and number == 0 else 1)
    head = pooled_head(spec.outputs, spec.dropout, UNIFORM)
    return [keras.Model(inputs, x, name="blocks"), *head]
