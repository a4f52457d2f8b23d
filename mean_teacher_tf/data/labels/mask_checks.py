"""Refusing masks whose values are not classes: blurred masks, and instance masks."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import ndimage

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.labels import mask_files
from mean_teacher_tf.data.labels.mask_files import BLUR_ADVICE, MaskSummary

MAX_UNNAMED_CLASSES = 64  # more values than this are classes only if classes.txt names them
MIN_RAMPS = 10  # fewer in one mask may be chance
MANY_OBJECTS = 8
MASKS_LOOKED_AT = 5
_OVERRULE = "If its values are all classes, give --mask_values=classes."


def refuse_blur(summaries: Mapping[str, MaskSummary], thin_values: int) -> None:
    """Blur turns the jumps between values into ramps.

    `thin_values` is how many values have no name and never fill 3x3 pixels in any mask.
    """
    blurred = [
        path
        for path, each in summaries.items()
        if each.ramps >= max(MIN_RAMPS, each.jumps / 2, each.borders / 10)
    ]
    if thin_values > 2 or (blurred and thin_values) or len(blurred) > len(summaries) / 10:
        path = max(blurred or summaries, key=lambda each: len(summaries[each].indices))
        raise UserError(
            f"The mask {path} is blurred: its borders have values of their own. {BLUR_ADVICE} "
            f"{_OVERRULE}"
        )


def refuse_instances(summaries: Mapping[str, MaskSummary], value_count: int) -> None:
    """Objects are numbered 1, 2, 3 in each mask, or across the set, and each is in one piece."""
    paths = sorted(summaries, key=lambda each: -len(summaries[each].indices))
    counts = [len(summaries[path].indices) for path in paths]
    in_each = np.mean([_count_up(summaries[path]) for path in paths]) >= 0.9
    across = len(paths) > 1 and 2 * value_count > sum(counts)
    are_many = value_count > MANY_OBJECTS or (in_each and len(set(counts) - {1}) > 2)
    are_numbered = (in_each or across) and are_many and _are_in_one_piece(paths[:MASKS_LOOKED_AT])
    if are_numbered or value_count > MAX_UNNAMED_CLASSES:
        raise UserError(
            f"The mask {paths[0]} has {counts[0]} values, and seems to be an instance mask, with "
            f"one for each object. {mask_files.INSTANCE_ADVICE} {_OVERRULE}"
        )


def _count_up(summary: MaskSummary) -> bool:
    values = [index for index in summary.indices if index != 255]
    return values == list(range(len(values)))


def _are_in_one_piece(paths: Sequence[str]) -> bool:
    """Most values, that is: one object can hide the middle of another."""
    pieces = []
    for indices in map(mask_files.read, paths):
        for value, box in enumerate(ndimage.find_objects(indices), 1):
            if box:
                pieces.append(ndimage.label(indices[box] == value, np.ones((3, 3)))[1])
    return bool(np.mean(np.equal(pieces, 1)) >= 0.8)
