"""Several backbones as one, whose embedding has each of theirs in turn."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from mean_teacher_tf.backbones.interface import Backbone
from mean_teacher_tf.networks.layers import register


@register
class Combined(Backbone):
    def __init__(self, backbones: Sequence[Backbone], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.backbones = list(backbones)
        self.part_sizes = tuple(size for each in backbones for size in each.part_sizes)
        self.gains_from_xla = all(each.gains_from_xla for each in backbones)
        self.built = True

    def members(self) -> Sequence[Backbone]:
        return self.backbones

    def encode(self, pixels: tf.Tensor, precision: str, training: bool = False) -> tf.Tensor:
        return tf.concat([each.encode(pixels, precision, training) for each in self.members()], 1)

    def set_trainable_fraction(self, fraction: float) -> None:
        for each in self.members():
            each.set_trainable_fraction(fraction)

    def get_config(self) -> dict[str, Any]:
        backbones = list(map(keras.saving.serialize_keras_object, self.backbones))
        return super().get_config() | {"backbones": backbones}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Combined:
        backbones = list(map(keras.saving.deserialize_keras_object, config["backbones"]))
        return cls(**config | {"backbones": backbones})
