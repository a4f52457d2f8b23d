"""Choosing the working resolution from the masks: the lowest that loses little of them."""

from collections.abc import Iterable

import numpy as np
from PIL import Image

from mean_teacher_tf.data.labels.mask_files import LINES_SAMPLED

SHORTER_SIDE = 1_000_000  # a tile size that leaves it to each picture's shorter side
MAX_LOST = 0.03  # of a class's pixels, as the mean over the classes
MAX_ENLARGEMENT = 1.25  # it adds no detail, but a thin thing then fills more of a patch
MIN_GAIN = 1.2  # in resolution, for which smaller tiles are worth their number


def choose(masks: Iterable[Image.Image], classes: int, side: int) -> int:
    """How many pixels of a picture, along each axis, a tile of this `side` should cover.

    If n pixels shrink into one, a border moves by n/4 on average. So a class loses that many
    pixels for each time that a row or a column crosses its border.
    """
    crossings, areas, longest_short_side = np.zeros(classes), np.zeros(classes), 0
    for mask in map(np.asarray, masks):
        longest_short_side = max(longest_short_side, min(mask.shape))
        for whole in (mask, mask.T):
            step = len(whole) // LINES_SAMPLED + 1
            lines = whole[::step]
            changes = lines[:, 1:] != lines[:, :-1]
            both_sides = np.concatenate([lines[:, 1:][changes], lines[:, :-1][changes]])
            crossings += step * np.bincount(both_sides, minlength=classes)[:classes]
            areas += step * np.bincount(lines.ravel(), minlength=classes)[:classes] / 2
    shares = crossings[areas > 0] / areas[areas > 0]
    lost_per_pixel = float(shares.sum()) / max(1, len(shares)) / 4
    size = side * max(1 / MAX_ENLARGEMENT, MAX_LOST / max(lost_per_pixel, 1e-9))
    return round(size) if MIN_GAIN * size < longest_short_side else SHORTER_SIDE
