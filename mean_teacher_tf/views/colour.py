"""Random changes of colour, which move no pixel."""

import tensorflow as tf

DEVIATION = 60.0  # of the pixels in a usual photo, which is the unit of a change in brightness
TINT = 0.4  # how much less each channel alone moves than all do together


def jitter(pixels: tf.Tensor, strength: float, seed: tf.Tensor) -> tf.Tensor:
    """Change each image's contrast, saturation, brightness and tint by up to `strength`.

    `pixels` are [rows, ..., channels] in [0, 255].
    """
    rows, channels = tf.shape(pixels)[0], pixels.shape[-1]
    x = tf.reshape(pixels, [rows, -1, channels])
    draws = tf.random.stateless_uniform([rows, 1, 3 + channels], seed, -strength, strength)
    contrast, saturation, brightness, tint = tf.split(draws, [1, 1, 1, channels], axis=2)
    x += contrast * (x - tf.reduce_mean(x, [1, 2], keepdims=True))
    x += saturation * (x - tf.reduce_mean(x, 2, keepdims=True))
    x += DEVIATION * (brightness + TINT * tint)
    return tf.ensure_shape(tf.reshape(x, tf.shape(pixels)), pixels.shape)
