"""A small U-Net (Ronneberger et al., 2015), which segments at half the image's side."""

import keras

from mean_teacher_tf.networks.layers import ConvBlock
from mean_teacher_tf.networks.spec import NetworkSpec

LEVELS = 4


def layers(spec: NetworkSpec) -> list[keras.Layer]:
    def conv(x: keras.KerasTensor, level: int, name: str, pool: bool = False) -> keras.KerasTensor:
        filters = spec.width * 2**level
        return ConvBlock(filters, spec.momentum, pool=pool, name=f"{name}{level + 1}")(x)

    x = inputs = keras.Input(spec.input_shape)
    on_the_way_down = []
    for level in range(LEVELS):
        x = conv(conv(x, level, "down", pool=True), level, "across")
        on_the_way_down.append(x)
    for level in reversed(range(LEVELS - 1)):
        skip = on_the_way_down[level]
        x = keras.layers.Resizing(*skip.shape[1:3])(x)
        x = conv(keras.layers.Concatenate()([x, skip]), level, "up")
    return [
        keras.Model(inputs, x, name="blocks"),
        keras.layers.SpatialDropout2D(spec.dropout),
        keras.layers.Conv2D(spec.outputs, 1, dtype="float32", name="logits"),
    ]
