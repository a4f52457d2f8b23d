"""The records that every source of data produces."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mean_teacher_tf.base.hashing import digest, hex_digest
from mean_teacher_tf.data import signatures
from mean_teacher_tf.data.classes import UNLABELED
from mean_teacher_tf.data.legend import CLASSES, Legend

ALONE = -1  # the group of an image that has no near-duplicate
Problems = list[tuple[str, str]]  # (file, what was done and why)


def digests_of(rows: Iterable[np.ndarray]) -> np.ndarray:
    return np.array([digest(row.tobytes()) for row in rows], np.uint64)


@dataclass(frozen=True)
class Computed:
    """Stands in for an array whose rows are made when they are asked for."""

    shape: tuple[int, ...]
    dtype: np.dtype
    compute: Callable[[np.ndarray], Iterable[Any]]  # the rows at these positions

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: np.ndarray) -> np.ndarray:
        rows = np.array(list(self.compute(index.ravel())), self.dtype)
        return rows.reshape(*index.shape, *self.shape[1:])


@dataclass(frozen=True)
class Rows:
    """Chosen rows of some arrays, usually on disk. Nothing is read until it is indexed."""

    parts: tuple[np.ndarray | Computed, ...]
    index: np.ndarray  # positions in the parts laid end to end

    @classmethod
    def of(cls, array: np.ndarray | Computed) -> "Rows":
        return cls((array,), np.arange(len(array), dtype=np.int32))

    @property
    def shape(self) -> tuple[int, ...]:
        return *self.index.shape, *self.parts[0].shape[1:]

    @property
    def dtype(self) -> np.dtype:
        return self.parts[0].dtype

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, ids: np.ndarray | slice | int) -> np.ndarray:
        index = np.asarray(self.index[ids])
        if len(self.parts) == 1:
            return np.asarray(self.parts[0][index])
        rows = np.empty((*index.shape, *self.parts[0].shape[1:]), self.dtype)
        for part in self.parts:
            here = (index >= 0) & (index < len(part))
            rows[here] = part[index[here]]
            index = index - len(part)
        return rows

    def __add__(self, other: "Rows") -> "Rows":
        offset = sum(map(len, self.parts))
        return Rows(self.parts + other.parts, np.concatenate([self.index, other.index + offset]))

    def take(self, ids: np.ndarray) -> "Rows":
        return Rows(self.parts, self.index[ids])

    def mapped(
        self, function: Callable[[np.ndarray], np.ndarray], shape: tuple[int, ...]
    ) -> "Rows":
        """These rows as `function` changes them into `shape`, one at a time and on demand."""
        return Rows.of(
            Computed((len(self), *shape), self.dtype, lambda ids: map(function, self[ids]))
        )

    def batches(self, size: int) -> Iterator[np.ndarray]:
        return (self[start : start + size] for start in range(0, len(self), size))


@dataclass(frozen=True)
class Examples:
    images: Rows  # uint8 [count, height, width, channels]
    labels: np.ndarray  # int32 numbers that `legend` explains; UNLABELED where there is none
    digests: np.ndarray  # uint64, of the pixels
    names: np.ndarray  # paths, or positions in a published set
    signatures: Rows  # for finding near-duplicates
    groups: np.ndarray  # a number that near-duplicates share, or ALONE
    legend: Legend = CLASSES
    originals: Rows | None = None  # each image as an `Original`, where that can be read again

    @classmethod
    def of(
        cls,
        images: Rows,
        labels: np.ndarray,
        digests: np.ndarray,
        names: np.ndarray,
        known_signatures: Rows | None = None,
        originals: Rows | None = None,
    ) -> "Examples":
        """Examples whose near-duplicates have not been looked for."""

        def compute(ids: np.ndarray) -> Iterator[np.ndarray]:
            for batch in images.take(ids).batches(rows_per_pass(images.shape[1:])):
                yield from signatures.of(batch)

        if known_signatures is None:
            shape = len(images), signatures.SIZE
            known_signatures = Rows.of(Computed(shape, np.dtype(np.int8), compute))
        groups = np.full(len(labels), ALONE)
        return cls(images, labels, digests, names, known_signatures, groups, originals=originals)

    @classmethod
    def from_arrays(cls, images: np.ndarray, labels: np.ndarray) -> "Examples":
        names = np.arange(len(images))
        return cls.of(Rows.of(images), labels.astype(np.int32), digests_of(images), names)

    def __len__(self) -> int:
        return len(self.labels)

    def __add__(self, other: "Examples") -> "Examples":
        if not len(other):
            return self
        originals = None
        if self.originals is not None and other.originals is not None:
            originals = self.originals + other.originals
        return Examples(
            self.images + other.images,
            np.concatenate([self.labels, other.labels]),
            np.concatenate([self.digests, other.digests]),
            np.concatenate([self.names.astype(object), other.names]),
            self.signatures + other.signatures,
            np.concatenate([self.groups, other.groups]),
            self.legend,
            originals,
        )

    @property
    def labeled(self) -> np.ndarray:
        """A mask of the examples that have a label."""
        return self.labels != UNLABELED

    @property
    def values(self) -> np.ndarray:
        """The labels themselves: classes, tags or masks."""
        return self.legend.values(self.labels)

    @property
    def strata(self) -> np.ndarray:
        """One class for each label, by which labels are spread evenly; UNLABELED without one."""
        return self.legend.strata(self.labels)

    @property
    def group_ids(self) -> np.ndarray:
        """`groups`, with a number of its own for each image that is alone."""
        return np.where(self.groups == ALONE, -1 - np.arange(len(self)), self.groups)

    def take(self, which: np.ndarray | Sequence[int]) -> "Examples":
        """The examples at these positions, or under this mask."""
        ids = np.asarray(which) if len(which) else np.zeros(0, int)
        return Examples(
            self.images.take(ids),
            self.labels[ids],
            self.digests[ids],
            self.names[ids],
            self.signatures.take(ids),
            self.groups[ids],
            self.legend,
            None if self.originals is None else self.originals.take(ids),
        )

    def relabeled(self, labels: np.ndarray) -> "Examples":
        return dataclasses.replace(self, labels=labels.astype(np.int32))


def rows_per_pass(shape: tuple[int, ...], on_gpu: bool = False) -> int:
    """How many inputs of this shape to predict at once: fewer as they grow."""
    values = 6_400_000 if on_gpu else 400_000
    return int(np.clip(values // np.prod(shape), 4, 512))


def spread(count: int, most: int) -> np.ndarray:
    """Up to `most` positions, evenly spaced over `count`."""
    return np.linspace(0, count - 1, min(count, most)).astype(int)


@dataclass(frozen=True)
class Data:
    """All that a run trains on and is scored on. Hidden labels are gone from it."""

    classes: tuple[str, ...]
    train: Examples
    validation: Examples
    test: Examples
    # Digests of the labelled images that are known to be no random sample, and to be one.
    chosen: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))
    random: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))
    bits: int | None = 16  # of a 16-bit file that are in use: see `frames.Frame`
    problems: Problems = field(default_factory=list)

    @property
    def legend(self) -> Legend:
        return self.train.legend

    @property
    def scorable(self) -> np.ndarray:
        """A mask of the training images whose labels can stand for the others in an estimate."""
        return self.train.labeled & ~np.isin(self.train.digests, self.chosen)

    @property
    def scores_only_random(self) -> bool:
        """Whether every label that can be scored is known to be a random pick."""
        return bool(np.isin(self.train.digests[self.scorable], self.random).all())

    @property
    def held_out(self) -> dict[str, Examples]:
        """The held-out sets that exist. The first is the one to judge by."""
        sets = {"validation": self.validation, "test": self.test}
        return {name: examples for name, examples in sets.items() if len(examples)}

    def counts(self) -> dict[str, int]:
        labeled = int(self.train.labeled.sum())
        return {
            "classes": len(self.classes),
            "labeled": labeled,
            "unlabeled": len(self.train) - labeled,
            "validation": len(self.validation),
            "test": len(self.test),
        }

    def fingerprints(self) -> dict[str, str]:
        """Hashes of the content, by the part of the data that they cover."""
        content_of = self.legend.content
        validation, test = self.validation, self.test
        parts = {
            "class names": [repr(self.classes).encode()],
            "training images": [self.train.digests.tobytes()],
            "training labels": [content_of(self.train.labels)],
            "validation set": [validation.digests.tobytes(), content_of(validation.labels)],
            "test set": [test.digests.tobytes(), content_of(test.labels)],
        }
        return {name: hex_digest(*content) for name, content in parts.items()}
