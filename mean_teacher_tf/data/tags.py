"""Several labels for one image, called tags: how a cell lists them, and their legend."""

import collections
import json
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mean_teacher_tf.data import classes
from mean_teacher_tf.data.classes import UNLABELED
from mean_teacher_tf.data.legend import UNKNOWN, Legend, unknown_class

if TYPE_CHECKING:
    from mean_teacher_tf.data.tables import Entry

NONE = "none"  # how a cell says that an image has no tag, since an empty one says nothing
_NO_TAG = ("", NONE, "unlabeled", "unlabelled")
SEPARATOR = re.compile(r"[,;|]")


class Tags(NamedTuple):
    """What a table says of one image."""

    present: tuple[str, ...]
    absent: tuple[str, ...] | None = None  # None stands for all the others

    def is_whole(self, count: int) -> bool:
        """Whether it decides every one of so many tags."""
        return self.absent is None or len(self.present + self.absent) == count


def as_list(cell: str) -> list[str] | None:
    """The names in a cell such as ["sea", "sun"], as Label Studio and data frames write them."""
    if found := re.fullmatch(r'\{"choices": ?(\[.*\])\}', cell):
        return list(map(str, json.loads(found[1])))
    if re.fullmatch(r"\[.*\]", cell):
        return [name for part in cell[1:-1].split(",") if (name := part.strip(" '\""))]
    return None


def split(cell: str, at_spaces: bool = False) -> tuple[str, ...]:
    """The tags that a cell lists."""
    parts = as_list(cell)
    if parts is None:
        parts = cell.split() if at_spaces else SEPARATOR.split(cell)
    return tuple(part.strip() for part in parts if part.strip().casefold() not in _NO_TAG)


def text(names: Iterable[str]) -> str:
    """The cell for these tags. A semicolon after a lone "sea lion" says that it is one tag."""
    ordered = classes.names(names)
    is_lone_phrase = len(ordered) == 1 and " " in ordered[0]
    return ";".join(ordered) + ";" * is_lone_phrase or NONE


def _combinations(cells: Iterable[str], at_spaces: bool) -> set[frozenset[str]]:
    return {frozenset(map(classes.key, split(cell, at_spaces))) for cell in cells} - {frozenset()}


def _has_subset(combinations: set[frozenset[str]]) -> bool:
    """Such as "cat" beside "cat,sea"."""
    return any(each - {name} in combinations for each in combinations for name in each)


def are_lists(cells: Collection[str]) -> bool:
    """Whether the parts of these cells recur as tags do. Those of "tench, Tinca tinca" do not."""
    combinations = _combinations(cells, at_spaces=False)
    uses = collections.Counter(name for each in combinations for name in each)
    in_lists = {name for each in combinations if len(each) > 1 for name in each}
    recurring = sum(uses[name] > 1 for name in in_lists)
    return _has_subset(combinations) and 2 * recurring >= len(in_lists)


def are_spaced(cells: Collection[str]) -> bool:
    """Whether spaces separate tags. Ordinary names have spaces too, but make few combinations."""
    if any(SEPARATOR.search(cell) for cell in cells):
        return False
    combinations = _combinations(cells, at_spaces=True)
    words = frozenset().union(*combinations)
    return _has_subset(combinations) and len(combinations) > len(words)


@dataclass(frozen=True, eq=False)
class TagLegend(Legend):
    """Each label number is a row of `table`, which has 1, 0 or UNKNOWN for each class."""

    table: np.ndarray

    task = "multilabel"
    is_one_class = False

    @classmethod
    def of(cls, entries: Iterable["Entry"], class_names: Sequence[str]) -> "TagLegend":
        rows = list(_rows(entries, class_names).values())
        return cls(np.unique(np.array(rows, np.int8).reshape(len(rows), len(class_names)), axis=0))

    def numbers(self, entries: Sequence["Entry"], classes: Sequence[str]) -> np.ndarray:
        place = {row.tobytes(): i for i, row in enumerate(self.table)}
        number = {tags: place[row.tobytes()] for tags, row in _rows(entries, classes).items()}
        return np.array([number[e.tags] if e.tags else UNLABELED for e in entries], np.int32)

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


def _rows(entries: Iterable["Entry"], class_names: Sequence[str]) -> dict[Tags, np.ndarray]:
    numbering, rows = classes.Numbering(class_names), {}
    for tags, path in {entry.tags: entry.path for entry in entries if entry.tags}.items():
        row = rows[tags] = np.full(len(class_names), 0 if tags.absent is None else UNKNOWN, np.int8)
        for name in tags.absent or ():
            if (place := numbering.get(name)) is not None:
                row[place] = 0
        for name in tags.present:
            if (place := numbering.get(name)) is None:
                raise unknown_class(path, name)
            row[place] = 1
    return rows


def names_in(entries: Iterable["Entry"]) -> tuple[str, ...]:
    """The tags that these entries say anything about."""
    stated = {entry.tags for entry in entries if entry.tags}
    return classes.names(name for each in stated for name in (*each.present, *(each.absent or ())))
