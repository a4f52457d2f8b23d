"""Fixed layers that standardise inputs. They are saved with the teacher."""

from collections.abc import Iterable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from mean_teacher_tf.networks.layers import register


class FixedLayer(keras.layers.Layer):
    """Works in float32, whatever the precision of the network after it."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs | {"dtype": "float32", "trainable": False})


@register
class PerImage(FixedLayer):
    """Give each image mean 0 and variance 1, over all its channels together."""

    def call(self, x: tf.Tensor) -> tf.Tensor:
        x = tf.cast(x, tf.float32)
        mean, variance = tf.nn.moments(x, [1, 2, 3], keepdims=True)
        return (x - mean) * tf.math.rsqrt(variance + 1e-12)


@register
class PerChannel(FixedLayer):
    """Give each colour channel, or each feature, mean 0 and variance 1 over the training set."""

    def build(self, shape: tuple[int, ...]) -> None:
        self.mean = self.add_weight(shape[-1:], "zeros", trainable=False, name="mean")
        self.scale = self.add_weight(shape[-1:], "ones", trainable=False, name="scale")

    def adapt(self, batches: Iterable[np.ndarray]) -> None:
        count, sums, squares = 0, np.zeros(1), np.zeros(1)
        for batch in batches:
            values = batch.reshape(-1, batch.shape[-1]).T.astype(np.float64, order="C")
            count += values.shape[1]
            sums, squares = sums + values.sum(1), squares + np.square(values).sum(1)
        variance = np.maximum(squares / count - np.square(sums / count), 0)
        self.set_weights([np.asarray(sums / count), 1 / np.sqrt(variance + 1e-6)])

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return (tf.cast(x, tf.float32) - self.mean) * self.scale


def contrast_normalize(vectors: tf.Tensor) -> tf.Tensor:
    """Remove each row's mean, and rescale it to Euclidean norm 55 unless it is flat."""
    centred = vectors - tf.reduce_mean(vectors, axis=1, keepdims=True)
    scale = tf.norm(centred, axis=1, keepdims=True) / 55
    return centred / tf.where(scale < 1e-8, 1.0, scale)


@register
class ZCA(FixedLayer):
    """Contrast normalisation, then whitening by (covariance + 0.1 I)^(-1/2)."""

    RIDGE = 0.1
    SUMS_IN = "float32"

    def build(self, shape: tuple[int, ...]) -> None:
        self.size = size = int(np.prod(shape[1:]))
        self.mean = self.add_weight((size,), "zeros", trainable=False, name="mean")
        self.matrix = self.add_weight((size, size), "zeros", trainable=False, name="matrix")

    def adapt(self, batches: Iterable[np.ndarray]) -> None:
        count, sums, products = 0, np.zeros(self.size), np.zeros((self.size, self.size))
        for batch in batches:
            x = self._vectors(batch).numpy().astype(self.SUMS_IN, copy=False)
            count += len(x)
            sums += x.sum(0, dtype=np.float64)
            products += x.T @ x
        mean = sums / count
        covariance = (products - count * np.outer(mean, mean)) / (count - 1)
        variances, directions = np.linalg.eigh(covariance)
        self.set_weights([mean, (directions / np.sqrt(variances + self.RIDGE)) @ directions.T])

    def _vectors(self, x: tf.Tensor) -> tf.Tensor:
        return contrast_normalize(tf.reshape(tf.cast(x, tf.float32), [-1, self.size]))

    def call(self, x: tf.Tensor) -> tf.Tensor:
        whitened = tf.matmul(self._vectors(x) - self.mean, self.matrix)
        return tf.reshape(whitened, [-1, *x.shape[1:]])


@register
class PixelZCA(ZCA):
    """Laine and Aila's whitening: of pixels in [0, 1], with no contrast normalisation."""

    RIDGE = 1e-5
    SUMS_IN = "float64"  # float32's rounding would outweigh so small a ridge

    def _vectors(self, x: tf.Tensor) -> tf.Tensor:
        return tf.reshape(tf.cast(x, tf.float32), [-1, self.size]) / 255


STANDARDIZERS = {"image": PerImage, "channel": PerChannel, "zca": ZCA, "pixel_zca": PixelZCA}
