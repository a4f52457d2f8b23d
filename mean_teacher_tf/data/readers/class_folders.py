"""A folder for each class. Images beside those folders, or in unlabeled/, have no label."""

import collections
import os
from collections.abc import Sequence
from pathlib import Path

from mean_teacher_tf.base import messages
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.images import scan
from mean_teacher_tf.data.labels import class_names, mask_pairs
from mean_teacher_tf.data.problems import Problem
from mean_teacher_tf.data.readers import mask_folders, split_folders
from mean_teacher_tf.data.readers.interface import Reader, Source
from mean_teacher_tf.data.readers.loader import RecordLoader
from mean_teacher_tf.data.records import Record, split_in, split_named
from mean_teacher_tf.data.tables import columns
from mean_teacher_tf.recipes.schema import DataConfig

FEW_FOLDERS = 8


class ClassFolders(Reader):
    layout = "a folder of class folders"

    def accepts(self, path: Path, loader: RecordLoader) -> bool:
        return path.is_dir()

    def detect_task(self, paths: Sequence[Path], loader: RecordLoader) -> str:
        for path in paths:
            folders = [f for f in scan.subfolders(path) if not loader.has_other_role(f, path)]
            _refuse_other_labels(path, folders, loader)
            if masks := next(
                (each for each in folders if _holds_masks(each, folders, loader)), None
            ):
                raise UserError(
                    f"{masks} seems to hold masks. For segmentation, give it as --masks. If it is "
                    "a class, give --task=classification."
                )
        return super().detect_task(paths, loader)

    def read(self, source: Source, loader: RecordLoader) -> list[Record]:
        folders, loose = split_folders.contents(source.path, loader)
        folders = [folder for folder in folders if not loader.has_other_role(folder, source.path)]
        known = class_names.ClassIndex(loader.known_classes)
        _refuse_splits([folder for folder in folders if known.get(folder.name) is None])
        by_folder = collections.defaultdict(list)
        for folder in folders:
            paths = _without_masks(folder, loader)
            if not paths and source.flag == "dataset" and split_named(folder.name) != "unlabeled":
                raise UserError(f"The class folder {folder} holds no images. Fill it or remove it.")
            for path in paths:
                by_folder[os.path.dirname(path)].append(path)
        below = {
            name: Path(name).relative_to(source.path).parts
            for name in by_folder
            if not loader.has_other_role(Path(name), source.path)
        }
        meanings = _meanings(below, source, loader.options)
        records = [Record(path, *meanings[name]) for name in meanings for path in by_folder[name]]
        return [*map(Record, loose), *records]


def _meanings(
    folders: dict[str, tuple[str, ...]], source: Source, options: DataConfig
) -> dict[str, tuple[str, str, str]]:
    """The label, split and group that each folder's names give its images."""
    inner = {split_named(name) for names in folders.values() for name in names[1:]}
    has_splits = bool(inner & {"validation", "test"}) and options.split_column != "none"
    found, subfolders = {}, collections.defaultdict(set)
    for folder, (first, *rest) in folders.items():
        splits = [split_named(name) for name in rest] if has_splits else [None] * len(rest)
        names = [first, *(name for name, split in zip(rest, splits, strict=True) if not split)]
        names[1:] = [name for name in names[1:] if name.casefold() != "images"]
        label, group = (names[-1], "") if options.class_level == "last" else [*names, ""][:2]
        split = next(filter(None, splits), "")
        if "unlabeled" in (split, split_named(first), split_named(label)):
            label = split = group = ""
        found[folder] = label, split, class_names.key(group)
        subfolders[label].add(group)
    if has_splits:
        messages.say("Folders", f"{source.path.name}: those inside the classes give the split")
    # A class's only subfolder, such as images/, says nothing about its images.
    nested = {label for label, groups in subfolders.items() if len(groups - {""}) > 1}
    if nested and source.flag == "dataset":
        example = f"{min(nested)}/{max(subfolders[min(nested)])}"
        are_groups = "" if options.group_column == "none" else ", and each subfolder is a group"
        messages.say("Folders", f"in {example}, the first folder is the class{are_groups}")
        messages.say("", "--class_level=last makes the innermost folders the classes")
    nested = set() if options.group_column == "none" else nested
    return {
        name: (label, split, group if label in nested else "")
        for name, (label, split, group) in found.items()
    }


def _without_masks(folder: Path, loader: RecordLoader) -> list[str]:
    paths = scan.walk(folder, loader.problems)
    photos = mask_folders.MaskFolders().without_annotations(folder, paths)
    masks = {*paths} - {*photos} | {*mask_pairs.beside(photos)}
    loader.problems += [Problem(path, "passed over", "it is a mask") for path in sorted(masks)]
    return [path for path in paths if path not in masks]


def _holds_masks(folder: Path, siblings: list[Path], loader: RecordLoader) -> bool:
    """Such as labels/, if its files are named like those in another folder."""
    is_costly = len(siblings) > FEW_FOLDERS or loader.options.by_listing
    if is_costly and not mask_pairs.MASK_FOLDER.search(folder.name):
        return False
    return any(mask_pairs.are_paired(other, folder) for other in siblings if other != folder)


def _refuse_other_labels(path: Path, folders: list[Path], loader: RecordLoader) -> None:
    """Where a table labels the images, folders such as part_1/ and part_2/ are not classes."""
    names = {class_names.key(folder.name) for folder in folders}
    places = [path, path.parent] if split_named(path.name) else [path]
    files = (Path(each) for place in places for each in scan.files_in(place, (".csv",)))
    for file in [each for each in files if "submission" not in each.name.casefold()][:FEW_FOLDERS]:
        try:
            table = loader.table(file)
            with messages.listening(lambda event: None):
                images = table.locate(table.path_column).values()
        except UserError:
            continue
        cells = {class_names.key(cell) for _, row in table.body for cell in [*row, *table.header]}
        inside = sum(
            each.startswith(f"{path.resolve()}{os.sep}") and os.path.isfile(each) for each in images
        )
        if 2 * inside > len(images) and not names & cells and columns.may_have_labels(table):
            raise UserError(
                f"{file} seems to label the images in {path}. Give it as --dataset. If the "
                "folders there are the classes, give --task=classification."
            )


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
                f"{folder} stands among class folders. If it is the {split} set, give it as "
                f"--{split}. If it is a class, rename it."
            )
    splits = {split_in(folder.name): folder for folder in folders}
    for train in (folder for folder in folders if "train" in folder.name.casefold()):
        inside = {child.name for child in scan.subfolders(train)}
        for other in (folder for folder in folders if folder != train):
            is_held_out = other in (splits.get("test"), splits.get("validation"))
            is_named_alike = is_held_out and train == splits.get("train") and len(folders) < 5
            if is_named_alike or len(inside & {each.name for each in scan.subfolders(other)}) > 1:
                raise UserError(
                    f"{train} and {other} look like splits. Name them train, val or test, "
                    "or give them as --dataset and --test."
                )
