"""Class names: which spellings are one class, and in what order classes stand."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from mean_teacher_tf.base.errors import UserError

UNLABELED = -1  # the label number of an example that has none
_NUMBER = re.compile(r"-?\d+(\.\d*)?", re.ASCII)
_WHOLE_NUMBER = re.compile(r"(-?)0*(\d+)(\.0*)?", re.ASCII)


def folded(text: str) -> str:
    """`text` without its case, surrounding spaces and Unicode form."""
    return unicodedata.normalize("NFC", text.strip().casefold())


def key(label: str) -> str:
    """What all spellings of a class have in common. 1, 01 and 1.0 are one class too."""
    number = _WHOLE_NUMBER.fullmatch(folded(label))
    return number[1] + number[2] if number else folded(label)


def _natural_sort_key(name: str) -> tuple[float, str]:
    """Numbers come first, by value. Among the others, grade2 comes before grade10."""
    value = float(name) if _NUMBER.fullmatch(name) else np.inf
    return value, re.sub(r"\d+", lambda digits: digits[0].zfill(30), name)


def names(labels: Iterable[str]) -> tuple[str, ...]:
    """One spelling for each class, in an order that does not depend on the spelling."""
    distinct = {unicodedata.normalize("NFC", label.strip()) for label in labels} - {""}
    shortest_last = sorted(distinct, key=lambda name: (-len(name), name))
    spellings = {key(name): name for name in shortest_last}
    for name in spellings.values():
        if any(unicodedata.category(character) == "Cs" for character in name):
            raise UserError(f"The class folder {name!r} has a name that is not UTF-8. Rename it.")
    return tuple(spellings[each] for each in sorted(sorted(spellings), key=_natural_sort_key))


class ClassIndex:
    """Each label's position among `classes`."""

    def __init__(self, classes: Sequence[str]) -> None:
        self.by_key = {key(name): i for i, name in enumerate(classes)} | {"": UNLABELED}
        # A stored run may have both 1 and 1.0, so a class's own spelling is looked up first.
        self.by_spelling = {folded(name): i for i, name in enumerate(classes)}

    def get(self, label: str) -> int | None:
        return self.by_spelling.get(folded(label), self.by_key.get(key(label)))
