"""Views of a frozen backbone's features."""

from collections.abc import Callable
from dataclasses import dataclass

import tensorflow as tf

from mean_teacher_tf.augment import colour
from mean_teacher_tf.augment.views import Role, add_noise


@dataclass(frozen=True)
class PickFeatures:
    """The view for a frozen backbone, whose inputs are cached features [rows, views, size].

    The teacher gets the first view, which is the plain image. The student gets a cropped one.
    """

    noise: float
    standardize: Callable[[tf.Tensor], tf.Tensor]

    def __call__(self, inputs: tf.Tensor, seed: tf.Tensor, role: Role) -> tf.Tensor:
        if role == "teacher":
            return self.standardize(inputs[:, 0])
        picking, noising = tf.unstack(tf.random.split(seed))
        views = inputs.shape[1]
        first = min(1, views - 1)
        picks = tf.random.stateless_uniform(tf.shape(inputs)[:1], picking, first, views, tf.int32)
        features = self.standardize(tf.gather(inputs, picks, batch_dims=1))
        return add_noise(features, self.noise, noising)


@dataclass(frozen=True)
class JitterPatches:
    """The view for a grid of patch features, whose last channels hold each patch's RGB pixels.

    The student gets those pixels with colour jitter.
    """

    jitter: float
    pixel_channels: int
    standardize: Callable[[tf.Tensor], tf.Tensor]

    def __call__(self, inputs: tf.Tensor, seed: tf.Tensor, role: Role) -> tf.Tensor:
        grid = self.standardize(inputs)
        if role == "teacher" or not self.jitter:
            return grid
        features, pixels = grid[..., : -self.pixel_channels], grid[..., -self.pixel_channels :]
        column = tf.reshape(pixels, [tf.shape(grid)[0], -1, 1, 3])
        changed = colour.jitter(column, self.jitter, seed)
        return tf.concat([features, tf.reshape(changed, [-1, *pixels.shape[1:]])], axis=3)
