"""A saved model's last layer: calibrated probabilities, and the flag for unfamiliar images."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from mean_teacher_tf.inference import out_of_distribution
from mean_teacher_tf.networks.layers import register


@register
class CalibratedOutput(keras.layers.Layer):
    """Turns logits into probabilities, and keeps the embeddings of some training images.

    Args:
        shape: of those reference embeddings. Without any, no image is flagged.
        activation: "softmax", or "sigmoid" for tags.
        temperature: what the logits are divided by, or None if the model is uncalibrated.
        thresholds: for tags, the probability from which each is present.
        offsets: for masks, what is added to each class's logit.
    """

    def __init__(
        self,
        shape: Sequence[int] = (0, 0),
        activation: str = "softmax",
        temperature: float | None = None,
        thresholds: Sequence[float] | None = None,
        offsets: Sequence[float] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"name": "output"} | kwargs | {"dtype": "float32", "trainable": False})
        self.activation, self.temperature = activation, temperature
        self.thresholds = thresholds and tuple(thresholds)
        self.offsets = offsets and tuple(offsets)
        self.references = self.add_weight(shape, "zeros", trainable=False, name="references")
        self.threshold = self.add_weight((), "zeros", trainable=False, name="threshold")
        self.built = True

    def call(self, logits: tf.Tensor) -> tf.Tensor:
        logits = logits + self.offsets if self.offsets else logits
        logits = logits / self.temperature if self.temperature else logits
        return getattr(tf.nn, self.activation)(logits)

    @property
    def calibration(self) -> dict[str, Any]:
        return {"temperature": self.temperature, "thresholds": self.thresholds}

    @property
    def has_references(self) -> bool:
        return self.references.shape[0] > 0

    def is_unfamiliar(self, embeddings: tf.Tensor) -> tf.Tensor:
        if not self.has_references:
            return tf.zeros_like(embeddings[:, 0], tf.bool)
        return out_of_distribution.familiarity(embeddings, self.references) < self.threshold

    def get_config(self) -> dict[str, Any]:
        own = {"shape": list(self.references.shape), "activation": self.activation}
        return super().get_config() | own | self.calibration | {"offsets": self.offsets}
