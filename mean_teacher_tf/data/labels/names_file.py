"""The file that names the classes in masks, such as classes.txt or CVAT's labelmap.txt."""

import collections
import functools
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.labels import class_names
from mean_teacher_tf.data.labels.mask_encoding import MaskEncoding

_FILE_NAMES = ["classes.txt", "labelmap.txt", "class_names.txt", "label_colors.txt", "obj.names"]
_FILE_NAMES += ["codes.txt", "_classes.csv", "classes.csv", "class_dict.csv"]
FOLDERS_ABOVE = 2
_COLOUR = r"#[0-9a-fA-F]{6}|\d+[ ,;\t]+\d+[ ,;\t]+\d+|transparent"
_VALUE_FIRST = re.compile(
    rf"(?P<value>{_COLOUR}|\d+)[\s:,;=|]+(?P<name>.+?)([,;\t]\s*({_COLOUR}))?"
)
_NAME_FIRST = re.compile(
    rf"(?P<name>.+?)(\s*[:,;=|\t]|\s(?={_COLOUR}))\s*(?P<value>{_COLOUR}|\d+)(:.*)?"
)
_COMMENT = re.compile(r"#(?![0-9a-fA-F]{6}\b)|//|__ignore__$")  # the last is LabelMe's
_TITLE = re.compile(r"(class(es)?|labels?|categor(y|ies))?[ _]?(names?|list)?|.*:", re.IGNORECASE)
_BACKGROUND = re.compile(r"_*(back_?ground|bg|void|unlabell?ed|none)_*", re.IGNORECASE)


class Entry(NamedTuple):
    name: str
    value: str = ""  # as written, if the line states one


def find(folders: Iterable[Path]) -> Path | None:
    for folder in filter(Path.is_dir, folders):
        files = {file.name.casefold(): file for file in folder.iterdir()}
        if name := next((name for name in _FILE_NAMES if name in files), None):
            return files[name]
    return None


def nearest(masks: Iterable[str]) -> dict[Path | None, list[str]]:
    """These masks, by the names file that lies in their folder or a little above it."""
    above = functools.cache(lambda folder: find([folder, *folder.parents[:FOLDERS_ABOVE]]))
    by_file = collections.defaultdict(list)
    for path in masks:
        by_file[above(Path(path).parent)].append(path)
    return by_file


def contradicts(file: Path, encoding: MaskEncoding, classes: Sequence[str]) -> bool:
    """Whether the file has these classes, or some of them, under other values."""
    index = class_names.ClassIndex(classes)
    known = [(i, entry.value) for entry in read(file) if (i := index.get(entry.name)) is not None]
    if len(known) < 2 or not known[0][1]:
        return len(known) > 1 and [i for i, _ in known] != list(range(len(classes)))
    return any(encoding.parse_value(value) != encoding.values[i] for i, value in known)


def read(file: Path) -> list[Entry]:
    """Either every entry has a value, or none has. Comments and headers are left out."""
    try:
        text = file.read_text(encoding="utf-8-sig").replace('"', "")
    except UnicodeError:
        raise UserError(f"{file} is not UTF-8 text. Save it as that.") from None
    stripped = (line.strip().rstrip(",;").strip() for line in text.splitlines())
    lines = [line for line in stripped if line and not _COMMENT.match(line)]
    for form in (_VALUE_FIRST, _NAME_FIRST):
        found = list(map(form.fullmatch, lines))
        first = next((i for i, each in enumerate(found) if each), len(found))
        has_header = file.suffix.lower() == ".csv" or all(map(_TITLE.fullmatch, lines[:first]))
        if found[first:] and all(found[first:]) and has_header:
            return [Entry(each["name"].strip(), each["value"]) for each in found if each]
    if any(map(_VALUE_FIRST.fullmatch, lines)):
        raise _unclear(file, "states a value on only some lines")
    return list(map(Entry, lines[1:] if lines and _TITLE.fullmatch(lines[0]) else lines))


def by_value(
    file: Path,
    entries: Sequence[Entry],
    found: Sequence[int],
    blank: MaskEncoding,
    are_indices: bool,
) -> dict[int, str]:
    """The names of the values `found` in masks, and of any others that the file has."""
    names = [entry.name for entry in entries]
    values = [blank.parse_value(entry.value) for entry in entries if entry.value]
    if blank.kind == "colour" and not values:
        raise UserError(f"{file} must give each class's colour, as in: 128,64,128 road")
    if not values or (blank.kind == "grey" and are_indices and max(values) > 255):
        values = _unstated_values(file, names, found, are_indices)
    if not len(set(values)) == len(set(map(class_names.key, names))) == len(names):
        raise UserError(f"{file} has a name or a value twice.")
    pairs = zip(values, names, strict=True)
    named = {value: name for value, name in pairs if blank.kind == "colour" or value <= 255}
    if file.name.casefold() != "labelmap.txt":
        return named
    return dict(sorted(named.items(), key=lambda pair: pair[0] != 0))  # CVAT sorts by name


def _unstated_values(
    file: Path, names: Sequence[str], found: Sequence[int], are_indices: bool
) -> list[int]:
    """Names count from 0 or from 1, or go with the values in order. Only one way may fit."""
    count, first, last = len(names), min(found, default=0), max(found, default=0)
    starts_with_background = any(map(_BACKGROUND.fullmatch, names[:1]))
    may_omit_background = are_indices and (first, last) == (0, count) and not starts_with_background
    if count == len(found) and not may_omit_background:
        return list(found)
    if are_indices and last < count and (starts_with_background or (first, last) == (0, count - 1)):
        return list(range(count))
    if are_indices and first > 0 and last == count:
        return list(range(1, count + 1))
    values = ", ".join(map(str, found))
    raise _unclear(file, f"has {len(names)} names, and the masks have the values {values}")


def _unclear(file: Path, fault: str) -> UserError:
    return UserError(f"{file} {fault}. Start every line with its value, as in: 2 cytoplasm")
