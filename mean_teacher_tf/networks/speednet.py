"""A network for accuracy per CPU minute: patch whitening, early pooling, identity start."""

from typing import Any

import keras
import tensorflow as tf

from mean_teacher_tf.networks.layers import ConvBlock, pooled_head, register
from mean_teacher_tf.networks.spec import NetworkSpec


@register
class PatchWhitening(keras.layers.Layer):
    """Halve the resolution, and decorrelate each 2x2 patch with a fixed matrix.

    Both signs of each component are kept, so the ReLU after them loses nothing.
    """

    def build(self, shape: tuple[int, ...]) -> None:
        self.kernel = self.add_weight(
            (2, 2, shape[-1], 8 * shape[-1]), "zeros", trainable=False, name="kernel"
        )

    def initialize(self, x: tf.Tensor) -> None:
        even = x[:, : x.shape[1] // 2 * 2, : x.shape[2] // 2 * 2]
        patches = tf.reshape(tf.nn.space_to_depth(even, 2), [-1, 4 * x.shape[-1]])
        covariance = tf.matmul(patches, patches, transpose_a=True) / len(patches)
        variances, directions = tf.linalg.eigh(covariance)
        whiten = directions * tf.math.rsqrt(variances + 5e-3)
        self.kernel.assign(tf.reshape(tf.concat([whiten, -whiten], 1), self.kernel.shape))

    def call(self, x: tf.Tensor) -> Any:
        return tf.nn.relu(tf.nn.conv2d(x, tf.cast(self.kernel, x.dtype), 2, "VALID"))


def layers(spec: NetworkSpec) -> list[keras.Layer]:
    width, momentum = spec.width, spec.momentum

    def block(name: str, filters: int, pool: bool = False) -> keras.Layer:
        return ConvBlock(filters, momentum, pool=pool, identity=True, name=name)

    return [
        PatchWhitening(name="whitening"),
        block("conv1a", width),
        block("conv2a", 2 * width, pool=True),
        block("conv2b", 2 * width),
        block("conv3a", 4 * width, pool=True),
        block("conv3b", 4 * width),
        *pooled_head(spec.outputs, spec.dropout),
    ]
