"""Pairing the files of images/ with those of masks/, by name."""

import collections
import os
import re
from pathlib import Path

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data import classes, folders, formats
from mean_teacher_tf.data.examples import Problems
from mean_teacher_tf.data.tables import Entry

_MASK_ENDING = re.compile(r"[_\-. ]masks?$")


def entries(images: Path, masks: Path, problems: Problems) -> list[Entry]:
    """Every image, with the path of its mask as its label if it has one."""
    paths = folders.walk(images, problems)
    by_name = collections.defaultdict(list)
    for path in paths:
        by_name[_name(path, images)].append(path)

    mask_of: dict[str, str] = {}
    for mask in folders.walk(masks, problems):
        name = _name(mask, masks)
        fits = by_name.get(name) or by_name.get(_MASK_ENDING.sub("", name))
        if not fits:
            raise UserError(f"The mask {mask} has no image of the same name in {images}.")
        if len(fits) > 1:
            raise UserError(f"The mask {mask} fits both {fits[0]} and {fits[1]}. Rename one.")
        if mask_of.setdefault(fits[0], mask) != mask:
            raise UserError(f"{fits[0]} has two masks, {mask_of[fits[0]]} and {mask}. Keep one.")
    return [Entry(path, mask_of.get(path, "")) for path in paths]


def _name(path: str, root: Path) -> str:
    """The path below `root`, without its extension and its case."""
    below = os.path.relpath(path, root)
    return classes.folded(os.path.splitext(below)[0] if formats.has_suffix(below) else below)
