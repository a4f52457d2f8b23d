"""The records that every source of data produces."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from mean_teacher_tf.base.hashing import digest, hex_digest
from mean_teacher_tf.base.lazy_array import LazyArray, OnDemand
from mean_teacher_tf.data.dedup import perceptual_hash
from mean_teacher_tf.data.labels.class_names import UNLABELED
from mean_teacher_tf.data.labels.store import CLASSES, LabelStore

NO_GROUP = -1  # the group of an image that has no near-duplicate
Problems = list[tuple[str, str]]  # (file, what was done and why)


def digests_of(rows: Iterable[np.ndarray]) -> np.ndarray:
    return np.array([digest(row.tobytes()) for row in rows], np.uint64)


@dataclass(frozen=True)
class Examples:
    images: LazyArray  # uint8 [count, height, width, channels]
    labels: np.ndarray  # int32 numbers that `label_store` explains; UNLABELED where there is none
    digests: np.ndarray  # uint64, of the pixels
    names: np.ndarray  # paths, or positions in a published set
    signatures: LazyArray  # for finding near-duplicates
    groups: np.ndarray  # a number that near-duplicates share, or ALONE
    label_store: LabelStore = CLASSES
    originals: LazyArray | None = None  # each image as an `Original`, where that can be read again

    @classmethod
    def of(
        cls,
        images: LazyArray,
        labels: np.ndarray,
        digests: np.ndarray,
        names: np.ndarray,
        known_signatures: LazyArray | None = None,
        originals: LazyArray | None = None,
    ) -> "Examples":
        """Examples whose near-duplicates have not been looked for."""

        def compute(ids: np.ndarray) -> Iterator[np.ndarray]:
            for batch in images.take(ids).batches(inference_batch_size(images.shape[1:])):
                yield from perceptual_hash.of(batch)

        if known_signatures is None:
            shape = len(images), perceptual_hash.SIZE
            known_signatures = LazyArray.of(OnDemand(shape, np.dtype(np.int8), compute))
        groups = np.full(len(labels), NO_GROUP)
        return cls(images, labels, digests, names, known_signatures, groups, originals=originals)

    @classmethod
    def from_arrays(cls, images: np.ndarray, labels: np.ndarray) -> "Examples":
        names = np.arange(len(images))
        return cls.of(LazyArray.of(images), labels.astype(np.int32), digests_of(images), names)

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
            self.label_store,
            originals,
        )

    @property
    def labeled(self) -> np.ndarray:
        """A mask of the examples that have a label."""
        return self.labels != UNLABELED

    @property
    def values(self) -> np.ndarray:
        """The labels themselves: classes, tags or masks."""
        return self.label_store.values(self.labels)

    @property
    def strata(self) -> np.ndarray:
        """One class for each label, by which labels are spread evenly; UNLABELED without one."""
        return self.label_store.strata(self.labels)

    @property
    def group_ids(self) -> np.ndarray:
        """`groups`, with a number of its own for each image that is alone."""
        return np.where(self.groups == NO_GROUP, -1 - np.arange(len(self)), self.groups)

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
            self.label_store,
            None if self.originals is None else self.originals.take(ids),
        )

    def relabeled(self, labels: np.ndarray) -> "Examples":
        return dataclasses.replace(self, labels=labels.astype(np.int32))


def inference_batch_size(shape: tuple[int, ...], on_gpu: bool = False) -> int:
    """How many inputs of this shape to predict at once: fewer as they grow."""
    values = 6_400_000 if on_gpu else 400_000
    return int(np.clip(values // np.prod(shape), 4, 512))


@dataclass(frozen=True)
class Splits:
    """All that a run trains on and is scored on. Hidden labels are gone from it."""

    classes: tuple[str, ...]
    train: Examples
    validation: Examples
    test: Examples
    # Digests of the labelled images that are known to be no random sample, and to be one.
    chosen: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))
    random: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))
    bits: int | None = 16  # of a 16-bit file that are in use: see `frames.Preprocessing`
    problems: Problems = field(default_factory=list)

    @property
    def label_store(self) -> LabelStore:
        return self.train.label_store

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
        content_of = self.label_store.content
        validation, test = self.validation, self.test
        parts = {
            "class names": [repr(self.classes).encode()],
            "training images": [self.train.digests.tobytes()],
            "training labels": [content_of(self.train.labels)],
            "validation set": [validation.digests.tobytes(), content_of(validation.labels)],
            "test set": [test.digests.tobytes(), content_of(test.labels)],
        }
        return {name: hex_digest(*content) for name, content in parts.items()}
