"""Six convolutions in three stages: small enough to train on a CPU in a minute or two."""

import keras

from mean_teacher_tf.networks.layers import ConvBlock, pooled_head
from mean_teacher_tf.networks.spec import NetworkSpec


def layers(spec: NetworkSpec) -> list[keras.Layer]:
    width, momentum = spec.width, spec.momentum
    return [
        ConvBlock(width, momentum, name="conv1a"),
        ConvBlock(width, momentum, pool=True, name="conv1b"),
        ConvBlock(2 * width, momentum, name="conv2a"),
        ConvBlock(2 * width, momentum, pool=True, name="conv2b"),
        ConvBlock(4 * width, momentum, name="conv3a"),
        ConvBlock(4 * width, momentum, name="conv3b"),
        *pooled_head(spec.outputs, spec.dropout),
    ]
