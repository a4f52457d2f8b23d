"""What label numbers stand for.

Every example has one label number, or UNLABELED. That is all that splitting, merging copies and
drawing batches need to know. A legend turns the number into the label itself: a class, a set of
tags, or a mask.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.labels.class_names import UNLABELED, Numbering
from mean_teacher_tf.data.records import Record

UNKNOWN = -1  # within a label: a tag that nobody has decided, or a pixel that is ignored


class LabelStore:
    """In classification, a label's number is its class. The other tasks override all of this."""

    task = "classification"
    is_one_class = True  # whether each label names exactly one class

    def numbers(self, records: Sequence[Record], classes: Sequence[str]) -> np.ndarray:
        """Each entry's label number."""
        numbering = Numbering(classes)
        ids = {label: numbering.get(label) for label in {record.label for record in records}}
        for record in records:
            if ids[record.label] is None:
                raise unknown_class(record.path, record.label)
        return np.array([ids[record.label] for record in records], np.int32)

    def values(self, numbers: np.ndarray) -> np.ndarray:
        """The labels themselves, as int32. An unlabelled example's is UNKNOWN throughout."""
        return numbers.astype(np.int32)

    def strata(self, numbers: np.ndarray) -> np.ndarray:
        """The one class that stands for each label, wherever classes are spread evenly."""
        return numbers

    def presence(self, numbers: np.ndarray, classes: int) -> np.ndarray:
        """For each of these labels and each class, whether the class is in it."""
        return numbers[:, None] == np.arange(classes)

    def counts(self, numbers: np.ndarray, classes: int) -> np.ndarray:
        """For each class, how many of these labels have it."""
        return np.bincount(numbers[numbers != UNLABELED], minlength=classes)

    def name(self, number: int, classes: Sequence[str]) -> str:
        return classes[number]

    def content(self, numbers: np.ndarray) -> bytes:
        """What a run's identity takes from these labels."""
        return numbers.tobytes()

    def as_record(self) -> dict[str, Any]:
        """What a run must keep to read and write such labels again."""
        return {"task": self.task}


CLASSES = LabelStore()


def unknown_class(path: str, name: str) -> UserError:
    return UserError(f"{path} has the class {name!r}, which is not among those trained on.")
