"""Resizing an image inside a graph, with antialiasing, as Pillow's bilinear filter does."""

from collections.abc import Callable

import tensorflow as tf

from mean_teacher_tf.data.images.decode import PIXELS_PER_BAND
from mean_teacher_tf.data.images.preprocessing import CROP_FRACTION, Preprocessing


def resize(image: tf.Tensor, preprocessing: Preprocessing) -> tf.Tensor:
    return _scaled(image, preprocessing.shape[:2], _scales(tf.shape(image)[:2], preprocessing))


def resize_in_bands(
    image: tf.Tensor, to_rgb: Callable[[tf.Tensor], tf.Tensor], preprocessing: Preprocessing
) -> tf.Tensor:
    """`resize(to_rgb(image))`, without the gigabytes that a whole large image takes in float32.

    Each band runs along the image's longer side, and is shortened as soon as it is converted.
    """
    size, (height, width) = preprocessing.shape[0], tf.unstack(tf.shape(image)[:2], 2)
    long, short = tf.maximum(height, width), tf.minimum(height, width)
    long_scale, short_scale = tf.unstack(_scales(tf.stack([long, short]), preprocessing), 2)
    thickness = tf.maximum(1, PIXELS_PER_BAND // long)
    count = (short + thickness - 1) // thickness

    def add_band(i: tf.Tensor, bands: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
        part = slice(i * thickness, (i + 1) * thickness)
        band = tf.cond(width > height, lambda: _transposed(image[part]), lambda: image[:, part])
        shortened = _scaled(to_rgb(band), [size, tf.shape(band)[1]], [long_scale, 1.0])
        return i + 1, bands.write(i, _transposed(shortened))

    bands = tf.TensorArray(tf.float32, count, infer_shape=False, element_shape=(None, size, 3))
    _, bands = tf.while_loop(lambda i, _: i < count, add_band, (0, bands), parallel_iterations=1)
    square = _scaled(bands.concat(), [size, size], [short_scale, 1.0])
    return tf.where(width > height, square, _transposed(square))


def _transposed(image: tf.Tensor) -> tf.Tensor:
    return tf.transpose(image, [1, 0, 2])


def _scales(sides: tf.Tensor, preprocessing: Preprocessing) -> tf.Tensor:
    scales = preprocessing.shape[0] / tf.cast(sides, tf.float32)
    if preprocessing.framing not in CROP_FRACTION:
        return scales
    return tf.fill([2], tf.reduce_max(scales) / CROP_FRACTION[preprocessing.framing])


def _scaled(image: tf.Tensor, sides: tf.Tensor, scales: tf.Tensor) -> tf.Tensor:
    """The middle of `image`, after scaling it."""
    sides, scales = tf.convert_to_tensor(sides), tf.convert_to_tensor(scales)
    excess = scales * tf.cast(tf.shape(image)[:2], tf.float32) - tf.cast(sides, tf.float32)
    return tf.raw_ops.ScaleAndTranslate(
        images=image[None],
        size=sides,
        scale=scales,
        translation=-excess / 2,
        kernel_type="triangle",
        antialias=True,
    )[0]
