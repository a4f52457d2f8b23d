"""A linear head on a backbone's embedding."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from mean_teacher_tf.networks.layers import register
from mean_teacher_tf.networks.spec import NetworkSpec
from mean_teacher_tf.networks.standardize import FixedLayer


def layers(spec: NetworkSpec) -> list[keras.Layer]:
    options = {"kernel_initializer": "zeros", "dtype": "float32", "name": "logits"}
    dense = keras.layers.Dense(spec.outputs, **options)
    return [keras.layers.Dropout(spec.dropout, dtype="float32"), dense]


@register
class NormalizeParts(FixedLayer):
    """Centre a feature vector, and scale each of its parts to a length of its own."""

    def __init__(self, sizes: Sequence[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.sizes = tuple(sizes)

    def build(self, shape: tuple[int, ...]) -> None:
        self.centre = self.add_weight(shape[-1:], "zeros", trainable=False, name="centre")
        self.lengths = self.add_weight((len(self.sizes),), "ones", trainable=False, name="lengths")

    def call(self, x: tf.Tensor) -> tf.Tensor:
        parts = tf.split(tf.cast(x, tf.float32) - self.centre, list(self.sizes), axis=1)
        scaled = [
            part * (length / (tf.norm(part, axis=1, keepdims=True) + 1e-8))
            for part, length in zip(parts, tf.unstack(self.lengths), strict=True)
        ]
        return tf.concat(scaled, axis=1)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"sizes": list(self.sizes)}
