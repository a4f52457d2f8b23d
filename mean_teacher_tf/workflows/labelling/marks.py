"""What the label table says of its images."""

import collections
import re
from collections.abc import Mapping
from typing import NamedTuple

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data import classes, tables

LONGEST_CLASS_NAME = 100


class Mark(NamedTuple):
    label: str = ""
    picked: str = ""
    skipped: bool = False

    @property
    def is_answered(self) -> bool:
        return bool(self.label) or self.skipped

    @property
    def is_waiting(self) -> bool:
        """Whether it has been picked for labelling, and has had no answer."""
        return bool(self.picked) and not self.is_answered


UNTOUCHED = Mark()
Marks = Mapping[str, Mark]  # by path


def checked_name(name: str) -> str:
    name = name.strip()
    if not name or len(name) > LONGEST_CLASS_NAME or re.search(r"[\x00-\x1f\ud800-\udfff]", name):
        raise UserError(f"A class needs a name of 1 to {LONGEST_CLASS_NAME} ordinary characters.")
    if name.casefold() in tables.NO_LABEL:
        raise UserError(f"{name} means that there is no label, so no class can have that name.")
    return name


def class_counts(marks: Marks) -> dict[str, int]:
    """How many labels each class has, in the order that a model gives the classes."""
    by_spelling = collections.Counter(mark.label for mark in marks.values() if mark.label)
    counts = dict.fromkeys(classes.names(by_spelling), 0)
    name_of = {classes.key(name): name for name in counts}
    for spelling, count in by_spelling.items():
        counts[name_of[classes.key(spelling)]] += count
    return counts
