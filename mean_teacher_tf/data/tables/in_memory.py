"""Python's lists of paths and labels. They are saved as a table, so a run can read them again."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from mean_teacher_tf.base.cache import cache_dir
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.base.hashing import hex_digest
from mean_teacher_tf.data.images import formats
from mean_teacher_tf.data.labels import tag_syntax
from mean_teacher_tf.data.tables import table_io

_WITH_LABELS = ("dataset", "validation", "test", "extra_labels")


def as_path(flag: str, value: Any) -> Any:
    """A table in place of `(paths, labels)` or of a list of unlabelled images, or else `value`."""
    if flag not in (*_WITH_LABELS, "unlabeled") or not _is_list(value):
        return value
    items = list(value)
    if flag != "unlabeled" and len(items) == 2 and all(map(_is_list, items)):
        paths, labels = map(list, items)
        if len(paths) != len(labels):
            raise UserError(f"{flag} has {len(paths):,} paths, but {len(labels):,} labels.")
        return _saved(paths, list(map(_cell, labels)), any(map(_is_list, labels)))
    if flag not in ("unlabeled", "extra_labels") or any(map(_is_list, items)):
        raise UserError(f"{flag} must be a path, or two lists: (paths, labels).")
    are_images = items and all(formats.has_suffix(str(each)) for each in items)
    return _saved(items, [""] * len(items), False) if are_images else items


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def _cell(label: Any) -> str:
    """None, NaN and -1 mean that there is no label."""
    if _is_list(label):
        if not all(isinstance(tag, str) for tag in label):
            raise UserError(f"An image's tags must be a list of their names, not {list(label)}.")
        return tag_syntax.text(label)
    is_missing = isinstance(label, int | float | np.number) and (label == -1 or np.isnan(label))
    return "" if label is None or is_missing else str(label)


def _saved(paths: list[Any], labels: list[str], are_tags: bool) -> Path:
    rows = list(zip((os.path.abspath(os.path.expanduser(p)) for p in paths), labels, strict=True))
    header = "path", "tags" if are_tags else "label"
    file = cache_dir.path() / ".tables" / f"list-{hex_digest(ascii([header, rows]).encode())}.csv"
    file.parent.mkdir(0o700, exist_ok=True)
    table_io.write(file, header, rows)
    return file
