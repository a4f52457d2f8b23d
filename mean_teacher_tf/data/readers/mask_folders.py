"""Pairing the files of images/ with those of masks/, by name."""

import collections
import os
import re
from pathlib import Path

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.dataset import Problems
from mean_teacher_tf.data.images import formats, scan
from mean_teacher_tf.data.labels import class_names
from mean_teacher_tf.data.records import Record
from mean_teacher_tf.recipes.paths import images_and_masks

_MASK_ENDING = re.compile(r"[_\-. ]masks?$")
_MASK_FOLDER = re.compile(r"^(labels?|annot|segment|ground.?truth|gt$)|_masks?$", re.IGNORECASE)


def records(images: Path, masks: Path, problems: Problems) -> list[Record]:
    """Every image, with the path of its mask as its label if it has one."""
    paths = without_masks(images, scan.walk(images, problems))
    by_name = collections.defaultdict(list)
    for path in paths:
        by_name[_name(path, images)].append(path)

    mask_of: dict[str, str] = {}
    for mask in scan.walk(masks, problems):
        name = _name(mask, masks)
        fits = by_name.get(name) or by_name.get(_MASK_ENDING.sub("", name))
        if not fits:
            raise UserError(f"The mask {mask} has no image of the same name in {images}.")
        if len(fits) > 1:
            raise UserError(f"The mask {mask} fits both {fits[0]} and {fits[1]}. Rename one.")
        if mask_of.setdefault(fits[0], mask) != mask:
            raise UserError(f"{fits[0]} has two masks, {mask_of[fits[0]]} and {mask}. Keep one.")
    return [Record(path, mask_of.get(path, "")) for path in paths]


def without_masks(root: Path, paths: list[str]) -> list[str]:
    """Those that are neither in a masks/ beside an images/, nor called X_mask beside an X."""
    above = {
        folder for parent in {Path(path).parent for path in paths} for folder in parent.parents
    }
    holds = [folder for folder in above if folder.is_relative_to(root)]
    mask_folders = tuple(f"{found[1]}{os.sep}" for found in map(images_and_masks, holds) if found)
    stems = {os.path.splitext(path)[0] for path in paths}

    def is_mask(path: str) -> bool:
        stem = os.path.splitext(path)[0]
        has_its_image = _MASK_ENDING.search(stem) and _MASK_ENDING.sub("", stem) in stems
        return path.startswith(mask_folders) or bool(has_its_image)

    return [path for path in paths if not is_mask(path)]


def refuse_masks_as_class(records: list[Record]) -> None:
    """Folders such as images/ and labels/, with the same names in both, are no classes."""
    stems = collections.defaultdict(set)
    for record in records:
        stems[record.label].add(_MASK_ENDING.sub("", Path(record.path).stem))
    for name in filter(_MASK_FOLDER.search, stems):
        if any(stems[name] <= stems[other] for other in stems if other != name):
            raise UserError(
                f"The folder {name} seems to hold masks. For segmentation, name the two folders "
                "images/ and masks/. If it is a class, give --task=classification."
            )


def _name(path: str, root: Path) -> str:
    """The path below `root`, without its extension and its case."""
    below = os.path.relpath(path, root)
    return class_names.folded(os.path.splitext(below)[0] if formats.has_suffix(below) else below)
