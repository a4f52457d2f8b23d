"""The 13-layer network of the Mean Teacher paper: 3,121,812 trainable parameters on CIFAR-10."""

import keras

from mean_teacher_tf.networks.blueprint import Blueprint
from mean_teacher_tf.networks.layers import WeightNormed


def layers(blueprint: Blueprint) -> list[keras.Layer]:
    momentum = blueprint.momentum

    def stage(number: int, filters: int) -> list[keras.Layer]:
        return [
            *(WeightNormed(filters, momentum, name=f"conv{number}{letter}") for letter in "abc"),
            keras.layers.MaxPooling2D(),
            keras.layers.Dropout(blueprint.dropout),
        ]

    return [
        *stage(1, 128),
        *stage(2, 256),
        WeightNormed(512, momentum, padding="VALID", name="conv3a"),
        WeightNormed(256, momentum, size=1, name="conv3b"),
        WeightNormed(128, momentum, size=1, name="conv3c"),
        keras.layers.GlobalAveragePooling2D(dtype="float32"),
        WeightNormed(blueprint.outputs, momentum, dtype="float32", name="logits"),
    ]
