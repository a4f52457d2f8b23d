"""From the label cells of a table's row to a class or to tags. A fault raises ValueError."""

import re
from collections.abc import Sequence
from pathlib import Path

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.labels import tag_syntax
from mean_teacher_tf.data.records import Tags
from mean_teacher_tf.data.tables import table_io
from mean_teacher_tf.data.tables.table_io import plain

NO_LABEL = ("unlabeled", "unlabelled")
# What a cell may hold in a table that has a column for each class.
BOOLEANS: dict[str, bool | None] = {"": None}
BOOLEANS |= dict.fromkeys(["1", "1.0", "1,0", "true", "yes", "x"], True)
BOOLEANS |= dict.fromkeys(["0", "0.0", "0,0", "false", "no"], False)
MINUS_ONE = ("-1", "-1.0", "-1,0")  # absent in a table without any 0, and otherwise unknown
NOT_UTF8 = re.compile(r"[\udc80-\udcff]")
SAVE_AS_UTF8 = "is not UTF-8 text. Save it as CSV UTF-8"


def not_utf8(file: Path) -> UserError:
    return UserError(f"{file} {SAVE_AS_UTF8}.")


def parse_class(header: Sequence[str], cells: Sequence[str]) -> str:
    """The class that these cells name, or an empty text."""
    if len(cells) > 1:
        found = list(_from_columns(header, cells).present)
    else:
        cell = _filled(cells[0])
        found = (tag_syntax.as_list(cell) if cell.startswith("{") else None) or [cell]
    if len(found) > 1:
        raise ValueError(
            f"it has the labels {' and '.join(found)}. In classification an image has only one; "
            "for several, give --task=multilabel"
        )
    return _checked(found[0]) if found else ""


def parse_tags(header: Sequence[str], cells: Sequence[str], at_spaces: bool) -> Tags | None:
    """The tags that these cells give, or None if they say nothing."""
    if len(cells) > 1:
        found = _from_columns(header, cells)
        if not (found.present or found.absent):
            return None
        if any(name.casefold() in tag_syntax.NO_TAG for name in found.present):
            found = Tags(found.present, tuple({*map(plain, header)} - {*found.present}))
        return Tags(_tag_names(found.present), _tag_names(found.absent or ()))
    cell = _filled(cells[0])
    return Tags(_tag_names(tag_syntax.split(cell, at_spaces))) if cell else None


def _tag_names(names: Sequence[str]) -> tuple[str, ...]:
    if name := next(filter(tag_syntax.SEPARATOR.search, names), None):
        raise ValueError(f"the tag {name!r} cannot hold a comma, a semicolon or a bar")
    return tuple(_checked(name) for name in names if name.casefold() not in tag_syntax.NO_TAG)


def _from_columns(header: Sequence[str], cells: Sequence[str]) -> Tags:
    present, absent = [], []
    for name, cell in zip(header, cells, strict=True):
        if cell.strip().casefold() not in BOOLEANS:
            raise ValueError(f"{cell.strip()!r} under {name.strip()} must be 1, 0, -1 or empty")
        value = BOOLEANS[cell.strip().casefold()]
        if plain(name).casefold() in NO_LABEL:  # as Roboflow marks a row without a label
            if value:
                return Tags((), ())
        elif value:
            present.append(_checked(plain(name)))
        elif value is not None:
            absent.append(_checked(plain(name)))
    return Tags(tuple(present), tuple(absent))


def _filled(cell: str) -> str:
    cell = cell.strip()
    if cell.casefold() in table_io.MAYBE_MISSING:
        raise ValueError(
            f"{cell!r} may be a class or a missing label. Leave the cell empty, or write '{cell}"
        )
    return "" if cell.casefold() in NO_LABEL else plain(cell)


def _checked(name: str) -> str:
    if NOT_UTF8.search(name):
        raise ValueError(f"it {SAVE_AS_UTF8}")
    if re.search(r"[\n\r]", name):
        raise ValueError("a cell holds a line break, or a quotation mark is not closed")
    if re.search(r"[\x00-\x1f]", name):
        raise ValueError(f"the label {name!r} has control characters")
    return "" if name.casefold() in NO_LABEL else name


def without_minus_ones(rows: list[list[str]]) -> list[list[str]]:
    """The cells of columns for each class, with a 0 or nothing in place of each -1."""
    has_zeros = any(BOOLEANS.get(cell.casefold()) is False for row in rows for cell in row)
    return [[("" if has_zeros else "0") if c in MINUS_ONE else c for c in row] for row in rows]
