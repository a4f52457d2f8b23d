"""Label stores, which map a label id to the label itself: a class, some tags or a mask.

Every example has one label id, or UNLABELED. Splitting, deduplicating and batching see only that,
so they work alike for every task.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.labels import class_names
from mean_teacher_tf.data.labels.class_names import UNLABELED
from mean_teacher_tf.data.records import Record
from mean_teacher_tf.recipes.schema import DataConfig

UNKNOWN = -1  # within a label: a tag that is not annotated, or a pixel that is ignored


@dataclass(frozen=True, eq=False)
class LabelStore:
    """Classification's store, in which a label id is a class index. Other tasks override it."""

    classes: tuple[str, ...] = ()

    task: ClassVar[str] = "classification"

    @classmethod
    def from_records(
        cls, train: Sequence[Record], held_out: Sequence[Record], config: DataConfig
    ) -> Self:
        return cls(class_names.names(record.label for record in train))

    @classmethod
    def restore(cls, description: Mapping[str, Any], records: Sequence[Record], side: int) -> Self:
        """A store for new records, with the classes of a run's `describe`."""
        return cls(tuple(description["classes"]))

    def fitted_to(self, ids: np.ndarray, config: DataConfig) -> Self:
        """The same store, with whatever it chooses by the labels that are trained on."""
        return self

    def describe(self) -> dict[str, Any]:
        """What run.json must keep to read and write such labels again."""
        return {"classes": self.classes, "task": self.task}

    @staticmethod
    def merge(records: Sequence[Record]) -> list[Record]:
        """The same records, with any partial labels of one image combined."""
        return list(records)

    def ids(self, records: Sequence[Record]) -> np.ndarray:
        indices = class_names.ClassIndex(self.classes)
        ids = {label: indices.get(label) for label in {record.label for record in records}}
        if unknown := next((record for record in records if ids[record.label] is None), None):
            raise unknown_class(unknown.path, unknown.label)
        return np.array([ids[record.label] for record in records], np.int32)

    def values(self, ids: np.ndarray) -> np.ndarray:
        """The labels themselves, as int32. An unlabelled example's is UNKNOWN throughout."""
        return ids.astype(np.int32)

    def strata(self, ids: np.ndarray) -> np.ndarray:
        """One class for each label, for stratified sampling."""
        return ids

    def presence(self, ids: np.ndarray) -> np.ndarray:
        """bool [labels, classes]: which classes occur in each label."""
        return ids[:, None] == np.arange(len(self.classes))

    def counts(self, ids: np.ndarray) -> np.ndarray:
        """For each class, how many of these labels it occurs in."""
        distinct, repeats = np.unique(ids[ids != UNLABELED], return_counts=True)
        return repeats @ self.presence(distinct)

    def name(self, label_id: int) -> str:
        return self.classes[label_id]

    def content(self, ids: np.ndarray) -> bytes:
        """These labels as bytes, for a run's identity."""
        return ids.tobytes()


def unknown_class(path: str, name: str) -> UserError:
    return UserError(f"{path} has the class {name!r}, which is not among those trained on.")
