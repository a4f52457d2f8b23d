"""The records that every source of data produces."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from PIL import Image

from mean_teacher_tf.base.hashing import digest, hex_digest

UNLABELED = -1
THUMBNAIL_SIDE = 8
Problems = list[tuple[str, str]]  # (file, what was done and why)


def digests_of(rows: Iterable[np.ndarray]) -> np.ndarray:
    return np.array([digest(row.tobytes()) for row in rows], np.uint64)


def thumbnail(image: np.ndarray) -> np.ndarray:
    size = THUMBNAIL_SIDE, THUMBNAIL_SIDE
    small = Image.fromarray(image.squeeze()).resize(size, Image.Resampling.BILINEAR)
    return np.asarray(small).reshape(*size, image.shape[-1])


@dataclass(frozen=True)
class Computed:
    """Stands in for an array whose rows are made when they are asked for."""

    shape: tuple[int, ...]
    dtype: np.dtype
    compute: Callable[[np.ndarray], Iterable[np.ndarray]]  # the rows at these positions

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
    labels: np.ndarray  # int32; UNLABELED where there is none
    digests: np.ndarray  # uint64, of the pixels
    names: np.ndarray  # paths, or positions in a published set
    thumbnails: Rows  # uint8 [count, 8, 8, channels], for finding near-duplicates

    @classmethod
    def of(
        cls, images: Rows, labels: np.ndarray, digests: np.ndarray, names: np.ndarray
    ) -> "Examples":
        thumbnails = images.mapped(thumbnail, (THUMBNAIL_SIDE, THUMBNAIL_SIDE, images.shape[-1]))
        return cls(images, labels, digests, names, thumbnails)

    @classmethod
    def from_arrays(cls, images: np.ndarray, labels: np.ndarray) -> "Examples":
        names = np.arange(len(images))
        return cls.of(Rows.of(images), labels.astype(np.int32), digests_of(images), names)

    def __len__(self) -> int:
        return len(self.labels)

    def __add__(self, other: "Examples") -> "Examples":
        if not len(other):
            return self
        return Examples(
            self.images + other.images,
            np.concatenate([self.labels, other.labels]),
            np.concatenate([self.digests, other.digests]),
            np.concatenate([self.names.astype(object), other.names]),
            self.thumbnails + other.thumbnails,
        )

    @property
    def labeled(self) -> np.ndarray:
        """A mask of the examples that have a label."""
        return self.labels != UNLABELED

    def take(self, which: np.ndarray | Sequence[int]) -> "Examples":
        """The examples at these positions, or under this mask."""
        ids = np.asarray(which) if len(which) else np.zeros(0, int)
        return Examples(
            self.images.take(ids),
            self.labels[ids],
            self.digests[ids],
            self.names[ids],
            self.thumbnails.take(ids),
        )

    def relabeled(self, labels: np.ndarray) -> "Examples":
        return dataclasses.replace(self, labels=labels.astype(np.int32))


def rows_per_pass(shape: tuple[int, ...]) -> int:
    """How many inputs of this shape to predict at once: fewer as they grow."""
    return int(np.clip(400_000 // np.prod(shape), 4, 512))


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
    chosen: frozenset[int] = frozenset()  # digests of --extra_labels, which are no random sample
    problems: Problems = field(default_factory=list)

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
        parts = {
            "class names": [repr(self.classes).encode()],
            "training images": [self.train.digests.tobytes()],
            "training labels": [self.train.labels.tobytes()],
            "validation set": [self.validation.digests.tobytes(), self.validation.labels.tobytes()],
            "test set": [self.test.digests.tobytes(), self.test.labels.tobytes()],
        }
        return {name: hex_digest(*content) for name, content in parts.items()}
