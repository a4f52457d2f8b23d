"""Strong augmentation: RandAugment-style operations and cutout, a whole batch at a time.

Every operation runs on every image, with a level in [-1, 1] per image. Level 0 changes nothing,
so choosing operations is choosing levels: no branch depends on data, and XLA compiles it all.
"""

import tensorflow as tf

COLOUR = ("autocontrast", "brightness", "saturation", "contrast", "sharpness")
TONE = ("posterize", "solarize")
GEOMETRY = ("rotate", "shear_x", "shear_y", "translate_x", "translate_y")
OPERATIONS = (*COLOUR, *TONE, *GEOMETRY)

Levels = dict[str, tf.Tensor]


def draw_levels(rows: tf.Tensor, seed: tf.Tensor, draws: int = 2) -> Levels:
    """Levels [rows] by operation: random for `draws` picks per image, and 0 for the rest."""
    count = len(OPERATIONS)
    picking, sizing = tf.unstack(tf.random.split(seed))
    # One index past the operations stands for the identity.
    picks = tf.random.stateless_uniform([rows, draws], picking, 0, count + 1, tf.int32)
    chosen = tf.reduce_max(tf.one_hot(picks, count), axis=1)
    levels = chosen * tf.random.stateless_uniform([rows, count], sizing, -1.0, 1.0)
    return dict(zip(OPERATIONS, tf.unstack(levels, count, axis=1), strict=True))


def colour_operations(images: tf.Tensor, levels: Levels) -> tf.Tensor:
    """Apply the colour and tone operations, as Pillow defines them, to pixels in [0, 255]."""
    height, width, channels = images.shape[1:]
    level = {name: value[:, None, None] for name, value in levels.items()}
    # As [rows, channels, pixels], broadcasts and reductions run along memory: far quicker on CPUs.
    x = tf.transpose(tf.reshape(images, [-1, height * width, channels]), [0, 2, 1])

    def blend(base: tf.Tensor, x: tf.Tensor, name: str) -> tf.Tensor:
        return tf.clip_by_value(x + 0.9 * level[name] * (x - base), 0.0, 255.0)

    def grey(x: tf.Tensor) -> tf.Tensor:
        return tf.matmul([[0.299, 0.587, 0.114]], x) if channels == 3 else x

    low, high = tf.reduce_min(x, 2, keepdims=True), tf.reduce_max(x, 2, keepdims=True)
    stretch = (level["autocontrast"] != 0) & (high > low)
    x = (x - tf.where(stretch, low, 0.0)) * tf.where(stretch, 255.0 / (high - low), 1.0)
    x = blend(0.0, x, "brightness")
    x = blend(grey(x), x, "saturation")
    x = blend(tf.reduce_mean(grey(x), [1, 2], keepdims=True), x, "contrast")
    x = blend(_blur(x, height, width), x, "sharpness")
    quantum = 2.0 ** tf.math.ceil(4 * tf.abs(level["posterize"]))  # keeps 4 to 8 bits
    x = tf.floor(tf.round(x) / quantum) * quantum
    x = tf.where(x >= 256.0 * (1.0 - tf.abs(level["solarize"])), 255.0 - x, x)
    return tf.reshape(tf.transpose(x, [0, 2, 1]), [-1, height, width, channels])


def _blur(planes: tf.Tensor, height: int, width: int) -> tf.Tensor:
    """A 3x3 blur with centre weight 5/13 that leaves the border alone."""
    x = tf.reshape(planes, [-1, height, width])
    rows = x[:, :-2] + x[:, 1:-1] + x[:, 2:]
    box = rows[:, :, :-2] + rows[:, :, 1:-1] + rows[:, :, 2:]
    change = tf.pad((box - 9 * x[:, 1:-1, 1:-1]) / 13, [[0, 0], [1, 1], [1, 1]])
    return planes + tf.reshape(change, tf.shape(planes))


def cutout(images: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    """Zero a square of up to half the side, at a random centre, in each standardised image."""
    height, width = images.shape[1:3]
    draws = tf.random.stateless_uniform([3, tf.shape(images)[0], 1], seed)
    y, x, reach = draws[0] * height, draws[1] * width, draws[2] * min(height, width) / 4
    down = tf.abs(tf.range(0.5, height) - y) < reach
    across = tf.abs(tf.range(0.5, width) - x) < reach
    return tf.where(down[:, :, None, None] & across[:, None, :, None], 0.0, images)
