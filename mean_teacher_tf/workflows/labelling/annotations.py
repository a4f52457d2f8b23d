"""What the label table says of its images."""

import collections
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.labels import class_names, tag_syntax
from mean_teacher_tf.data.records import Record, Tags
from mean_teacher_tf.data.tables import label_cells

MAX_NAME_LENGTH = 100


class Annotation(NamedTuple):
    label: str = ""  # a class, or tags as a cell lists them
    picked: str = ""
    skipped: bool = False
    unknown: str = ""  # the tags that were added since, as a cell lists them
    confirmed: bool = False  # whether someone has looked again, and found the label right

    @property
    def is_answered(self) -> bool:
        return bool(self.label) or self.skipped

    @property
    def is_waiting(self) -> bool:
        """Whether it has been picked for labelling, and has had no answer."""
        return bool(self.picked) and not self.is_answered


BLANK = Annotation()
Annotations = Mapping[str, Annotation]  # by path


class LabelFormat:
    """How a label's text names classes. In classification it is the name of one."""

    task, has_tags = "classification", False

    def names(self, label: str) -> Sequence[str]:
        return [label] if label else []

    def label(self, names: Iterable[str]) -> str:
        return next(iter(names))

    def record(self, path: str, annotation: Annotation, classes: Sequence[str]) -> Record:
        return Record(path, annotation.label)

    def annotation(self, record: Record, classes: Sequence[str]) -> Annotation:
        """The reverse of `record`."""
        present, absent = record.tags or ((), None)
        stated = set(map(class_names.key, (*present, *(classes if absent is None else absent))))
        unknown = self.unknown(name for name in classes if class_names.key(name) not in stated)
        return Annotation(record.label, record.picked, unknown=unknown)

    def unknown(self, names: Iterable[str]) -> str:
        """`Annotation.unknown` for these classes. One class rules out all the others."""
        return ""

    def key(self, label: str) -> frozenset[str] | None:
        """What all spellings of a label have in common."""
        return frozenset(map(class_names.key, self.names(label))) if label else None

    def checked(self, name: str) -> str:
        name = name.strip()
        if not name or len(name) > MAX_NAME_LENGTH or re.search(r"[\x00-\x1f\ud800-\udfff]", name):
            raise UserError(f"A class needs a name of 1 to {MAX_NAME_LENGTH} ordinary characters.")
        if name.casefold() in label_cells.NO_LABEL:
            raise UserError(f"{name} means that there is no label, so no class can have that name.")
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


class TagFormat(LabelFormat):
    task, has_tags = "multilabel", True

    def names(self, label: str) -> Sequence[str]:
        return tag_syntax.split(label)

    def label(self, names: Iterable[str]) -> str:
        return tag_syntax.text(names)

    def record(self, path: str, annotation: Annotation, classes: Sequence[str]) -> Record:
        if not annotation.label:
            return Record(path)
        not_absent = self.key(f"{annotation.label};{annotation.unknown}") or ()
        absent = tuple(name for name in classes if class_names.key(name) not in not_absent)
        return Record(path, annotation.label, tags=Tags(tag_syntax.split(annotation.label), absent))

    def unknown(self, names: Iterable[str]) -> str:
        return ";".join(class_names.names(names))

    def checked(self, name: str) -> str:
        name = super().checked(name)
        if tag_syntax.split(name) != (name,):
            raise UserError("A tag cannot be called none, or hold a comma, semicolon or bar.")
        return name


FORMATS = {each.task: each for each in (LabelFormat(), TagFormat())}
