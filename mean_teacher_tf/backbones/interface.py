"""The features of an image: a few vectors, called parts, that sum up a backbone's activations."""

import tensorflow as tf

MIDDLE_DEPTHS = (1 / 2, 3 / 4)  # where a backbone is tapped for textures, as shares of its depth


def middle_blocks(depth: int) -> list[int]:
    """After how many blocks a transformer is tapped."""
    return [max(1, round(share * depth)) for share in MIDDLE_DEPTHS]


def mean_and_deviation(activations: tf.Tensor) -> list[tf.Tensor]:
    """Each channel's mean and standard deviation over the patches, or over a feature map."""
    axes = list(range(1, len(activations.shape) - 1))
    mean, variance = tf.nn.moments(tf.cast(activations, tf.float32), axes)
    return [mean, tf.sqrt(variance + 1e-12)]
