"""Segmenting with a transformer: its features for each patch, and a light decoder on them.

Between these layers, an image is a grid [images, patches, patches, channels]. The last channels of
each patch hold its own pixels: all of them, or CELLS by CELLS.
"""

import math
from collections.abc import Iterable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from mean_teacher_tf.backbones.interface import CELLS, PIXEL_CHANNELS
from mean_teacher_tf.base.lazy_array import cell_centres
from mean_teacher_tf.networks.layers import register

COMPONENTS = 256
MID_GREY = 128.0
FEATURE_LENGTH = 8.0  # the average norm of a patch's features after the PCA
HIDDEN_WIDTH, REFINER_WIDTH = 48, 16
BIAS_SPEED = 10.0  # the bias learns this much faster, to keep up with its many weights


@register
class PatchPCA(keras.layers.Layer):
    """Projects patch features onto the principal components of the training images.

    A few masks would otherwise be fitted along directions that are peculiar to their own images.

    If it `can_centre`, `adapt` can make it take each image's own mean out of its features and its
    colours, as in instance normalisation.
    """

    def __init__(
        self, pixel_channels: int = PIXEL_CHANNELS, can_centre: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs | {"dtype": "float32", "trainable": False})
        self.pixel_channels, self.can_centre = pixel_channels, can_centre

    def build(self, shape: tuple[int, ...]) -> None:
        size = shape[-1] - self.pixel_channels
        self.mean = self.add_weight((size,), "zeros", trainable=False, name="mean")
        matrix_shape = size, min(size, COMPONENTS)
        self.matrix = self.add_weight(matrix_shape, "zeros", trainable=False, name="matrix")
        if self.can_centre:
            self.centring = self.add_weight((), "zeros", trainable=False, name="centring")

    def adapt(self, batches: Iterable[np.ndarray], centre: bool = False) -> None:
        size, kept = self.matrix.shape
        count, sums, products = 0, np.zeros(size), np.zeros((size, size))
        for batch in batches:
            x = batch[..., :size].reshape(-1, size).astype(np.float32)
            count += len(x)
            sums += x.sum(0, dtype=np.float64)
            products += x.T @ x
        mean = sums / count
        covariance = products / count - np.outer(mean, mean)
        deviations = np.sqrt(covariance.diagonal().clip(1e-6))
        variances, directions = np.linalg.eigh(covariance / deviations / deviations[:, None])
        # A direction's sign is arbitrary. It is fixed, so that a run can resume on another machine.
        directions *= np.sign(directions[np.abs(directions).argmax(0), range(size)])
        scale = FEATURE_LENGTH / np.sqrt(max(variances[-kept:].sum(), 1e-6))
        self.mean.assign(mean)
        self.matrix.assign(scale * directions[:, -kept:] / deviations[:, None])
        if self.can_centre:
            self.centring.assign(float(centre))

    def call(self, x: tf.Tensor) -> tf.Tensor:
        features, pixels = _split(tf.cast(x, tf.float32), -self.pixel_channels)
        flat = tf.reshape(features - self.mean, [-1, features.shape[-1]])
        shape = -1, *x.shape[1:3], self.matrix.shape[1]
        projected = tf.reshape(tf.matmul(flat, self.matrix), shape)
        if self.can_centre:
            projected -= self.centring * tf.reduce_mean(projected, [1, 2], keepdims=True)
            places = self.pixel_channels // 3
            by_place = tf.reshape(tf.reduce_mean(pixels, [1, 2]), [-1, places, 3])
            tint = tf.tile(tf.reduce_mean(by_place, 1) - MID_GREY, [1, places])
            pixels -= self.centring * tint[:, None, None]
        return tf.concat([projected, pixels], axis=3)

    def compute_output_shape(self, shape: tuple[Any, ...]) -> tuple[int, ...]:
        return *shape[:-1], min(shape[-1], COMPONENTS + self.pixel_channels)

    def get_config(self) -> dict[str, Any]:
        own = {"pixel_channels": self.pixel_channels, "can_centre": self.can_centre}
        return super().get_config() | own


def _split(grid: tf.Tensor, at: int) -> tuple[tf.Tensor, tf.Tensor]:
    return grid[..., :at], grid[..., at:]


def with_sampled_pixels(grid: np.ndarray, pixel_channels: int) -> np.ndarray:
    """Of each patch's pixels, only the one at the centre of each of its CELLS by CELLS cells."""
    side, first = math.isqrt(pixel_channels // 3), grid.shape[-1] - pixel_channels
    centres = cell_centres(side, CELLS)
    kept = np.arange(pixel_channels).reshape(side, side, 3)[centres][:, centres].ravel()
    return np.concatenate([grid[..., :first], grid[..., first + kept]], axis=-1)


@register
class PatchDecoder(keras.layers.Layer):
    """Logits [images, rows, columns, classes], with a row and a column for each pixel it is given.

    Each patch is classified by a linear layer, and by a small hidden layer that sees its neighbours
    too. Their `penalty` switches the hidden layer off where the masks do not need it. A last branch
    sees only those logits and the pixels, and moves the borders onto the image's edges.

    Given the number of `components` that come before the pixels, that branch looks at each pixel
    on its own. It can then train on a sample of the pixels, and predict all of them.
    """

    def __init__(
        self,
        classes: int,
        penalty: float,
        dropout: float,
        components: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs | {"dtype": "float32"})
        self.classes, self.penalty, self.components = classes, penalty, components

        def conv(name: str, filters: int, size: int, **options: Any) -> keras.Layer:
            initializer = keras.initializers.VarianceScaling(1 / 3, distribution="uniform")
            options = {"padding": "same", "kernel_initializer": initializer} | options
            return keras.layers.Conv2D(filters, size, dtype="float32", name=name, **options)

        penalized = {"kernel_regularizer": keras.regularizers.L2(penalty)}
        blank = {"kernel_initializer": "zeros", "use_bias": False}
        self.dropout = keras.layers.SpatialDropout2D(dropout, dtype="float32")
        self.linear = conv("linear", classes, 1, **blank, **penalized)
        self.hidden = conv("hidden", HIDDEN_WIDTH, 1, activation="relu", **penalized)
        self.around = conv("around", classes, 3, use_bias=False, **penalized)
        self.edges = conv("edges", REFINER_WIDTH, 1 if components else 3, activation="relu")
        self.correction = conv("correction", classes, 1, **blank)
        self.bias = self.add_weight((classes,), "zeros", name="bias")

    def build(self, shape: tuple[int, ...]) -> None:
        components = self.components or shape[-1] - PIXEL_CHANNELS
        for layer, channels in (
            (self.linear, components),
            (self.hidden, components),
            (self.around, HIDDEN_WIDTH),
            (self.edges, self.classes + 3),
            (self.correction, REFINER_WIDTH),
        ):
            layer.build((None, None, None, channels))

    def call(self, grid: tf.Tensor, training: bool = False) -> tf.Tensor:
        features, pixels = _split(grid, self.components or -PIXEL_CHANNELS)
        features = self.dropout(features, training=training)
        coarse = self.linear(features) + self.around(self.hidden(features)) + BIAS_SPEED * self.bias
        side = math.isqrt(pixels.shape[3] // 3)
        pixels = tf.nn.depth_to_space(pixels, side) / 64 - 2
        logits = tf.image.resize(coarse, pixels.shape[1:3])
        seen = tf.concat([tf.nn.softmax(logits), pixels], 3)
        return logits + self.correction(self.edges(seen))

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        side = math.isqrt((shape[3] - self.components) // 3) if self.components else CELLS
        return shape[0], side * shape[1], side * shape[2], self.classes

    def get_config(self) -> dict[str, Any]:
        own = {"classes": self.classes, "penalty": self.penalty, "dropout": self.dropout.rate}
        return super().get_config() | own | {"components": self.components}
