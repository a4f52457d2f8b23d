"""Files that were left out, or not used as they were given. Each gets a row in problems.csv."""

import collections
from typing import Literal, NamedTuple

from mean_teacher_tf.base import messages

Kind = Literal[
    "skipped",  # it cannot be read
    "passed over",  # it is hidden, or lies outside the data set's layout
    "duplicate",
    "held out",  # it would leak from the validation or test set into training
    "label ignored",
    "not scored",
    "first page only",
    "band unused",  # a TIFF's fourth, such as infrared
    "shared group",  # the given split has its group on both sides
    "too bright",  # its bit depth is greater than the training images'
]


class Problem(NamedTuple):
    path: str
    kind: Kind
    reason: str

    @property
    def text(self) -> str:
        return f"{self.kind}: {self.reason}"


Problems = list[Problem]


def count_by_kind(problems: Problems) -> str:
    """Such as "2 skipped, 1 duplicate"."""
    kinds = collections.Counter(problem.kind for problem in problems)
    return ", ".join(f"{count:,} {kind}" for kind, count in kinds.items())


def warn_of(problems: Problems) -> None:
    for problem in dict.fromkeys(problems):
        messages.warn(f"{problem.path}: {problem.text}.")
