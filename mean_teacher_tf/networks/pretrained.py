"""A pretrained keras-hub backbone as a feature extractor, and the head trained on it."""

import contextlib
import functools
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.networks.blueprint import Blueprint
from mean_teacher_tf.networks.layers import register

_IMAGENET_MEAN, _IMAGENET_STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def _keras_hub() -> Any:
    try:
        import keras_hub
    except ImportError as error:
        raise UserError(
            "A pretrained backbone needs keras-hub: install this package with its `pretrained` "
            f"extra, or train from scratch with --preset=small. ({error})"
        ) from error
    return keras_hub


@register
class Encoder(keras.layers.Layer):
    """Pixels in [0, 255] to one vector: a transformer's class token, or a feature map's mean."""

    def __init__(
        self, backbone: keras.Model, scale: list[float], offset: list[float], **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.backbone, self.scale, self.offset = backbone, scale, offset
        self.built = True

    def call(self, pixels: tf.Tensor) -> tf.Tensor:
        # Three scales also turn one grey channel into three.
        x = tf.cast(pixels, tf.float32) * tuple(self.scale) + tuple(self.offset)
        named = isinstance(self.backbone.input, dict)
        # Inference mode even when fine-tuning: small batches would spoil pretrained statistics.
        features = self.backbone({"images": x} if named else x, training=False)
        features = tf.cast(features, tf.float32)
        return features[:, 0] if len(features.shape) == 3 else tf.reduce_mean(features, [1, 2])

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return shape[0], self.backbone.output.shape[-1]

    def get_config(self) -> dict[str, Any]:
        backbone = keras.saving.serialize_keras_object(self.backbone)
        own = {"backbone": backbone, "scale": list(self.scale), "offset": list(self.offset)}
        return super().get_config() | own

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Encoder":
        _keras_hub()
        backbone = keras.saving.deserialize_keras_object(config["backbone"])
        return cls(**config | {"backbone": backbone})


def load_encoder(preset: str, size: int) -> Encoder:
    hub, converter = _keras_hub(), None
    try:
        backbone = hub.models.Backbone.from_preset(preset, image_shape=(size, size, 3))
        with contextlib.suppress(FileNotFoundError):  # a preset need not state its scaling
            converter = hub.layers.ImageConverter.from_preset(preset)
    except Exception as error:  # the hubs and their clients raise many kinds
        reason = str(error).strip().partition("\n")[0]
        raise UserError(
            f"--backbone={preset} could not be loaded at --image_size={size}: {reason} "
            "Without a network, give a local folder or use --preset=small."
        ) from error
    scale, offset = 1 / (255 * _IMAGENET_STD), -_IMAGENET_MEAN / _IMAGENET_STD
    if converter is not None and converter.scale is not None:
        scale, offset = converter.scale, 0.0 if converter.offset is None else converter.offset
    as_list = [np.broadcast_to(value, 3).tolist() for value in (scale, offset)]
    return Encoder(backbone, *as_list, dtype="float32", name="encoder")


# A frozen encoder never changes, so a run and its twin share one.
frozen_encoder = functools.cache(load_encoder)


def layers(blueprint: Blueprint) -> list[keras.Layer]:
    """The backbone and a linear head. On feature vectors, the head alone."""
    head = [
        keras.layers.Dropout(blueprint.dropout, dtype="float32"),
        keras.layers.Dense(
            blueprint.outputs, kernel_initializer="zeros", dtype="float32", name="logits"
        ),
    ]
    if len(blueprint.input_shape) == 1:
        return head
    return [load_encoder(blueprint.backbone, blueprint.input_shape[0]), *head]
