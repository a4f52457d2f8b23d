"""A folder of images and a folder of masks, whose files are paired by name."""

import fnmatch
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.images import scan
from mean_teacher_tf.data.labels import mask_pairs
from mean_teacher_tf.data.readers.interface import Reader, Source
from mean_teacher_tf.data.readers.loader import RecordLoader
from mean_teacher_tf.data.readers.split_folders import holds_splits, read_splits
from mean_teacher_tf.data.records import Record, split_named
from mean_teacher_tf.recipes.registry import DEFAULT_TASK

PREDICTIONS = "predictions.csv"  # in a folder of masks that `predict` wrote
_IMAGES = re.compile(r"(jpeg|png)?_?(images?|imgs?)(_?dir)?|leftimg8bit", re.IGNORECASE)
_MASKS = re.compile(r"masks?", re.IGNORECASE)
_INSTANCES = re.compile(r"object|instance", re.IGNORECASE)


class Folders(NamedTuple):
    images: Path
    masks: Path
    pattern: str = "*"  # of the masks' names


class MaskFolders(Reader):
    """Splits may lie inside the two folders or beside them, or be listed as Pascal VOC does."""

    tasks = ("segmentation",)
    layout = "a folder with images/ and masks/ in it"

    def accepts(self, path: Path, loader: RecordLoader) -> bool:
        return _folders(path, loader) is not None

    def detect_task(self, paths: Sequence[Path], loader: RecordLoader) -> str:
        """On its own, images/train may just as well hold class folders."""
        return self.tasks[0] if any(map(image_folder, paths)) else DEFAULT_TASK

    def read(self, source: Source, loader: RecordLoader) -> list[Record]:
        folders = _folders(source.path, loader)
        assert folders is not None
        images, masks, pattern = folders
        mask_paths = scan.walk(masks, loader.problems)
        chosen = [each for each in mask_paths if fnmatch.fnmatch(os.path.basename(each), pattern)]
        if mask_paths and not chosen:
            raise UserError(f"--masks: no file in {masks} is called {pattern}.")
        not_images = set(chosen if images.is_relative_to(masks) else mask_paths)
        paths = [path for path in loader.images_under(images) if path not in not_images]
        mask_of = mask_pairs.pair(paths, chosen, (images, masks))
        records = [Record(path, mask_of.get(path, "")) for path in paths]
        if holds_splits(images):
            return [_with_split(record, images) for record in records]
        if images == source.path:
            return records
        beside = [folder for folder in scan.subfolders(source.path) if split_named(folder.name)]
        return _with_listed_splits(records, source.path) + read_splits(source, beside, loader)

    def without_annotations(self, root: Path, paths: list[str]) -> list[str]:
        above = {folder for own in {Path(path).parent for path in paths} for folder in own.parents}
        inside = (folder for folder in above if folder.is_relative_to(root))
        masks = tuple(f"{each}{os.sep}" for folder in inside for each in _mask_folders(folder))
        return [path for path in paths if not path.startswith(masks)]


def image_folder(folder: Path) -> Path | None:
    """Its images/, or a folder with a name like that."""
    children = sorted(folder.iterdir(), reverse=True) if folder.is_dir() else ()
    return next((each for each in children if _IMAGES.fullmatch(each.name) and each.is_dir()), None)


def _mask_folders(folder: Path) -> list[Path]:
    """masks/, and any other folder beside images/ that has masks for it and is not `predict`'s."""
    if (images := image_folder(folder)) is None:
        return []

    def has_masks(other: Path) -> bool:
        is_predicted = (other / PREDICTIONS).exists() or any(other.glob(".unfinished-*"))
        is_taken = other == images or split_named(other.name) or is_predicted
        return not is_taken and mask_pairs.are_paired(images, other)

    return [f for f in scan.subfolders(folder) if _MASKS.fullmatch(f.name) or has_masks(f)]


def _folders(path: Path, loader: RecordLoader) -> Folders | None:
    if not path.is_dir():
        return None
    if given := loader.masks_for(path):
        is_in_each_split = given[0] == path and holds_splits(path)
        is_ours = bool(scan.sample(given[0])) and not is_in_each_split
        return Folders(image_folder(path) or path, *given) if is_ours else None
    if images := image_folder(path):
        found = [each for each in _mask_folders(path) if not loader.has_other_role(each, path)]
        found = [each for each in found if not _INSTANCES.search(each.name)] or found
        if len(found) > 1:
            names = " or ".join(each.name for each in found)
            raise UserError(f"In {path}, the masks could be {names}. Give --masks.")
        return Folders(images, found[0]) if found else None
    # images/test, on its own, goes with masks/test.
    if _IMAGES.fullmatch(path.parent.name) and (both := _folders(path.parent.parent, loader)):
        masks = both.masks / path.name
        return Folders(path, masks, both.pattern) if masks.is_dir() else None
    return None


def _with_split(record: Record, images: Path) -> Record:
    split = split_named(Path(record.path).relative_to(images).parts[0])
    if split is None:
        raise UserError(f"{record.path} is in no split's folder. Move it into one.")
    return record._replace(split="train" if split == "unlabeled" else split)


def _with_listed_splits(records: list[Record], root: Path) -> list[Record]:
    """Pascal VOC lists the names of each split's images in ImageSets/Segmentation/."""
    lists = {split_named(file.stem): file for file in root.glob("ImageSets/Segmentation/*.txt")}
    split_of = {
        name.strip(): split
        for split in ("train", "validation", "test")
        if "train" in lists and split in lists
        for name in lists[split].read_text("utf-8-sig", "surrogateescape").splitlines()
    }
    return [each.in_split(split_of.get(Path(each.path).stem, "")) for each in records]
