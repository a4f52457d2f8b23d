"""Any supported keras-hub backbone as a feature extractor."""

from typing import Any

import keras
import tensorflow as tf

from mean_teacher_tf.backbones import hub
from mean_teacher_tf.backbones.interface import mean_and_deviation, middle_blocks
from mean_teacher_tf.networks.layers import register


@register
class Encoder(keras.layers.Layer):
    """Pixels in [0, 255] to features.

    The backbone's summary is its class token, or else the mean over its patches or feature map.
    With `mixed`, the statistics of the last layer follow, and those of any middle layers that the
    backbone shows.
    """

    gains_from_xla, cached_as = False, "float32"

    def __init__(
        self,
        backbone: keras.Model,
        scale: list[float],
        offset: list[float],
        leading_tokens: int = 1,
        mixed: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.backbone, self.scale, self.offset = backbone, scale, offset
        self.leading_tokens, self.mixed = leading_tokens, mixed
        tapped = keras.Model(backbone.inputs[0], _taps(backbone, mixed))
        # As an attribute, a second model over the same layers would be saved too. It runs in
        # inference mode even when fine-tuning: small batches would spoil pretrained statistics.
        self.run_backbone = lambda images: tf.nest.flatten(tapped(images, training=False))
        *middle, final = tapped.outputs
        blank = tf.zeros([1] * (len(final.shape) - 1) + [final.shape[-1]])
        final_sizes = [final.shape[-1]] * len(self._final_parts(blank))
        middle_sizes = [tap.shape[-1] for tap in middle for _ in ("mean", "deviation")]
        self.part_sizes = (*final_sizes, *middle_sizes)
        self.built = True

    def call(self, pixels: tf.Tensor) -> tf.Tensor:
        # Three scales also turn one grey channel into three.
        images = tf.cast(pixels, tf.float32) * tuple(self.scale) + tuple(self.offset)
        *middle, final = self.run_backbone(images)
        parts = self._final_parts(tf.cast(final, tf.float32))
        for activations in middle:
            parts += mean_and_deviation(self._patches(activations))
        return tf.concat(parts, axis=1)

    def encode(self, pixels: tf.Tensor, precision: str) -> tf.Tensor:
        """keras-hub's layers keep the precision that they were loaded in."""
        return self(pixels)

    def _patches(self, activations: tf.Tensor) -> tf.Tensor:
        return activations[:, self.leading_tokens :] if len(activations.shape) == 3 else activations

    def _final_parts(self, activations: tf.Tensor) -> list[tf.Tensor]:
        if len(activations.shape) == 2:  # the backbone has pooled them itself
            return [activations]
        parts = mean_and_deviation(self._patches(activations))
        if len(activations.shape) == 3 and self.leading_tokens:
            parts.insert(0, activations[:, 0])
        return parts if self.mixed else parts[:1]

    def train_only_last(self, share: float) -> None:
        """Freeze all but this share of the backbone's weight arrays, counted from its end."""
        weights = self.backbone.trainable_weights
        for weight in weights[: len(weights) - max(1, round(share * len(weights)))]:
            weight.trainable = False

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return shape[0], sum(self.part_sizes)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "backbone": keras.saving.serialize_keras_object(self.backbone),
            "scale": list(self.scale),
            "offset": list(self.offset),
            "leading_tokens": self.leading_tokens,
            "mixed": self.mixed,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Encoder":
        hub.keras_hub()
        backbone = keras.saving.deserialize_keras_object(config["backbone"])
        return cls(**config | {"backbone": backbone})


def _taps(backbone: keras.Model, mixed: bool) -> list[keras.KerasTensor]:
    """The middle layers to sum up, if any, and then the last layer."""
    if isinstance(backbone.output, dict):  # one feature map per stage
        stages = sorted(backbone.output.items(), key=lambda item: (item[0] != "stem", item[0]))
        levels = [output for _, output in stages]
        final = levels[-1]
    else:
        levels = list(getattr(backbone, "pyramid_outputs", {}).values())
        final = backbone.output
    if not (mixed and levels):
        return [final]
    if len(final.shape) == 3:  # a transformer's levels are its embedding and each of its blocks
        return [*(levels[block] for block in middle_blocks(len(levels) - 1)), final]
    return [*levels[-3:-1], final]
