"""Colour jitter, as in torchvision and the usual ImageNet recipes."""

import tensorflow as tf


def jitter(pixels: tf.Tensor, strength: float, seed: tf.Tensor) -> tf.Tensor:
    """Random colours for each of the float images [images, height, width, channels] in [0, 255].

    Brightness, contrast and saturation are each scaled by a factor within `strength` of 1. Then
    the hue is rotated by up to `strength` / 4 of a full turn.
    """
    shape = [4, tf.shape(pixels)[0], 1, 1, 1]
    draws = tf.random.stateless_uniform(shape, seed, -strength, strength)
    brightness, contrast, saturation, hue = tf.unstack(draws, 4)
    is_rgb = pixels.shape[-1] == 3

    def grey(x: tf.Tensor) -> tf.Tensor:
        return tf.image.rgb_to_grayscale(x) if is_rgb else x

    def away_from(base: tf.Tensor, x: tf.Tensor, change: tf.Tensor) -> tf.Tensor:
        return tf.clip_by_value(x + change * (x - base), 0.0, 255.0)

    x = away_from(0.0, pixels, brightness)
    x = away_from(tf.reduce_mean(grey(x), [1, 2, 3], keepdims=True), x, contrast)
    x = away_from(grey(x), x, saturation)
    if not is_rgb:
        return x
    hsv = tf.image.rgb_to_hsv(x)
    return tf.image.hsv_to_rgb(tf.concat([(hsv[..., :1] + hue / 4) % 1.0, hsv[..., 1:]], -1))
