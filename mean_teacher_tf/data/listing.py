"""Which files a folder or a table holds, and under which labels. Nothing is decoded here."""

import os
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data import pictures, tables

Entry = tuple[str, str]  # an absolute path, and a label or ""

_SPLITS = {
    "train": ("train", "training"),
    "validation": ("val", "valid", "validation"),
    "test": ("test", "testing"),
    "unlabeled": tables.NO_LABEL,
}
_SPLIT_OF = {alias: split for split, aliases in _SPLITS.items() for alias in aliases}
# Formats that are plainly pictures but are not read: they are reported, not passed over.
_OTHER_PICTURES = {".avif", ".jxl", ".jp2", ".svg", ".psd", ".dng", ".cr2", ".cr3", ".nef", ".arw"}


def class_key(label: str) -> str:
    """Names that differ only in case, surrounding spaces or Unicode form are one class."""
    return unicodedata.normalize("NFC", label.strip().casefold())


def class_names(labels: Iterable[str]) -> tuple[str, ...]:
    """One spelling for each class, in an order that does not depend on the spelling."""
    spellings = {class_key(name): name for name in sorted(set(map(str.strip, labels))) if name}
    for name in spellings.values():
        if any(unicodedata.category(character) == "Cs" for character in name):
            raise UserError(f"The class folder {name!r} has a name that is not UTF-8. Rename it.")
    return tuple(unicodedata.normalize("NFC", spellings[key]) for key in sorted(spellings))


def _visible(name: str) -> bool:
    return not name.startswith(".") and name not in ("__MACOSX", "@eaDir")


def _is_picture(name: str) -> bool:
    suffix = os.path.splitext(name)[1].lower()
    return _visible(name) and (suffix in pictures.SUFFIXES or suffix in _OTHER_PICTURES)


def _is_ours(folder: Path) -> bool:
    """Runs and sweeps land among the images when those are in the current folder."""
    return any(
        (folder / marker).exists() or (folder.name == parent and any(folder.glob(f"*/{marker}")))
        for parent, marker in (("runs", "run.json"), ("sweeps", "sweep.flags"))
    )


def _subfolders(folder: Path) -> list[Path]:
    children = (child for child in folder.iterdir() if _visible(child.name) and child.is_dir())
    return sorted(child for child in children if not _is_ours(child))


def _walk(root: Path) -> list[str]:
    """Every image in a tree. Links are followed, each folder once."""

    def refuse(error: OSError) -> None:
        raise error

    paths, seen = [], set()
    for folder, folders, files in os.walk(root, onerror=refuse, followlinks=True):
        real = os.path.realpath(folder)
        folders[:] = [] if real in seen else sorted(filter(_visible, folders))
        folders[:] = [name for name in folders if not _is_ours(Path(folder, name))]
        if real not in seen:
            paths += [os.path.join(folder, name) for name in sorted(files) if _is_picture(name)]
        seen.add(real)
    return paths


def _not_empty(entries: list[Entry], flag: str, source: Path) -> list[Entry]:
    if not entries:
        raise UserError(f"--{flag}={source} holds no images.")
    return entries


def unlabeled(source: Path, flag: str) -> list[Entry]:
    """The images in a tree, in a table, or one image, without labels."""
    if source.is_dir():
        paths = _walk(source)
    elif _is_picture(source.name):
        paths = [str(source)]
    else:
        paths = [path for path, _ in tables.read(source, labels=False)]
    return _not_empty([(path, "") for path in paths], flag, source)


def with_labels(source: Path, flag: str) -> list[Entry]:
    """The entries of class folders or a table, of which at least one must have a label."""
    entries = _entries(source, flag)
    if not any(label for _, label in entries):
        raise UserError(
            f"--{flag}={source} has no labels: give class folders or a filled-in table."
        )
    return entries


def _entries(source: Path, flag: str) -> list[Entry]:
    """A table's rows, or a folder of class folders. Images beside those have no label."""
    if not source.is_dir():
        return _not_empty(tables.read(source), flag, source)
    if _split_folders(source):
        raise UserError(f"--{flag}={source} holds splits. Name the one to use, such as test/.")
    entries = [(str(file), "") for file in sorted(source.iterdir()) if _is_picture(file.name)]
    for folder in _subfolders(source):
        label = "" if _SPLIT_OF.get(class_key(folder.name)) == "unlabeled" else folder.name
        paths = _walk(folder)
        if label and not paths and flag == "dataset":
            raise UserError(f"The class folder {folder} holds no images. Fill it or remove it.")
        entries += [(path, label) for path in paths]
    return _not_empty(entries, flag, source)


def _split_folders(root: Path) -> dict[Path, str | None]:
    """Each subfolder's split, if `root` is laid out in splits and not in classes."""
    splits = {folder: _SPLIT_OF.get(class_key(folder.name)) for folder in _subfolders(root)}
    named = set(splits.values())
    # A class may well be called train. A split stands beside another, or alone.
    return (
        splits if "train" in named and (named & {"test", "validation"} or None not in named) else {}
    )


def _refuse_misnamed_splits(root: Path) -> None:
    """Such as seg_train beside seg_test, which would otherwise be read as two classes."""
    folders = _subfolders(root)
    for train in (folder for folder in folders if "train" in folder.name.casefold()):
        inside = {child.name for child in _subfolders(train)}
        for other in folders:
            if other != train and len(inside & {child.name for child in _subfolders(other)}) > 1:
                raise UserError(
                    f"{train} and {other} look like splits. Name them train, val or test, "
                    "or give them as --dataset and --test."
                )


def dataset(source: Path) -> dict[str, list[Entry]]:
    """The entries of --dataset, by split: train, and perhaps validation and test."""
    folders = _split_folders(source) if source.is_dir() else {}
    if not folders:
        if source.is_dir():
            _refuse_misnamed_splits(source)
        return {"train": _entries(source, "dataset")}
    splits: dict[str, list[Entry]] = {}
    for folder, split in folders.items():
        if split is None:
            if _walk(folder):
                raise UserError(f"{folder} holds images but is no split. Move it out of {source}.")
        elif split == "unlabeled":
            splits.setdefault("train", []).extend((path, "") for path in _walk(folder))
        else:
            entries = _entries(folder, "dataset" if split == "train" else split)
            splits.setdefault(split, []).extend(entries)
    return splits
