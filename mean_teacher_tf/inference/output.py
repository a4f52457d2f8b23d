"""A saved teacher's last layer: calibrated probabilities, and whether an image is unfamiliar."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from mean_teacher_tf.base.lazy_array import LazyArray
from mean_teacher_tf.data.dataset import inference_batch_size
from mean_teacher_tf.networks.layers import register

NEAREST = 3  # an image is as familiar as its cosine to this nearest reference
FALSE_ALARM_RATE = 0.03  # of the training images themselves, which sets the threshold


@register
class Answer(keras.layers.Layer):
    """Turns logits into probabilities, and keeps the summaries of some training images.

    `temperature` is None if the probabilities could not be calibrated. A model for tags has
    `thresholds`, and a sigmoid in place of the softmax.
    """

    def __init__(
        self,
        shape: Sequence[int],
        temperature: float | None = None,
        thresholds: Sequence[float] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs | {"dtype": "float32", "trainable": False})
        self.temperature, self.thresholds = temperature, thresholds and tuple(thresholds)
        self.references = self.add_weight(shape, "zeros", trainable=False, name="references")
        self.threshold = self.add_weight((), "zeros", trainable=False, name="threshold")
        self.built = True

    @classmethod
    def of(cls, summaries: np.ndarray, familiarity: np.ndarray, **calibration: Any) -> "Answer":
        """`familiarity` is that of the summaries among themselves."""
        layer = cls(summaries.shape, **calibration, name="answer")
        layer.set_weights([_unit(summaries).numpy(), np.float32(_threshold(familiarity))])
        return layer

    def call(self, logits: tf.Tensor) -> tf.Tensor:
        if self.thresholds:
            return tf.sigmoid(logits)
        return tf.nn.softmax(logits / (self.temperature or 1.0))

    @property
    def calibration(self) -> dict[str, Any]:
        return {"temperature": self.temperature, "thresholds": self.thresholds}

    def unfamiliar(self, summaries: tf.Tensor) -> tf.Tensor:
        cosines = tf.matmul(_unit(summaries), self.references, transpose_b=True)
        nearest = tf.math.top_k(cosines, min(NEAREST, self.references.shape[0])).values
        return tf.reduce_min(nearest, axis=1) < self.threshold

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | self.calibration | {"shape": list(self.references.shape)}


def _unit(vectors: tf.Tensor) -> tf.Tensor:
    return vectors * tf.math.rsqrt(tf.reduce_sum(vectors * vectors, 1, keepdims=True) + 1e-12)


def familiarity_among(summaries: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each image's familiarity, if it and its near-duplicates were not among the references."""
    vectors = _unit(summaries).numpy()
    cosines = np.where(groups[:, None] == groups, -1, vectors @ vectors.T)
    return np.sort(cosines, axis=1)[:, -min(NEAREST, len(groups))]


def least_familiar(familiarity: np.ndarray) -> np.ndarray:
    """The positions of the images that fall below the threshold, the lowest first."""
    return np.argsort(familiarity)[: (familiarity < _threshold(familiarity)).sum()]


def _threshold(familiarity: np.ndarray) -> float:
    return float(np.quantile(familiarity, FALSE_ALARM_RATE, method="lower")) - 1e-5


class Seen(NamedTuple):
    """What a teacher makes of some images on the way to its answer."""

    summaries: Any  # a backbone's own summary of each, or else the same as `vectors`
    vectors: Any  # what the last dense layer takes
    logits: Any


def look(teacher: keras.Sequential, inputs: Any, encoded: bool = False) -> Seen:
    """With `encoded`, the inputs are the features that the teacher's backbone would give."""
    x, summaries, vectors = inputs, None, None
    for layer in _flattened(teacher.layers[:-1]):
        if layer.name == "logits":
            vectors = _pooled(x)
        if not (encoded and layer.name == "encoder"):
            x = layer(x, training=False)
        if layer.name == "encoder":
            summaries = _pooled(x[..., : layer.part_sizes[0]])
    return Seen(vectors if summaries is None else summaries, vectors, x)


def look_at_all(teacher: keras.Sequential, rows: LazyArray, encoded: bool = False) -> Seen:
    """`look`, a batch at a time. The results are arrays."""
    traced = tf.function(lambda batch: look(teacher, batch, encoded), autograph=False)
    size = min(inference_batch_size(rows.shape[1:]), len(rows))
    # Every batch is made full, so that the teacher is traced once.
    batches = (np.resize(each, (size, *each.shape[1:])) for each in rows.batches(size))
    parts = zip(*map(traced, batches), strict=True)
    return Seen(*(np.concatenate(part)[: len(rows)] for part in parts))


def _pooled(x: tf.Tensor) -> tf.Tensor:
    """One vector for each image, also from a segmenter's grid."""
    x = tf.cast(x, tf.float32)
    return tf.reduce_mean(x, [1, 2]) if len(x.shape) == 4 else x


def _flattened(layers: Sequence[keras.Layer]) -> Iterator[keras.Layer]:
    for layer in layers:
        yield from _flattened(layer.layers) if isinstance(layer, keras.Sequential) else [layer]


def has_backbone(teacher: keras.Sequential) -> bool:
    return any(layer.name == "encoder" for layer in _flattened(teacher.layers))


def answer_layer(teacher: keras.Sequential) -> Answer | None:
    """A teacher of format 1 ends in a plain softmax."""
    return teacher.layers[-1] if isinstance(teacher.layers[-1], Answer) else None


def answers(teacher: keras.Sequential, pixels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Each image's probabilities, and whether it is unfamiliar."""
    layer = answer_layer(teacher)
    if layer is None:
        probabilities = teacher(pixels, training=False)
        return probabilities, probabilities[:, 0] < 0  # which is never so
    seen = look(teacher, pixels)
    return layer(seen.logits), layer.unfamiliar(seen.summaries)
