"""Decoded data: `Examples`, and the `Splits` that a run trains and is scored on."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from mean_teacher_tf.base.hashing import digest, hex_digest
from mean_teacher_tf.base.lazy_array import LazyArray, OnDemand
from mean_teacher_tf.data.dedup import perceptual_hash
from mean_teacher_tf.data.images.preprocessing import Preprocessing
from mean_teacher_tf.data.labels.class_names import UNLABELED
from mean_teacher_tf.data.labels.store import LabelStore
from mean_teacher_tf.data.problems import Problems

NO_GROUP = -1


def digests_of(images: Iterable[np.ndarray]) -> np.ndarray:
    return np.array([digest(image.tobytes()) for image in images], np.uint64)


def numbered(groups: np.ndarray) -> np.ndarray:
    """With a negative number of its own in place of each NO_GROUP."""
    return np.where(groups == NO_GROUP, -1 - np.arange(len(groups)), groups)


def inference_batch_size(shape: tuple[int, ...], on_gpu: bool = False) -> int:
    values = 6_400_000 if on_gpu else 400_000
    return int(np.clip(values // np.prod(shape), 4, 512))


@dataclass(frozen=True)
class Examples:
    images: LazyArray  # uint8 [count, height, width, channels]
    labels: np.ndarray  # int32 ids in `label_store`, or UNLABELED
    digests: np.ndarray  # uint64 hashes of the pixels
    names: np.ndarray  # paths, or positions in a published data set
    perceptual_hashes: LazyArray
    duplicates: np.ndarray  # a number that near-duplicates share, or NO_GROUP
    groups: np.ndarray  # one that those share too, and so do a patient's or a scene's images
    label_store: LabelStore
    originals: LazyArray | None = None  # an `Original` for each image, if it can be read again

    @classmethod
    def of(
        cls,
        images: LazyArray,
        labels: np.ndarray,
        digests: np.ndarray,
        names: np.ndarray,
        label_store: LabelStore,
        hashes: np.ndarray | None = None,
        originals: LazyArray | None = None,
    ) -> Examples:
        """Examples without groups. Missing perceptual `hashes` are computed on demand."""

        def compute(ids: np.ndarray) -> Iterator[np.ndarray]:
            for batch in images.take(ids).batches(inference_batch_size(images.shape[1:])):
                yield from perceptual_hash.of(batch)

        on_demand = OnDemand((len(images), perceptual_hash.SIZE), np.dtype(np.int8), compute)
        lazy_hashes = LazyArray.of(on_demand if hashes is None else hashes)
        none = np.full(len(labels), NO_GROUP)
        return cls(images, labels, digests, names, lazy_hashes, none, none, label_store, originals)

    @classmethod
    def from_arrays(cls, images: np.ndarray, labels: np.ndarray, store: LabelStore) -> Examples:
        names, digests = np.arange(len(images)), digests_of(images)
        return cls.of(LazyArray.of(images), labels.astype(np.int32), digests, names, store)

    def __len__(self) -> int:
        return len(self.labels)

    def __add__(self, other: Examples) -> Examples:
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
            self.perceptual_hashes + other.perceptual_hashes,
            np.concatenate([self.duplicates, other.duplicates]),
            np.concatenate([self.groups, other.groups]),
            self.label_store,
            originals,
        )

    @property
    def labeled(self) -> np.ndarray:
        """A boolean mask of the examples that have a label."""
        return self.labels != UNLABELED

    @property
    def values(self) -> np.ndarray:
        """The labels themselves: classes, tags or masks."""
        return self.label_store.values(self.labels)

    @property
    def strata(self) -> np.ndarray:
        return self.label_store.strata(self.labels)

    @property
    def group_ids(self) -> np.ndarray:
        """`groups`, in which an image without a group is one of its own."""
        return numbered(self.groups)

    def take(self, which: np.ndarray | Sequence[int]) -> Examples:
        """The examples at these positions, or under this boolean mask."""
        ids = np.asarray(which) if len(which) else np.zeros(0, int)
        return Examples(
            self.images.take(ids),
            self.labels[ids],
            self.digests[ids],
            self.names[ids],
            self.perceptual_hashes.take(ids),
            self.duplicates[ids],
            self.groups[ids],
            self.label_store,
            None if self.originals is None else self.originals.take(ids),
        )

    def relabeled(self, labels: np.ndarray) -> Examples:
        return dataclasses.replace(self, labels=labels.astype(np.int32))


@dataclass(frozen=True)
class Splits:
    """All that a run trains and is scored on. Labels that --labels hides are not in it."""

    train: Examples
    validation: Examples
    test: Examples
    preprocessing: Preprocessing
    # The digests of labelled images that were picked by a model, and of those picked at random.
    suggested: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))
    random: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))
    problems: Problems = field(default_factory=list)

    @property
    def label_store(self) -> LabelStore:
        return self.train.label_store

    def with_label_store(self, store: LabelStore) -> Splits:
        sets = self.train, self.validation, self.test
        train, validation, test = (dataclasses.replace(each, label_store=store) for each in sets)
        return dataclasses.replace(self, train=train, validation=validation, test=test)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.label_store.classes

    @property
    def scorable(self) -> np.ndarray:
        """A mask of the training labels that can estimate the error: those that no model picked."""
        return self.train.labeled & ~np.isin(self.train.digests, self.suggested)

    @property
    def scores_only_random(self) -> bool:
        """Whether every scorable label is known to be a random pick."""
        return bool(np.isin(self.train.digests[self.scorable], self.random).all())

    @property
    def held_out(self) -> dict[str, Examples]:
        """The validation and test sets that are not empty. Models are compared on the first."""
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
