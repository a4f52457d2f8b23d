"""A folder for each class. Images beside those folders, or in unlabeled/, have no label."""

import re
from collections.abc import Sequence
from pathlib import Path

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.images import scan
from mean_teacher_tf.data.labels import class_names
from mean_teacher_tf.data.readers import mask_folders, split_folders
from mean_teacher_tf.data.readers.interface import Reader, Source
from mean_teacher_tf.data.readers.loader import RecordLoader
from mean_teacher_tf.data.records import Record, split_named

_MASK_FOLDER = re.compile(r"^(labels?|annot|segment|ground.?truth|gt$)|_masks?$", re.IGNORECASE)


class ClassFolders(Reader):
    layout = "a folder of class folders"

    def accepts(self, path: Path) -> bool:
        return path.is_dir()

    def detect_task(self, paths: Sequence[Path]) -> str:
        for folders in map(scan.subfolders, paths):
            if masks := next((each for each in folders if _holds_masks(each, folders)), None):
                raise UserError(
                    f"{masks} seems to hold masks. For segmentation, name the two folders "
                    "images/ and masks/. If it is a class, give --task=classification."
                )
        return super().detect_task(paths)

    def read(self, source: Source, loader: RecordLoader) -> list[Record]:
        folders, loose = split_folders.contents(source.path, loader)
        known = class_names.ClassIndex(loader.known_classes)
        _refuse_splits([folder for folder in folders if known.get(folder.name) is None])
        records = list(map(Record, loose))
        for folder in folders:
            label = "" if split_named(folder.name) == "unlabeled" else folder.name
            paths = scan.walk(folder, loader.problems)
            if label and not paths and source.flag == "dataset":
                raise UserError(f"The class folder {folder} holds no images. Fill it or remove it.")
            records += [Record(path, label) for path in paths]
        return records


def _holds_masks(folder: Path, siblings: list[Path]) -> bool:
    """Such as labels/, if each of its files is named like one in another folder."""

    def stems(each: Path) -> set[str]:
        return {mask_folders.MASK_ENDING.sub("", Path(path).stem) for path in scan.walk(each, [])}

    if split_named(folder.name) == "train" and mask_folders.images_and_masks(folder):
        return True
    own = stems(folder) if _MASK_FOLDER.search(folder.name) else None
    return bool(own and any(own <= stems(other) for other in siblings if other != folder))


def _refuse_splits(folders: list[Path]) -> None:
    """Refuse folders that look like splits, which must never become classes."""
    for folder in folders:
        is_class_named_valid = class_names.key(folder.name) == "valid" and not scan.subfolders(
            folder
        )
        if (split := split_named(folder.name)) in (
            "validation",
            "test",
        ) and not is_class_named_valid:
            raise UserError(
                f"{folder} stands among class folders. If it is the {split} set, move it out "
                f"and give it as --{split}. If it is a class, rename it."
            )
    for train in (folder for folder in folders if "train" in folder.name.casefold()):
        inside = {child.name for child in scan.subfolders(train)}
        for other in (folder for folder in folders if folder != train and inside):
            if len(inside & {child.name for child in scan.subfolders(other)}) > 1:
                raise UserError(
                    f"{train} and {other} look like splits. Name them train, val or test, "
                    "or give them as --dataset and --test."
                )
