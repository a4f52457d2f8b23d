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
from mean_teacher_tf.data.readers import annotated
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
        return _folders(path, loader) is not None or bool(_parts(path, loader))

    def detect_task(self, paths: Sequence[Path], loader: RecordLoader) -> str:
        """images/train, or folders with other names, may just as well be for classification."""
        if nested := [path for path in paths if _folders(path, loader) is None]:
            return annotated.task_of(nested, loader, "masks")
        found = (_folders(path, loader) for path in paths if image_folder(path))
        is_sure = any(each and mask_pairs.MASK_FOLDER.search(each.masks.name) for each in found)
        return self.tasks[0] if is_sure else DEFAULT_TASK

    def read(self, source: Source, loader: RecordLoader) -> list[Record]:
        if (folders := _folders(source.path, loader)) is None:
            parts = (Source(part, source.flag) for part in _parts(source.path, loader))
            return [record for part in parts for record in self.read(part, loader)]
        images, masks, pattern = folders
        mask_paths = scan.walk(masks, loader.problems)
        chosen = [each for each in mask_paths if fnmatch.fnmatch(os.path.basename(each), pattern)]
        if mask_paths and not chosen:
            raise UserError(f"--masks: no file in {masks} is called {pattern}.")
        not_images = set(chosen if images.is_relative_to(masks) else mask_paths)
        paths = [path for path in loader.images_under(images) if path not in not_images]
        paths = mask_pairs.without_masks(paths) if images == masks else paths
        mask_of = mask_pairs.pair(paths, chosen, (images, masks))
        records = [Record(path, mask_of.get(path, "")) for path in paths]
        if holds_splits(images):
            return [_with_split(record, images) for record in records]
        if images == source.path:
            return records
        beside = [folder for folder in scan.subfolders(source.path) if split_named(folder.name)]
        if loader.options.split_column != "none":
            records = _with_listed_splits(records, source.path, images)
        return records + read_splits(source, beside, loader)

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


def _parts(path: Path, loader: RecordLoader) -> list[Path]:
    """Its subfolders, such as one for each patient, if each has images and masks of its own."""
    inside = scan.subfolders(path) if path.is_dir() and not holds_splits(path) else []
    parts = [folder for folder in inside if not loader.has_other_role(folder, path)]
    return parts if all(image_folder(part) and _folders(part, loader) for part in parts) else []


def _with_split(record: Record, images: Path) -> Record:
    split = split_named(Path(record.path).relative_to(images).parts[0])
    if split is None:
        raise UserError(f"{record.path} is in no split's folder. Move it into one.")
    return record._replace(split="train" if split == "unlabeled" else split)


def _with_listed_splits(records: list[Record], root: Path, images: Path) -> list[Record]:
    """Files such as val.txt list a split's images or folders. Pascal VOC's are in ImageSets/."""
    places = [root / "ImageSets/Segmentation", *sorted(root.glob("ImageSets/20*"))[-1:], root]
    lists = next(filter(None, (sorted(place.glob("*.txt")) for place in places)), [])
    split_of = {
        mask_pairs.relative_stem(str(images / line.strip()), images): split
        for file in lists
        if (split := split_named(file.stem)) in ("validation", "test")
        for line in filter(str.strip, file.read_text("utf-8-sig", "surrogateescape").splitlines())
    }
    by_name = {os.path.basename(name): split for name, split in split_of.items()}

    def listed(record: Record) -> str:
        name = Path(mask_pairs.relative_stem(record.path, images))
        if len(name.parts) == 1:
            return by_name.get(name.name, "")
        return next((split_of[each] for each in (str(name), *name.parts) if each in split_of), "")

    return [record.in_split(listed(record)) for record in records]
