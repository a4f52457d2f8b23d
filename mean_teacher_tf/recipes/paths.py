"""Telling the user's paths from names of data sets, and making them absolute."""

import functools
import os
import re
from pathlib import Path
from typing import Any

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.base.hashing import folder_digest
from mean_teacher_tf.recipes.config import Values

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
    for flag in ("unlabeled", "test", "validation"):
        if flag in values:
            text = str(values[flag] or "")
            is_count = flag == "validation" and text.isdecimal()
            values[flag] = existing(flag, text) if text and not is_count else text
    if extra := values.get("extra_labels"):
        paths = [extra] if isinstance(extra, str | Path) else extra
        values["extra_labels"] = tuple(existing("extra_labels", path) for path in paths)
    for flag in ("data_dir", "run_dir"):
        if flag in values:
            values[flag] = os.path.expanduser(values[flag])
    for flag in ("data_dir", "backbone"):
        if os.path.isdir(values.get(flag, "")):
            values[flag] = os.path.abspath(values[flag])
    return values


def _dataset(text: str) -> str:
    if text == "svhn":
        return "svhn_cropped"
    is_name = text in _NEVER_FOLDERS or (_TFDS_NAME.fullmatch(text) and not os.path.exists(text))
    return text if is_name else existing("dataset", text)


def backbone_identity(backbone: str) -> str:
    """A published backbone's name, or a hash of the content of a local one."""
    if not (os.path.isabs(backbone) and os.path.isdir(backbone)):
        return backbone
    files = sorted(Path(backbone).rglob("*"))
    return _content(backbone, tuple((file, file.stat().st_ctime_ns) for file in files))


@functools.cache
def _content(folder: str, change_times: tuple) -> str:
    """`change_times` is there only so that a changed folder is hashed again."""
    return f"a folder with hash {folder_digest(Path(folder))}"
