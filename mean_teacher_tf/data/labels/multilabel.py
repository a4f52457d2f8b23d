"""The label store of multi-label classification."""

import collections
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from mean_teacher_tf.data.labels import class_names, tag_syntax
from mean_teacher_tf.data.labels.class_names import UNLABELED
from mean_teacher_tf.data.labels.store import UNKNOWN, LabelStore, unknown_class
from mean_teacher_tf.data.records import Record, Tags
from mean_teacher_tf.recipes.schema import DataConfig


@dataclass(frozen=True, eq=False)
class TagStore(LabelStore):
    """A label id is a row of `table`, which has 1, 0 or UNKNOWN for each tag."""

    table: np.ndarray = field(kw_only=True)

    task = "multilabel"

    @classmethod
    def from_records(
        cls, train: Sequence[Record], held_out: Sequence[Record], config: DataConfig
    ) -> Self:
        return cls.restore({"classes": names_in(train)}, [*train, *held_out], config.side)

    @classmethod
    def restore(cls, description: Mapping[str, Any], records: Sequence[Record], side: int) -> Self:
        classes = tuple(description["classes"])
        rows = list(_rows(records, classes).values())
        table = np.array(rows, np.int8).reshape(len(rows), len(classes))
        return cls(classes, table=np.unique(table, axis=0))

    @staticmethod
    def merge(records: Sequence[Record]) -> list[Record]:
        """Records that annotate different tags of one image share them, unless they clash."""
        present: dict[str, set[str]] = collections.defaultdict(set)
        absent: dict[str, set[str]] = collections.defaultdict(set)
        for record in records:
            if record.tags and record.tags.absent is not None:
                present[record.path].update(record.tags.present)
                absent[record.path].update(record.tags.absent)

        def merged(record: Record) -> Record:
            yes, no = (tuple(sorted(each.get(record.path, ()))) for each in (present, absent))
            clash = set(map(class_names.key, yes)) & set(map(class_names.key, no))
            if record.tags is None or record.tags.absent is None or clash:
                return record
            return record._replace(label=tag_syntax.text(yes), tags=Tags(yes, no))

        return list(map(merged, records))

    def ids(self, records: Sequence[Record]) -> np.ndarray:
        position = {row.tobytes(): i for i, row in enumerate(self.table)}
        rows = _rows(records, self.classes)
        id_of = {tags: position[row.tobytes()] for tags, row in rows.items()}
        return np.array([id_of[r.tags] if r.tags else UNLABELED for r in records], np.int32)

    def values(self, ids: np.ndarray) -> np.ndarray:
        values = np.full((len(ids), self.table.shape[1]), UNKNOWN, np.int32)
        values[ids != UNLABELED] = self.table[ids[ids != UNLABELED]]
        return values

    def strata(self, ids: np.ndarray) -> np.ndarray:
        """A label's rarest tag. Labels without any tag form one more stratum."""
        present = self.presence(ids)
        rarest = np.where(present, present.sum(0), np.inf)
        strata = np.pad(rarest, [(0, 0), (0, 1)], constant_values=len(ids) + 1).argmin(1)
        return np.where(ids == UNLABELED, UNLABELED, strata)

    def presence(self, ids: np.ndarray) -> np.ndarray:
        return self.values(ids) == 1

    def name(self, label_id: int) -> str:
        return tag_syntax.text(self.classes[i] for i in np.flatnonzero(self.table[label_id] == 1))

    def content(self, ids: np.ndarray) -> bytes:
        return self.values(ids).tobytes()


def names_in(records: Iterable[Record]) -> tuple[str, ...]:
    """The tags that these records state to be present or absent."""
    stated = {record.tags for record in records if record.tags}
    return class_names.names(name for yes, no in stated for name in (*yes, *(no or ())))


def _rows(records: Iterable[Record], classes: Sequence[str]) -> dict[Tags, np.ndarray]:
    indices, rows = class_names.ClassIndex(classes), {}
    for tags, path in {record.tags: record.path for record in records if record.tags}.items():
        row = rows[tags] = np.full(len(classes), 0 if tags.absent is None else UNKNOWN, np.int8)
        for name in tags.absent or ():
            if (index := indices.get(name)) is not None:
                row[index] = 0
        for name in tags.present:
            if (index := indices.get(name)) is None:
                raise unknown_class(path, name)
            row[index] = 1
    return rows
