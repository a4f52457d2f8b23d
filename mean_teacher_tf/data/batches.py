"""Batches as a pure function of (seed, step), so that a resumed run sees the same ones."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from mean_teacher_tf.base.lazy_array import LazyArray
from mean_teacher_tf.data.images.originals import CROPS, RandomCrops
from mean_teacher_tf.data.labels.class_names import UNLABELED
from mean_teacher_tf.data.labels.store import LabelStore

STEPS_AHEAD = 4  # how many steps' batches are prefetched
MAX_STACK_BYTES = 64 * 2**20  # so that large images neither fill the memory nor take long to read


class Batch(NamedTuple):
    """What one training step takes: arrays or tensors with one row per image."""

    inputs: Any
    labels: Any  # int32 classes, tags or masks, with -1 wherever nothing is known
    ids: Any = None  # each row's position among the training examples, where that is known
    labeled: Any = None  # whether each row has a label. Without this, any class but -1 is one.


def as_batch(element: Any) -> Batch:
    """A dataset's element as a `Batch`."""
    if isinstance(element, Batch):
        return element
    if isinstance(element, tuple) and len(element) == 3:
        raise ValueError(
            "To Keras, the third element of a batch is a sample weight, which MeanTeacher does "
            "not take. Give batches of (inputs, labels)."
        )
    if not isinstance(element, tuple) or len(element) != 2:
        raise ValueError("Give batches of (inputs, labels), with -1 for an unlabelled row.")
    return Batch(*element)


class _Stream:
    """An endless chain of fresh permutations of `ids`, which can be read at any position."""

    def __init__(self, ids: np.ndarray, seed: list[int]) -> None:
        epochs = math.ceil(4096 / len(ids))  # a small pool is shuffled many epochs at a time
        self.length = epochs * len(ids)

        @functools.lru_cache(maxsize=2)
        def block(number: int) -> np.ndarray:
            random = np.random.RandomState([*seed, number])
            return np.concatenate([random.permutation(ids) for _ in range(epochs)])

        self.block = block

    def read(self, start: int, count: int) -> np.ndarray:
        first, last = start // self.length, (start + count - 1) // self.length
        pieces = []
        for number in range(first, last + 1):
            offset = start - number * self.length
            pieces.append(self.block(number)[max(offset, 0) : offset + count])
        return np.concatenate(pieces)


def _balanced(ids: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """`ids`, with smaller classes repeated up to the size of the largest."""
    classes, sizes = np.unique(labels[ids], return_counts=True)
    return np.concatenate([np.resize(ids[labels[ids] == each], sizes.max()) for each in classes])


class Batches:
    """Batches that always have `size` rows.

    With `labeled=0` there is one mixed stream over all examples. Otherwise that many rows come
    from a stream over the labelled examples, and the rest from a stream over all examples with
    their labels hidden. With `crops`, a batch holds those in place of the rows of `inputs`.
    """

    def __init__(
        self,
        inputs: LazyArray,
        labels: np.ndarray,
        size: int,
        labeled: int = 0,
        seed: int = 0,
        balance: bool = True,
        label_store: LabelStore | None = None,
        crops: RandomCrops | None = None,
    ) -> None:
        self.label_store, self.crops, self.seed = label_store or LabelStore(), crops, seed
        self.inputs, self.labels, self.size, self.labeled = inputs, labels, size, labeled
        everything = np.arange(len(labels), dtype=np.int32)
        known = everything[labels != UNLABELED]
        self.all_stream = _Stream(everything, [seed, 2])
        drawn = _balanced(known, self.label_store.strata(labels)) if balance else known
        self.labeled_stream = _Stream(drawn, [seed, 3])

    @functools.cached_property
    def labeled_share(self) -> float:
        """The fraction of a batch's rows that have a label, on average."""
        return self.labeled / self.size or float(np.mean(self.labels != UNLABELED))

    def at(self, step: int, replica: int = 0, replicas: int = 1) -> Batch:
        """One replica's rows of a step's batch. No other row is read."""
        step, rest = int(step), self.size - self.labeled
        draws = (self.labeled_stream, self.labeled), (self.all_stream, rest)
        ids = np.concatenate([stream.read(step * n, n) for stream, n in draws if n])
        labels = self.labels[ids].astype(np.int32)
        if self.labeled:
            labels[self.labeled :] = UNLABELED
        # Labelled rows stand together, one place later at each step, so that they are spread
        # evenly over the replicas, and in rotation if they are fewer.
        order = np.roll(np.argsort(labels == UNLABELED, kind="stable"), step)
        own = order[replica::replicas]
        ids, labels = ids[own], labels[own]
        if self.crops:
            inputs = self.crops.read(ids, [[self.seed, 6, step, row] for row in own.tolist()])
        else:
            inputs = self.inputs[ids]
        return Batch(inputs, self.label_store.values(labels), ids, labels != UNLABELED)

    def row_specs(self) -> Batch:
        """The shape and type of one row of each part of a batch."""
        input_shape = (CROPS, *self.inputs.shape[1:]) if self.crops else self.inputs.shape[1:]
        label_shape = self.label_store.values(self.labels[:0]).shape[1:]
        dtypes = self.inputs.dtype, tf.int32, tf.int32, tf.bool
        return Batch(*map(tf.TensorSpec, (input_shape, label_shape, (), ()), dtypes, strict=True))

    def max_stack(self, replicas: int) -> int:
        """How many batches may be stacked for one replica."""
        row_bytes = sum(spec.shape.num_elements() * spec.dtype.size for spec in self.row_specs())
        return max(1, MAX_STACK_BYTES * replicas // (row_bytes * self.size))


class Steps(NamedTuple):
    """The batches of steps `start` to `stop`, one at a time or in stacks [stack, rows, ...]."""

    batches: Batches
    start: int
    stop: int
    stack: int = 1

    def dataset(self, own: range = range(1), replicas: int = 1) -> tf.data.Dataset:
        """For each step or stack, the rows of each of the replicas in `own`."""
        specs = self.batches.row_specs()
        rows = None if self.batches.size % replicas else self.batches.size // replicas
        leading = [rows] if self.stack == 1 else [self.stack, rows]

        def at(number: int) -> Batch:
            element, turn = divmod(int(number), len(own))
            return self._stack_at(self.start + element * self.stack, own[turn], replicas)

        def read(number: tf.Tensor) -> Batch:
            parts = tf.numpy_function(at, [number], [spec.dtype for spec in specs], stateful=False)
            pairs = zip(parts, specs, strict=True)
            return Batch(*[tf.ensure_shape(part, [*leading, *spec.shape]) for part, spec in pairs])

        count = math.ceil((self.stop - self.start) / self.stack) * len(own)
        # Keras takes a dataset's length for its number of steps, so this one does not state any.
        numbers = tf.data.Dataset.counter().take_while(lambda number: number < count)
        options = tf.data.Options()
        options.autotune.enabled = False
        ahead = math.ceil(STEPS_AHEAD / self.stack) * len(own)
        return numbers.map(read).prefetch(ahead).with_options(options)

    def _stack_at(self, first: int, replica: int, replicas: int) -> Batch:
        """The last stack is filled up with copies, which keep its shape and are never used."""
        steps = range(first, min(first + self.stack, self.stop))
        batches = [self.batches.at(step, replica, replicas) for step in steps]
        if self.stack == 1:
            return batches[0]
        batches += batches[-1:] * (self.stack - len(batches))
        return Batch(*map(np.stack, zip(*batches, strict=True)))
