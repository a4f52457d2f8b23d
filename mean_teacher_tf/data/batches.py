"""Batches as a pure function of (seed, step), so that a resumed run sees the same ones."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from mean_teacher_tf.data.examples import UNLABELED, Rows
from mean_teacher_tf.data.legend import CLASSES, Legend

REPEATABLE = "mean_teacher_batches"  # names a dataset that gives every reader the same batches


class Batch(NamedTuple):
    """What one training step takes: arrays or tensors with one row per image."""

    inputs: Any
    labels: Any  # int32 classes, tags or masks, with -1 wherever nothing is known
    ids: Any = None  # each row's position among the training examples, where that is known
    labeled: Any = None  # whether each row has a label. Without this, any class but -1 is one.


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
    their labels hidden.
    """

    def __init__(
        self,
        inputs: Rows,
        labels: np.ndarray,
        size: int,
        labeled: int = 0,
        seed: int = 0,
        balance: bool = True,
        legend: Legend = CLASSES,
    ) -> None:
        self.legend = legend
        self.inputs, self.labels, self.size, self.labeled = inputs, labels, size, labeled
        everything = np.arange(len(labels), dtype=np.int32)
        known = everything[labels != UNLABELED]
        self.all_stream = _Stream(everything, [seed, 2])
        drawn = _balanced(known, legend.strata(labels)) if balance else known
        self.labeled_stream = _Stream(drawn, [seed, 3])

    def at(self, step: int) -> Batch:
        step, rest = int(step), self.size - self.labeled
        draws = (self.labeled_stream, self.labeled), (self.all_stream, rest)
        ids = np.concatenate([stream.read(step * n, n) for stream, n in draws if n])
        labels = self.labels[ids].astype(np.int32)
        if self.labeled:
            labels[self.labeled :] = UNLABELED
        # Labelled rows stand together, one place later at each step, so that `shard` spreads them
        # evenly over the replicas, and in rotation if they are fewer.
        order = np.roll(np.argsort(labels == UNLABELED, kind="stable"), step)
        ids, labels = ids[order], labels[order]
        return Batch(self.inputs[ids], self.legend.values(labels), ids, labels != UNLABELED)

    def dataset(self, start: int, stop: int) -> tf.data.Dataset:
        """The batches of steps `start` to `stop`."""
        label_shape = self.legend.values(self.labels[:0]).shape[1:]
        shapes = [(self.size, *shape) for shape in (self.inputs.shape[1:], label_shape, (), ())]
        dtypes = tf.as_dtype(self.inputs.dtype), tf.int32, tf.int32, tf.bool

        def read(step: tf.Tensor) -> Batch:
            batch = tf.numpy_function(self.at, [step], dtypes, stateful=False)
            return Batch(*map(tf.ensure_shape, batch, shapes))

        options = tf.data.Options()
        options.dataset_name = REPEATABLE
        options.autotune.enabled = False
        return tf.data.Dataset.range(start, stop).map(read).prefetch(4).with_options(options)
