"""CutMix for segmentation (French et al., 2020): a box from one image is pasted into another."""

import math

import tensorflow as tf

AREA = 0.1, 0.5  # of the image
MAX_ASPECT_RATIO = 2.0  # the ratio of a box's sides


def mix(
    view: tf.Tensor, target: tf.Tensor, probabilities: tf.Tensor, seed: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """With its probability, each row takes one box from the row before it, in both view and target.

    Both are square, [rows, side, side, channels]. Their sides may differ, so the boxes are drawn
    on a grid that both can be cut along.
    """
    cells = math.gcd(view.shape[1], target.shape[1])
    inside = boxes(probabilities, cells, seed)

    def pasted(images: tf.Tensor) -> tf.Tensor:
        cell_of = tf.range(images.shape[1]) // (images.shape[1] // cells)
        covered = tf.gather(tf.gather(inside, cell_of, axis=1), cell_of, axis=2)
        return tf.where(covered[..., None], tf.concat([images[-1:], images[:-1]], 0), images)

    return pasted(view), pasted(target)


def boxes(probabilities: tf.Tensor, cells: int, seed: tf.Tensor) -> tf.Tensor:
    """Masks [rows, cells, cells], each with a random box or else empty."""
    draws = tf.random.stateless_uniform([5, tf.shape(probabilities)[0], 1], seed)
    draw, size, shape, top, left = tf.unstack(draws, 5)
    area = tf.where(draw < probabilities[:, None], AREA[0] + (AREA[1] - AREA[0]) * size, 0.0)
    ratio = MAX_ASPECT_RATIO ** (2 * shape - 1)
    centres = (tf.range(float(cells)) + 0.5) / cells

    def span(length: tf.Tensor, place: tf.Tensor) -> tf.Tensor:
        start = place * (1 - length)
        return (centres > start) & (centres < start + length)

    down, across = span(tf.sqrt(area * ratio), top), span(tf.sqrt(area / ratio), left)
    return down[:, :, None] & across[:, None, :]
