"""Which files a folder or a table holds, and under which labels. Nothing is decoded here."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.dataset import Problems
from mean_teacher_tf.data.images import formats, scan
from mean_teacher_tf.data.labels import class_names, multilabel
from mean_teacher_tf.data.readers import mask_folders
from mean_teacher_tf.data.records import SUGGESTED, Record
from mean_teacher_tf.data.tables import columns, label_cells, match_paths
from mean_teacher_tf.data.tables.columns import Table
from mean_teacher_tf.recipes.paths import images_and_masks

_SPLITS = {
    "train": ("train", "training"),
    "validation": ("val", "valid", "validation"),
    "test": ("test", "testing"),
    "unlabeled": label_cells.NO_LABEL,
}
_SPLIT_OF = {alias: split for split, aliases in _SPLITS.items() for alias in aliases}


def _split_of(folder: Path) -> str | None:
    return _SPLIT_OF.get(class_names.key(folder.name))


def _subfolders(folder: Path) -> list[Path]:
    return scan.children(folder, [])[0]


def _not_empty(records: list[Record], flag: str, source: Path) -> list[Record]:
    if not records:
        raise UserError(f"--{flag}={source} holds no images.")
    return records


@dataclass
class Listing:
    """Lists the sources of one command, and gathers what it passes over in `problems`."""

    problems: Problems = field(default_factory=list)
    pools: Sequence[Path] = ()  # where else to look for the images that a table names
    known_classes: Sequence[str] = ()  # of a run that exists, which may have one named test
    task: str = "classification"
    _tags_seen: list[str] = field(default_factory=list, init=False)

    def unlabeled(self, source: Path, flag: str) -> list[Record]:
        """The images in a tree, in a table, or one image, without labels."""
        if source.is_dir():
            records = self._tree(source)
        elif source.suffix.lower() in formats.UNREAD_SUFFIXES or _is_one_image(source):
            records = [Record(str(source))]
        else:
            records = match_paths.located(source, Table.read(source).records(None), self.pools)
        return _not_empty(records, flag, source)

    def _tree(self, root: Path) -> list[Record]:
        paths = scan.walk(root, self.problems)
        paths = mask_folders.without_masks(root, paths) if self.task == "segmentation" else paths
        return list(map(Record, paths))

    def with_labels(self, source: Path, flag: str) -> list[Record]:
        """The entries of class folders or a table, of which at least one must have a label."""
        records = self.records(source, flag)
        if not any(record.label for record in records):
            advice = "class folders or a filled-in table"
            advice = "some masks" if self.task == "segmentation" else advice
            raise UserError(f"--{flag}={source} has no labels: give {advice}.")
        return records

    def to_score(self, source: Path, flag: str) -> list[Record]:
        """`with_labels`, without the images that `suggest` chose, which are no random sample."""
        records = self.with_labels(source, flag)
        chosen = [record.path for record in records if record.picked == SUGGESTED]
        self.problems += [(path, "not scored: suggest chose it") for path in chosen]
        records = [record for record in records if record.picked != SUGGESTED]
        if not any(record.label for record in records):
            raise UserError(
                f"--{flag}={source} has only labels that suggest chose, not random ones."
            )
        return records

    def dataset(self, source: Path) -> dict[str, list[Record]]:
        """The entries of --dataset, by split: train, and perhaps validation and test."""
        split_folders = _split_folders(source) if source.is_dir() else {}
        paired = images_and_masks(source) if self.task == "segmentation" else None
        if paired and _split_folders(paired[0]):
            return self._splits_inside(*paired)
        if paired:
            beside = filter(_split_of, _subfolders(source))
            split_folders = {source: "train", **{folder: _split_of(folder) for folder in beside}}
        if not split_folders:
            return {"train": self.records(source, "dataset")}
        _, loose = scan.children(source, self.problems)
        _refuse_broken_links(loose)
        self.problems += [(path, "passed over: it is in no split's folder") for path in loose]
        splits: dict[str, list[Record]] = {}
        for folder, split in split_folders.items():
            if split is None:
                if scan.walk(folder, self.problems):
                    raise UserError(
                        f"{folder} holds images but is no split. Move it out of {source}."
                    )
            elif split == "unlabeled":
                splits.setdefault("train", []).extend(self._tree(folder))
            elif self.task == "segmentation" and not images_and_masks(folder):
                self.problems.append((str(folder), "passed over: it has no masks/ beside images/"))
            else:
                records = self.records(folder, "dataset" if split == "train" else split)
                splits.setdefault(split, []).extend(records)
        return splits

    def _splits_inside(self, images: Path, masks: Path) -> dict[str, list[Record]]:
        """The other common layout for masks: images/train, images/val, masks/train and so on."""
        splits: dict[str, list[Record]] = {}
        for record in mask_folders.records(images, masks, self.problems):
            split = _split_of(Path(Path(record.path).relative_to(images).parts[0]))
            if split is None:
                raise UserError(f"{record.path} is in no split's folder. Move it into one.")
            splits.setdefault("train" if split == "unlabeled" else split, []).append(record)
        return splits

    def records(self, source: Path, flag: str) -> list[Record]:
        """A table's rows, or a folder of class folders. Images beside those have no label."""
        if self.task == "segmentation":
            return _not_empty(self._pairs(source, flag), flag, source)
        if not source.is_dir():
            table = Table.read(source)
            rows = table.records(self.task, [*self.known_classes, *self._tags_seen])
            self._tags_seen += multilabel.names_in(record for _, record in rows)
            table.say_what_was_guessed()
            return _not_empty(match_paths.located(source, rows, self.pools), flag, source)
        if self.task == "multilabel":
            raise UserError(f"--{flag}={source} is a folder, and tags can only come from a table.")
        _refuse_splits(source, flag)
        subfolders, loose = scan.children(source, self.problems)
        _refuse_broken_links(loose)
        self._refuse_splits_among_classes(subfolders)
        records = list(map(Record, loose))
        for folder in subfolders:
            label = "" if _split_of(folder) == "unlabeled" else folder.name
            paths = scan.walk(folder, self.problems)
            if label and not paths and flag == "dataset":
                raise UserError(f"The class folder {folder} holds no images. Fill it or remove it.")
            records += [Record(path, label) for path in paths]
        return _not_empty(records, flag, source)

    def _pairs(self, source: Path, flag: str) -> list[Record]:
        if paired := images_and_masks(source):
            _refuse_splits(paired[0], flag)
            return mask_folders.records(*paired, self.problems)
        around = images_and_masks(source.parent.parent)  # it may be images/test, beside masks/test
        if around and around[0] == source.parent and (around[1] / source.name).is_dir():
            return mask_folders.records(source, around[1] / source.name, self.problems)
        if source.is_dir():
            _refuse_splits(source, flag)
        raise UserError(f"--{flag}={source} must be a folder with images/ and masks/ in it.")

    def _refuse_splits_among_classes(self, subfolders: list[Path]) -> None:
        known = class_names.Numbering(self.known_classes)
        new = [folder for folder in subfolders if known.get(folder.name) is None]
        for folder in new:
            is_a_quality = class_names.key(folder.name) == "valid" and not _subfolders(folder)
            if (split := _split_of(folder)) in ("validation", "test") and not is_a_quality:
                raise UserError(
                    f"{folder} stands among class folders. If it is the {split} set, move it out "
                    f"and give it as --{split}. If it is a class, rename it."
                )
        for train in (folder for folder in new if "train" in folder.name.casefold()):
            inside = {child.name for child in _subfolders(train)}
            for other in (folder for folder in new if folder != train and inside):
                if len(inside & {child.name for child in _subfolders(other)}) > 1:
                    raise UserError(
                        f"{train} and {other} look like splits. Name them train, val or test, "
                        "or give them as --dataset and --test."
                    )


def _refuse_splits(folder: Path, flag: str) -> None:
    if _split_folders(folder):
        raise UserError(f"--{flag}={folder} holds splits. Name the one to use, such as test/.")


def _is_one_image(source: Path) -> bool:
    return formats.has_suffix(source.name) or (
        source.is_file() and formats.is_recognised(str(source))
    )


def _refuse_broken_links(paths: list[str]) -> None:
    """One that stands beside class folders may be a class, on a disk that is not mounted."""
    for path in paths:
        if not os.path.exists(path) and not formats.has_suffix(path):
            raise UserError(f"{path} is a link that leads nowhere. Mend it or remove it.")


def _split_folders(root: Path) -> dict[Path, str | None]:
    """Each subfolder's split, if `root` is laid out in splits and not in classes."""
    splits = {folder: _split_of(folder) for folder in _subfolders(root)}
    named = set(splits.values())
    # A class may well be called train. A split stands beside another, or alone.
    if "train" in named and (named & {"test", "validation"} or None not in named):
        return splits
    return {}
