"""Telling the user's paths from names of data sets, and making them absolute."""

import functools
import os
import re
from pathlib import Path
from typing import Any

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.base.hashing import folder_digest
from mean_teacher_tf.recipes.config import Values

BACKBONE_FLAGS = {"backbone", "guide"}
_NEVER_FOLDERS = ("digits", "cifar10", "svhn_cropped")
_TFDS_NAME = re.compile(r"\w+(/[\w-]+)?(:[\d.*]+)?")  # name/config:version


def base_name(dataset: str) -> str:
    """A TFDS name without its config and version."""
    return re.split("[/:]", dataset)[0]


def existing(flag: str, path: Any) -> str:
    if not os.path.exists(os.path.expanduser(path)):
        raise UserError(f"--{flag}={path}: no such file or folder.")
    return os.path.abspath(os.path.expanduser(path))


def locate(explicit: Values) -> Values:
    """The same flags, with every path to read from absolute and known to exist."""
    values = dict(explicit)
    if "dataset" in values:
        values["dataset"] = _dataset(str(values["dataset"]))
    for flag in ("test", "validation"):
        if flag in values:
            text = str(values[flag] or "")
            is_count = flag == "validation" and text.isdecimal()
            values[flag] = existing(flag, text) if text and not is_count else text
    for flag in values.keys() & {"unlabeled", "extra_labels"}:
        given = values[flag] or ()
        paths = [given] if isinstance(given, str | Path) else given
        values[flag] = tuple(existing(flag, path) for path in paths if path)
    if values.get("masks"):
        values["masks"] = locate_masks(str(values["masks"]), values.get("dataset", ""))
    for flag in ("data_dir", "run_dir"):
        if flag in values:
            values[flag] = os.path.expanduser(values[flag])
    if "data_dir" in values:
        values["data_dir"] = _absolute_if_folder(values["data_dir"])
    for flag in values.keys() & BACKBONE_FLAGS:
        values[flag] = ",".join(map(_absolute_if_folder, backbone_names(values[flag])))
    return values


def _absolute_if_folder(text: str) -> str:
    return os.path.abspath(text) if os.path.isdir(text) else text


def backbone_names(backbone: str) -> list[str]:
    """--backbone may name several, with commas between."""
    names = [name.strip() for name in backbone.split(",") if name.strip()]
    return [backbone] if os.path.isdir(backbone) or not names else list(dict.fromkeys(names))


def split_pattern(masks: str) -> tuple[Path, str]:
    """The value of --masks as a folder or file, and a pattern for the names of the files in it."""
    path = Path(masks)
    return (path.parent, path.name) if "*" in path.name else (path, "*")


def locate_masks(masks: str, dataset: str) -> str:
    """It may be relative to the data set, or to one of its splits. So is a bare pattern."""
    path, pattern = split_pattern(os.path.expanduser(masks))
    root = Path(dataset)
    inside = [root / path, *(each / path for each in sorted(root.glob("*/")))] if dataset else []
    found = next((each for each in ([path] if path.parts else []) + inside if each.exists()), path)
    return os.path.join(existing("masks", found), "" if pattern == "*" else pattern).rstrip(os.sep)


def _dataset(text: str) -> str:
    if text == "svhn":
        return "svhn_cropped"
    is_name = text in _NEVER_FOLDERS or (_TFDS_NAME.fullmatch(text) and not os.path.exists(text))
    return text if is_name else existing("dataset", text)


def backbone_identity(backbone: str) -> str:
    """A published backbone's name, or a hash of the content of a local one."""
    if len(names := backbone_names(backbone)) > 1:
        return ",".join(map(backbone_identity, names))
    if not (os.path.isabs(backbone) and os.path.isdir(backbone)):
        return backbone
    files = sorted(Path(backbone).rglob("*"))
    return _content(backbone, tuple((file, file.stat().st_ctime_ns) for file in files))


@functools.cache
def _content(folder: str, change_times: tuple) -> str:
    """`change_times` is there only so that a changed folder is hashed again."""
    return f"a folder with hash {folder_digest(Path(folder))}"
