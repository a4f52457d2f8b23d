"""A folder with train/ and perhaps val/, test/ and unlabeled/, each in any other format."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.images import formats, scan
from mean_teacher_tf.data.problems import Problem
from mean_teacher_tf.data.readers.interface import Reader, Source
from mean_teacher_tf.data.readers.loader import RecordLoader, detect_task
from mean_teacher_tf.data.records import Record, split_named
from mean_teacher_tf.recipes.registry import TASKS


class SplitFolders(Reader):
    tasks = tuple(TASKS)

    def accepts(self, path: Path, loader: RecordLoader) -> bool:
        return holds_splits(path)

    def detect_task(self, paths: Sequence[Path], loader: RecordLoader) -> str:
        folders = (folder for path in paths for folder in scan.subfolders(path))
        return detect_task([f for f in folders if split_named(f.name) == "train"], loader.options)

    def read(self, source: Source, loader: RecordLoader) -> list[Record]:
        return read_splits(source, scan.subfolders(source.path), loader)


def holds_splits(folder: Path) -> bool:
    """A class may well be called train. A split lies beside another split, or alone."""
    names = {split_named(f.name) for f in (scan.subfolders(folder) if folder.is_dir() else ())}
    return "train" in names and bool(names & {"test", "validation"} or None not in names)


def read_splits(source: Source, folders: Iterable[Path], loader: RecordLoader) -> list[Record]:
    """The records in these subfolders of `source`, each of which is named after its split."""
    for path in contents(source.path, loader)[1]:
        loader.problems.append(Problem(path, "passed over", "it is in no split's folder"))
    records: list[Record] = []
    for folder in folders:
        split = split_named(folder.name)
        if split is None:
            if not loader.has_other_role(folder, source.path) and scan.walk(folder, []):
                loader.problems.append(Problem(str(folder), "passed over", "it is not a split"))
        elif split == "unlabeled":
            records += map(Record, loader.images_under(folder))
        elif split != "train" and loader.reader_for(folder) is None:
            reason = "it has no labels in any known format"
            loader.problems.append(Problem(str(folder), "passed over", reason))
        else:
            found = loader.one_split(folder, source.flag if split == "train" else split)
            records += [record._replace(split=split) for record in found]
    return records


def contents(folder: Path, loader: RecordLoader) -> tuple[list[Path], list[str]]:
    """Its subfolders and its images. A broken link may be a class on a disk that is not mounted."""
    subfolders, images = scan.children(folder, loader.problems)
    for path in images:
        if not os.path.exists(path) and not formats.has_suffix(path):
            raise UserError(f"{path} is a link that leads nowhere. Fix it or remove it.")
    return subfolders, images
