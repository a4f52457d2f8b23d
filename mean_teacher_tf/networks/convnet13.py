"""The 13-layer network of the Mean Teacher paper: 3,121,812 trainable parameters on CIFAR-10."""

from typing import Any

import keras

from mean_teacher_tf.networks.layers import WeightNormed
from mean_teacher_tf.networks.spec import NetworkSpec


def layers(spec: NetworkSpec) -> list[keras.Layer]:
    momentum = spec.momentum

    def conv(filters: int, name: str, **options: Any) -> keras.Layer:
        scaled = max(1, round(filters * spec.width_scale))
        return WeightNormed(scaled, momentum, name=name, **options)

    def stage(number: int, filters: int) -> list[keras.Layer]:
        return [
            *(conv(filters, f"conv{number}{letter}") for letter in "abc"),
            keras.layers.MaxPooling2D(),
            keras.layers.Dropout(spec.dropout),
        ]

    return [
        *stage(1, 128),
        *stage(2, 256),
        conv(512, "conv3a", padding="VALID"),
        conv(256, "conv3b", size=1),
        conv(128, "conv3c", size=1),
        keras.layers.GlobalAveragePooling2D(dtype="float32"),
        WeightNormed(spec.outputs, momentum, dtype="float32", name="logits"),
    ]
