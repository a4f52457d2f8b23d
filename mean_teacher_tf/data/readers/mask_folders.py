"""A folder with images/ and masks/, whose files are paired by name."""

import collections
import os
import re
from collections.abc import Sequence
from pathlib import Path

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.images import formats, scan
from mean_teacher_tf.data.labels import class_names
from mean_teacher_tf.data.problems import Problems
from mean_teacher_tf.data.readers.interface import Reader, Source
from mean_teacher_tf.data.readers.loader import RecordLoader
from mean_teacher_tf.data.readers.split_folders import SplitFolders, read_splits
from mean_teacher_tf.data.records import Record, split_named
from mean_teacher_tf.recipes.registry import DEFAULT_TASK

MASK_ENDING = re.compile(r"[_\-. ]masks?$")


class MaskFolders(Reader):
    """Splits may lie inside the two folders, as images/train and masks/train, or beside them."""

    tasks = ("segmentation",)
    layout = "a folder with images/ and masks/ in it"

    def accepts(self, path: Path) -> bool:
        return bool(images_and_masks(path) or _one_split_of_pair(path))

    def detect_task(self, paths: Sequence[Path]) -> str:
        """On its own, images/train may just as well hold class folders."""
        return self.tasks[0] if any(map(images_and_masks, paths)) else DEFAULT_TASK

    def read(self, source: Source, loader: RecordLoader) -> list[Record]:
        pair = images_and_masks(source.path) or _one_split_of_pair(source.path)
        assert pair is not None
        records = self._paired(*pair, loader.problems)
        if SplitFolders().accepts(pair[0]):
            return [_with_split(record, pair[0]) for record in records]
        if pair[0] == source.path:
            return records
        beside = [folder for folder in scan.subfolders(source.path) if split_named(folder.name)]
        return records + read_splits(source, beside, loader)

    def without_annotations(self, root: Path, paths: list[str]) -> list[str]:
        """Masks lie in a masks/ beside an images/, or are called X_mask beside an X."""
        above = {folder for own in {Path(path).parent for path in paths} for folder in own.parents}
        pairs = (images_and_masks(folder) for folder in above if folder.is_relative_to(root))
        mask_folders = tuple(f"{pair[1]}{os.sep}" for pair in pairs if pair)
        stems = {os.path.splitext(path)[0] for path in paths}

        def is_mask(path: str) -> bool:
            stem = os.path.splitext(path)[0]
            has_its_image = MASK_ENDING.search(stem) and MASK_ENDING.sub("", stem) in stems
            return path.startswith(mask_folders) or bool(has_its_image)

        return [path for path in paths if not is_mask(path)]

    def _paired(self, images: Path, masks: Path, problems: Problems) -> list[Record]:
        paths = self.without_annotations(images, scan.walk(images, problems))
        by_name = collections.defaultdict(list)
        for path in paths:
            by_name[class_names.folded(relative_stem(path, images))].append(path)
        mask_of: dict[str, str] = {}
        for mask in scan.walk(masks, problems):
            name = class_names.folded(relative_stem(mask, masks))
            fits = by_name.get(name) or by_name.get(MASK_ENDING.sub("", name))
            if not fits:
                raise UserError(f"The mask {mask} has no image of the same name in {images}.")
            if len(fits) > 1:
                raise UserError(f"The mask {mask} fits both {fits[0]} and {fits[1]}. Rename one.")
            if mask_of.setdefault(fits[0], mask) != mask:
                raise UserError(f"{fits[0]} has two masks, {mask_of[fits[0]]} and {mask}.")
        return [Record(path, mask_of.get(path, "")) for path in paths]


def images_and_masks(folder: Path) -> tuple[Path, Path] | None:
    """Its folders images/ and masks/, if it has both."""
    children = folder.iterdir() if folder.is_dir() else ()
    named = (each for each in children if re.fullmatch("(?i)images?|masks?", each.name))
    inside = {each.name.casefold(): each for each in named if each.is_dir()}
    images = inside.get("images") or inside.get("image")
    masks = inside.get("masks") or inside.get("mask")
    return (images, masks) if images and masks else None


def relative_stem(path: str, root: Path | str) -> str:
    """The path below `root`, without an image's extension."""
    below = os.path.relpath(path, root)
    return os.path.splitext(below)[0] if formats.has_suffix(below) else below


def _one_split_of_pair(folder: Path) -> tuple[Path, Path] | None:
    """For images/test: itself and masks/test."""
    is_in_images = folder.parent.name.casefold() in ("image", "images")
    pair = images_and_masks(folder.parent.parent) if is_in_images else None
    if pair and pair[0] == folder.parent and (pair[1] / folder.name).is_dir():
        return folder, pair[1] / folder.name
    return None


def _with_split(record: Record, images: Path) -> Record:
    split = split_named(Path(record.path).relative_to(images).parts[0])
    if split is None:
        raise UserError(f"{record.path} is in no split's folder. Move it into one.")
    return record._replace(split="train" if split == "unlabeled" else split)
