"""What the label table says of its images."""

import collections
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.labels import class_names, multilabel
from mean_teacher_tf.data.tables import label_cells

MAX_NAME_LENGTH = 100


class Annotation(NamedTuple):
    label: str = ""  # a class, or tags as a cell lists them
    picked: str = ""
    skipped: bool = False

    @property
    def is_answered(self) -> bool:
        return bool(self.label) or self.skipped

    @property
    def is_waiting(self) -> bool:
        """Whether it has been picked for labelling, and has had no answer."""
        return bool(self.picked) and not self.is_answered


NO_ANNOTATION = Annotation()
Annotations = Mapping[str, Annotation]  # by path


def checked_name(name: str) -> str:
    name = name.strip()
    if not name or len(name) > MAX_NAME_LENGTH or re.search(r"[\x00-\x1f\ud800-\udfff]", name):
        raise UserError(f"A class needs a name of 1 to {MAX_NAME_LENGTH} ordinary characters.")
    if name.casefold() in label_cells.NO_LABEL:
        raise UserError(f"{name} means that there is no label, so no class can have that name.")
    return name


@dataclass(frozen=True)
class LabelFormat:
    """How a label names classes: it is the name of one, or it lists tags."""

    has_tags: bool

    @property
    def task(self) -> str:
        return "multilabel" if self.has_tags else "classification"

    def names(self, label: str) -> Sequence[str]:
        return multilabel.split(label) if self.has_tags else [label] * bool(label)

    def label(self, names: Iterable[str]) -> str:
        return multilabel.text(names) if self.has_tags else next(iter(names))

    def key(self, label: str) -> frozenset[str] | None:
        """What all spellings of a label have in common."""
        return frozenset(map(class_names.key, self.names(label))) if label else None

    def checked(self, name: str) -> str:
        name = checked_name(name)
        if self.has_tags and multilabel.split(name) != (name,):
            raise UserError(
                f"A tag cannot be called {multilabel.NONE}, or hold a comma, semicolon or bar."
            )
        return name

    def counts(self, annotations: Annotations) -> dict[str, int]:
        """How many labels each class has, in the order that a model gives the classes."""
        labels = collections.Counter(annotation.label for annotation in annotations.values())
        by_spelling: collections.Counter[str] = collections.Counter()
        for label, count in labels.items():
            by_spelling.update(dict.fromkeys(self.names(label), count))
        counts = dict.fromkeys(class_names.names(by_spelling), 0)
        name_of = {class_names.key(name): name for name in counts}
        for spelling, count in by_spelling.items():
            counts[name_of[class_names.key(spelling)]] += count
        return counts
