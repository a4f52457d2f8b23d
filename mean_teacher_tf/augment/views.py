"""Views: what the student and the teacher each see of a batch.

A view is a pure function of (inputs, seed, role). It runs inside the step, on the device.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import tensorflow as tf

from mean_teacher_tf.augment import colour, randaugment
from mean_teacher_tf.augment.crop import MAX_CROP_RATIO

Role = Literal["student", "teacher"]
View = Callable[[tf.Tensor, tf.Tensor, Role], tf.Tensor]


@dataclass(frozen=True)
class Augment:
    """A random view of images [rows, height, width, channels], drawn afresh for each image.

    Attributes:
        flip: mirror left to right half of the time.
        shift: the largest shift, in whole pixels. The border is filled by reflection.
        rotate: the largest rotation, in degrees.
        zoom: the largest change of scale, as a fraction.
        noise: the standard deviation of Gaussian noise, added last.
        strong: give the student RandAugment and cutout too. Pixels must be in [0, 255].
        jitter: the strength of the student's colour jitter. Pixels must be in [0, 255].
        recolour: the strength of colour jitter for both views; see `colour.jitter`.
        crop: the smallest area of the student's random resized crop, as a fraction.
        standardize: applied after the colour operations and before everything else. Like the
            rest of a view, it is not applied by `evaluate` or `predict`.
    """

    flip: bool = False
    shift: int = 0
    rotate: float = 0.0
    zoom: float = 0.0
    noise: float = 0.0
    strong: bool = False
    standardize: Callable[[tf.Tensor], tf.Tensor] = tf.identity
    jitter: float = 0.0
    recolour: float = 0.0
    crop: float = 0.0

    def __call__(self, inputs: tf.Tensor, seed: tf.Tensor, role: Role) -> tf.Tensor:
        choosing, moving, cutting, noising = tf.unstack(tf.random.split(seed, 4))
        images = tf.cast(inputs, tf.float32)
        if self.recolour:
            images = colour.jitter(images, self.recolour, tf.random.fold_in(choosing, 2))
        levels = None
        if self.strong and role == "student":
            levels = randaugment.draw_levels(tf.shape(images)[0], choosing)
            images = randaugment.colour_operations(images, levels)
        if self.jitter and role == "student":
            images = colour.jitter(images, self.jitter, tf.random.fold_in(choosing, 1))
        images = self.standardize(images)
        crops = self.crop > 0 and role == "student"
        if self.moves or levels or crops:
            matrices = self._matrices(images, moving, levels)
            if crops:
                matrices = _cropped(matrices, self.crop, images, tf.random.fold_in(moving, 1))
            images = warp(images, matrices, smooth=bool(self.rotate or self.zoom or crops))
        if levels:
            images = randaugment.cutout(images, cutting)
        return add_noise(images, self.noise, noising)

    @property
    def moves(self) -> bool:
        return bool(self.flip or self.shift or self.rotate or self.zoom)

    def move(self, masks: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        """Masks [rows, height, width], moved as the teacher's view with this seed moves images."""
        if not self.moves:
            return masks
        _, moving, *_ = tf.unstack(tf.random.split(seed, 4))
        return warp(masks[..., None], self._matrices(masks, moving, None), smooth=False)[..., 0]

    def _matrices(
        self, images: tf.Tensor, seed: tf.Tensor, levels: randaugment.Levels | None
    ) -> tf.Tensor:
        """All the geometry as one affine map [2, 3] per image, so that a view is one warp."""
        rows, (height, width) = tf.shape(images)[0], images.shape[1:3]
        shifting, turning = tf.unstack(tf.random.split(seed))
        shifts = tf.random.stateless_uniform(
            [2, rows], shifting, -self.shift, self.shift + 1, tf.int32
        )
        dx, dy = tf.unstack(tf.cast(shifts, tf.float32), 2)
        side, turn, size = tf.unstack(tf.random.stateless_uniform([3, rows], turning, -1.0, 1.0), 3)
        degrees, scale = self.rotate * turn, 1.0 + self.zoom * size
        shear_x = shear_y = 0.0
        if levels:
            degrees += 30.0 * levels["rotate"]
            shear_x, shear_y = 0.3 * levels["shear_x"], 0.3 * levels["shear_y"]
            dx += 0.3 * width * levels["translate_x"]
            dy += 0.3 * height * levels["translate_y"]
        mirror = tf.where(side < 0, -1.0, 1.0) if self.flip else 1.0
        angle = degrees * (math.pi / 180)
        cos, sin = scale * tf.cos(angle), scale * tf.sin(angle)
        entries = [mirror * cos, shear_x - sin, dx, mirror * (shear_y + sin), cos, dy]
        return tf.reshape(tf.stack(entries, axis=1), [-1, 2, 3])


@dataclass(frozen=True)
class AugmentCropPair(Augment):
    """For batches [rows, 2, height, width, channels] with the student's and the teacher's crop."""

    def __call__(self, inputs: tf.Tensor, seed: tf.Tensor, role: Role) -> tf.Tensor:
        if len(inputs.shape) == 5:
            inputs = inputs[:, ("student", "teacher").index(role)]
        return super().__call__(inputs, seed, role)


def _cropped(matrices: tf.Tensor, min_area: float, images: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    """The same affine maps, each into a random box within its image."""
    draws = tf.random.stateless_uniform([tf.shape(images)[0], 4], seed)
    area, ratio, position = tf.split(draws, [1, 1, 2], axis=1)
    area, ratio = min_area + (1 - min_area) * area, MAX_CROP_RATIO ** (2 * ratio - 1)
    sides = tf.minimum(tf.sqrt(area * tf.concat([ratio, 1 / ratio], axis=1)), 1.0)
    height, width = images.shape[1:3]
    centres = (position - 0.5) * (1 - sides) * [width - 1.0, height - 1.0]
    return matrices * sides[..., None] + centres[..., None] * [0.0, 0.0, 1.0]


def add_noise(values: tf.Tensor, deviation: float, seed: tf.Tensor) -> tf.Tensor:
    if not deviation:
        return values
    return values + tf.random.stateless_normal(tf.shape(values), seed, stddev=deviation)


def warp(images: tf.Tensor, matrices: tf.Tensor, smooth: bool) -> tf.Tensor:
    """Fill each pixel (x, y), counted from the centre, from the point matrix @ (x, y, 1).

    It is bilinear if `smooth`, and otherwise takes the nearest pixel. TensorFlow's own
    projective transform does not compile under XLA; gathers do.
    """
    height, width, channels = images.shape[1:]
    centre_x, centre_y = (width - 1) / 2, (height - 1) / 2
    grid_x, grid_y = tf.meshgrid(
        tf.range(float(width)) - centre_x, tf.range(float(height)) - centre_y
    )
    grid_x, grid_y = tf.reshape(grid_x, [-1]), tf.reshape(grid_y, [-1])
    # Not a matrix product: GPUs round those to 10 bits, which would move whole-pixel shifts.
    x, y = (
        row[:, 0:1] * grid_x + row[:, 1:2] * grid_y + (row[:, 2:3] + centre)
        for row, centre in ((matrices[:, 0], centre_x), (matrices[:, 1], centre_y))
    )
    pixels = tf.reshape(images, [-1, channels])
    first = tf.range(tf.shape(images)[0])[:, None] * (height * width)

    def at(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        return tf.gather(pixels, first + _reflect(y, height) * width + _reflect(x, width))

    if smooth:
        left, top = tf.floor(x), tf.floor(y)
        across, down = (x - left)[..., None], (y - top)[..., None]
        upper = at(left, top) * (1 - across) + at(left + 1, top) * across
        lower = at(left, top + 1) * (1 - across) + at(left + 1, top + 1) * across
        values = upper * (1 - down) + lower * down
    else:
        values = at(tf.round(x), tf.round(y))
    return tf.reshape(values, [-1, height, width, channels])


def _reflect(position: tf.Tensor, size: int) -> tf.Tensor:
    """Mirror at both ends without repeating the edge: c b | a b c."""
    last = size - 1.0
    return tf.cast(tf.maximum(last - tf.abs(last - tf.abs(position)), 0.0), tf.int32)
