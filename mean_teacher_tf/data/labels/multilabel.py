"""Several labels for one image, called tags: how a cell lists them, and their legend."""

import collections
import contextlib
import json
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from mean_teacher_tf.data.labels import class_names
from mean_teacher_tf.data.labels.class_names import UNLABELED
from mean_teacher_tf.data.labels.store import UNKNOWN, LabelStore, unknown_class
from mean_teacher_tf.data.records import Record, Tags

NONE = "none"  # how a cell says that an image has no tag, since an empty one says nothing
_NO_TAG = ("", NONE, "unlabeled", "unlabelled")
SEPARATOR = re.compile(r"[,;|]")


def as_list(cell: str) -> list[str] | None:
    """The names in a cell such as ["sea", "sun"], as Label Studio and data frames write them."""
    found = re.fullmatch(r'\{"choices": ?\[(.*)\]\}|\[(.*)\]|\(([\'"].*)\)', cell)
    if not found:
        return None
    inside = "".join(filter(None, found.groups()))
    with contextlib.suppress(ValueError):
        return list(map(str, json.loads(f"[{inside}]")))
    quoted = [single or double for single, double in re.findall(r"'([^']*)'|\"([^\"]*)\"", inside)]
    return quoted or inside.split(",")


def split(cell: str, at_spaces: bool = False) -> tuple[str, ...]:
    """The tags that a cell lists."""
    parts = as_list(cell)
    if parts is None:
        parts = cell.split() if at_spaces else SEPARATOR.split(cell)
    return tuple(part.strip() for part in parts if part.strip().casefold() not in _NO_TAG)


def text(names: Iterable[str]) -> str:
    """The cell for these tags. A semicolon after a lone "sea lion" says that it is one tag."""
    ordered = class_names.names(names)
    is_lone_phrase = len(ordered) == 1 and " " in ordered[0]
    return ";".join(ordered) + ";" * is_lone_phrase or NONE


def _combinations(cells: Iterable[str], at_spaces: bool) -> set[frozenset[str]]:
    return {frozenset(map(class_names.key, split(cell, at_spaces))) for cell in cells} - {
        frozenset()
    }


def _has_subset(combinations: set[frozenset[str]]) -> bool:
    """Such as "cat" beside "cat,sea"."""
    return any(each - {name} in combinations for each in combinations for name in each)


def are_lists(cells: Collection[str]) -> bool:
    """Whether these cells can only be lists. "apple, rotten" beside "apple" may be two classes."""
    lists = [cell for cell in cells if len(split(cell)) > 1]
    if all(part.isdecimal() for cell in lists for part in split(cell)):
        return False  # such as 1,5 with a decimal comma, or the range [0, 10]
    if any(as_list(cell) is not None for cell in lists):
        return True
    combinations = _combinations(cells, at_spaces=False)
    if any(";" in cell or "|" in cell for cell in lists):
        return _has_subset(combinations)
    alone = frozenset().union(*(each for each in combinations if len(each) == 1))
    return any(len(each) > 1 and each <= alone for each in combinations)


def are_spaced(cells: Collection[str], known: Collection[str] = ()) -> bool:
    """Whether spaces separate tags. Ordinary names have spaces too, but make few combinations.

    `known` are the tags of a run, or of another table.
    """
    if any(SEPARATOR.search(cell) for cell in cells) or any(" " in name for name in known):
        return False
    combinations, keys = _combinations(cells, at_spaces=True), set(map(class_names.key, known))
    if any(len(each) > 1 and each <= keys for each in combinations):
        return True
    words = frozenset().union(*combinations)
    return _has_subset(combinations) and len(combinations) > len(words)


@dataclass(frozen=True, eq=False)
class TagStore(LabelStore):
    """Each label number is a row of `table`, which has 1, 0 or UNKNOWN for each class."""

    table: np.ndarray

    task = "multilabel"
    is_one_class = False

    @classmethod
    def of(cls, records: Iterable[Record], classes: Sequence[str]) -> "TagStore":
        rows = list(_rows(records, classes).values())
        return cls(np.unique(np.array(rows, np.int8).reshape(len(rows), len(classes)), axis=0))

    def numbers(self, records: Sequence[Record], classes: Sequence[str]) -> np.ndarray:
        place = {row.tobytes(): i for i, row in enumerate(self.table)}
        number = {tags: place[row.tobytes()] for tags, row in _rows(records, classes).items()}
        return np.array([number[e.tags] if e.tags else UNLABELED for e in records], np.int32)

    def values(self, numbers: np.ndarray) -> np.ndarray:
        values = np.full((len(numbers), self.table.shape[1]), UNKNOWN, np.int32)
        values[numbers != UNLABELED] = self.table[numbers[numbers != UNLABELED]]
        return values

    def strata(self, numbers: np.ndarray) -> np.ndarray:
        """A label's rarest tag. Labels without any come after the last class."""
        present = self.values(numbers) == 1
        rarest = np.where(present, present.sum(0), np.inf)
        strata = np.pad(rarest, [(0, 0), (0, 1)], constant_values=len(numbers) + 1).argmin(1)
        return np.where(numbers == UNLABELED, UNLABELED, strata)

    def presence(self, numbers: np.ndarray, classes: int) -> np.ndarray:
        return self.values(numbers) == 1

    def counts(self, numbers: np.ndarray, classes: int) -> np.ndarray:
        return self.presence(numbers[numbers != UNLABELED], classes).sum(0)

    def name(self, number: int, classes: Sequence[str]) -> str:
        return text(classes[i] for i in np.flatnonzero(self.table[number] == 1).tolist())

    def content(self, numbers: np.ndarray) -> bytes:
        return self.values(numbers).tobytes()


def _rows(records: Iterable[Record], classes: Sequence[str]) -> dict[Tags, np.ndarray]:
    numbering, rows = class_names.Numbering(classes), {}
    for tags, path in {record.tags: record.path for record in records if record.tags}.items():
        row = rows[tags] = np.full(len(classes), 0 if tags.absent is None else UNKNOWN, np.int8)
        for name in tags.absent or ():
            if (place := numbering.get(name)) is not None:
                row[place] = 0
        for name in tags.present:
            if (place := numbering.get(name)) is None:
                raise unknown_class(path, name)
            row[place] = 1
    return rows


def merged(records: Sequence[Record]) -> list[Record]:
    """Rows that decide different tags of one image, without disagreeing, each get them all."""
    present: dict[str, set[str]] = collections.defaultdict(set)
    absent: dict[str, set[str]] = collections.defaultdict(set)
    for record in records:
        if record.tags and record.tags.absent is not None:
            present[record.path].update(record.tags.present)
            absent[record.path].update(record.tags.absent)

    def whole(record: Record) -> Record:
        yes, no = (tuple(sorted(each.get(record.path, ()))) for each in (present, absent))
        disagree = set(map(class_names.key, yes)) & set(map(class_names.key, no))
        if record.tags is None or record.tags.absent is None or disagree:
            return record
        return record._replace(label=text(yes), tags=Tags(yes, no))

    return list(map(whole, records))


def names_in(records: Iterable[Record]) -> tuple[str, ...]:
    """The tags that these entries say anything about."""
    stated = {record.tags for record in records if record.tags}
    return class_names.names(
        name for each in stated for name in (*each.present, *(each.absent or ()))
    )
