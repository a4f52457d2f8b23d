"""A keras-hub model as a backbone."""

from typing import Any

import keras
import tensorflow as tf

from mean_teacher_tf.backbones.interface import Backbone, mean_and_deviation, middle_blocks
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.networks.layers import register


def keras_hub() -> Any:
    try:
        import keras_hub
    except ImportError as error:
        raise UserError(
            "A pretrained backbone needs keras-hub: install this package with its `pretrained` "
            f"extra, or train from scratch with --preset=small. ({error})"
        ) from error
    return keras_hub


@register
class HubBackbone(Backbone):
    """Its embedding starts with the class token, or else with the mean of its last feature map.

    It keeps the precision that it was loaded in. It runs in inference mode even when it is
    fine-tuned, since small batches would spoil its pretrained batch-norm statistics.
    """

    def __init__(self, backbone: keras.Model, leading_tokens: int = 1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.backbone, self.leading_tokens = backbone, leading_tokens
        tapped = keras.Model(backbone.inputs[0], _taps(backbone, self.mixed))
        # As an attribute, a second model over the same layers would be saved too.
        self.run = lambda images: tf.nest.flatten(tapped(images, training=False))
        blanks = [tf.zeros([size or 1 for size in each.shape]) for each in tapped.outputs]
        sizes = tuple(part.shape[-1] for part in self._parts(*blanks))
        self.part_sizes, self.built = sizes if self.mixed else sizes[:1], True

    def embedding(self, images: tf.Tensor, precision: str, training: bool) -> list[tf.Tensor]:
        return self._parts(*self.run(images))

    def _patches(self, activations: tf.Tensor) -> tf.Tensor:
        return activations[:, self.leading_tokens :] if len(activations.shape) == 3 else activations

    def _parts(self, *activations: tf.Tensor) -> list[tf.Tensor]:
        *middle, final = (tf.cast(each, tf.float32) for each in activations)
        if len(final.shape) == 2:  # the model has pooled its output itself
            parts = [final]
        else:
            parts = [final[:, 0]] if len(final.shape) == 3 and self.leading_tokens else []
            middle.insert(0, final)
        return parts + [part for each in middle for part in mean_and_deviation(self._patches(each))]

    def get_config(self) -> dict[str, Any]:
        backbone = keras.saving.serialize_keras_object(self.backbone)
        return super().get_config() | {"backbone": backbone, "leading_tokens": self.leading_tokens}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> HubBackbone:
        keras_hub()  # importing it registers its layers
        backbone = keras.saving.deserialize_keras_object(config["backbone"])
        return cls(**config | {"backbone": backbone})


def _taps(backbone: keras.Model, mixed: bool) -> list[keras.KerasTensor]:
    """The intermediate layers to pool, if any, and then the last layer."""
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
