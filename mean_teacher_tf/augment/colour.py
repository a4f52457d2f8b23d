"""Random changes of colour, which move no pixel."""

import tensorflow as tf

DEVIATION = 60.0  # of the pixels in a usual photo, which is the unit of a change in brightness
TINT = 0.4  # how much less each channel alone moves than all do together


def recolour(pixels: tf.Tensor, strength: float, seed: tf.Tensor) -> tf.Tensor:
    """The usual colour jitter of ImageNet recipes, on images in [0, 255].

    Brightness, contrast and saturation are each scaled by up to `strength` either way. Then the
    hue is turned by up to a quarter of that share of its circle.
    """
    draws = tf.random.stateless_uniform(
        [4, tf.shape(pixels)[0], 1, 1, 1], seed, -strength, strength
    )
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
