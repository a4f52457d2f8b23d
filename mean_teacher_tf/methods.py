"""Methods. Each gives the student's consistency target and each row's weight, and may keep state.

Under every method the teacher is averaged, evaluated and exported.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from mean_teacher_tf import losses
from mean_teacher_tf.base.lazy_array import LazyArray
from mean_teacher_tf.data.batches import Batches
from mean_teacher_tf.engine.sharding import gather


@dataclass(frozen=True)
class Passes:
    """The forward passes of one step, from which a method makes its target."""

    teacher: tf.Tensor  # the teacher's logits on its own view, without gradient
    student_again: Callable[[], tf.Tensor]  # runs the student on the teacher's view
    ids: tf.Tensor | None  # which examples the rows are
    labels: tf.Tensor  # -1 wherever nothing is known
    step: tf.Tensor  # how many steps came before this one


@dataclass(frozen=True)
class Target:
    logits: tf.Tensor
    known: tf.Tensor | float = 1.0  # 0 for a row that has no target


class Outcome(NamedTuple):
    """The results of a step on one replica's rows."""

    ids: tf.Tensor | None
    labels: tf.Tensor
    step: tf.Tensor
    student_logits: tf.Tensor  # those that were trained on
    target_probabilities: tf.Tensor | None


class Method:
    """The labels-only method, which has no target. The others override what they need."""

    default_loss: tuple[losses.Consistency, float] = (losses.mse, 10.0)  # with its weight
    first_target_step = 0
    state: Mapping[str, keras.Variable] = MappingProxyType({})  # checkpointed under these names

    def start(self, classes: int) -> None:
        """Make any `state` that needs only the number of classes. Every `fit` calls this."""

    def build(self, batches: Batches, classes: int) -> None:
        """Make `state` for these batches. A `fit` on a dataset has none, and does not call this."""

    def start_from(self, initial_targets: LazyArray) -> None:
        """Called before training, if a ridge regression has predicted each example's class."""

    def target(self, passes: Passes) -> Target | None:
        return None

    def weigh(self, probabilities: tf.Tensor, labels: tf.Tensor, step: tf.Tensor) -> tf.Tensor:
        """How much each row's consistency counts, given its target's probabilities."""
        return tf.ones_like(labels, tf.float32)

    def batch_term(self, logits: tf.Tensor, weights: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        """What is added to the consistency loss for the rows as a whole, given their weights."""
        return tf.constant(0.0)

    def remember(self, outcome: Outcome) -> None:
        """Update `state`. It runs on each replica after the step, and XLA may compile it."""


class TeacherTargets(Method):
    """Mean Teacher: the target is the teacher's prediction.

    With initial targets, the target blends those with the teacher's, whose weight grows from 0 to
    `share` over `steps` steps. That keeps the teacher from reinforcing its own mistakes.
    """

    initial_targets: keras.Variable | None = None

    def __init__(self, share: float = 1.0, steps: int = 1) -> None:
        self.share, self.steps = share, steps

    def start_from(self, initial_targets: LazyArray) -> None:
        """A later call may bring fewer examples, which then use the top of the same table."""
        if self.initial_targets is None:
            self.initial_targets = keras.Variable("zeros", initial_targets.shape, trainable=False)
            self.state = {**self.state, "initial_targets": self.initial_targets}
        table = np.zeros(self.initial_targets.shape, np.float32)
        table[: len(initial_targets)] = np.concatenate(list(initial_targets.batches(4096)))
        self.initial_targets.assign(table)

    def target(self, passes: Passes) -> Target:
        if self.initial_targets is None:
            return Target(passes.teacher)
        done = tf.cast(tf.minimum(passes.step + 1, self.steps), tf.float32)
        weight = self.share * done / self.steps
        initial = tf.gather(self.initial_targets.value, passes.ids)
        blended = (1 - weight) * initial + weight * tf.nn.softmax(passes.teacher)
        return Target(tf.math.log(blended + 1e-30))


class Pi(Method):
    """The Π model (Laine and Aila, 2017): two student passes, with gradients through both."""

    def target(self, passes: Passes) -> Target:
        return Target(passes.student_again())


class PseudoLabel(Method):
    """Self-training. With a strong view for the student, it is FixMatch (Sohn et al., 2020)."""

    default_loss = (losses.confident(0.95), 1 / 3)

    def target(self, passes: Passes) -> Target:
        return Target(tf.stop_gradient(passes.student_again()))


class TemporalEnsembling(Method):
    """Targets from a running average of each image's past predictions (Laine and Aila, 2017).

    Once an epoch, when the stream over all images comes to it, an image's row of the table moves
    to Z <- decay Z + (1 - decay) p. After k epochs the row sums to 1 - decay^k, so the softmax
    of log Z is the bias-corrected average.
    """

    def __init__(self, decay: float = 0.6) -> None:
        self.decay = decay

    def build(self, batches: Batches, classes: int) -> None:
        shape = len(batches.labels), classes
        self.mixed = not batches.labeled
        self.first_target_step = shape[0] // max(1, batches.size - batches.labeled)
        if not self.state:
            self.table = keras.Variable(tf.zeros(shape), trainable=False, name="ensemble")
            self.state = {"ensemble": self.table}
        elif tuple(self.table.shape) != shape:
            raise ValueError("Temporal ensembling needs the same examples in every `fit`.")

    def target(self, passes: Passes) -> Target:
        if passes.ids is None or not self.state:
            raise ValueError("Temporal ensembling tells examples by position: give `fit` arrays.")
        past = tf.gather(self.table.value, passes.ids)
        return Target(tf.math.log(past + 1e-30), tf.sign(tf.reduce_sum(past, -1)))

    def remember(self, outcome: Outcome) -> None:
        # Every replica takes in the whole batch, so that all hold the same table.
        ids, labels, logits = gather(outcome.ids, outcome.labels, outcome.student_logits)
        # The labelled stream repeats within an epoch, so its rows do not count.
        streamed = tf.cast((labels < 0) | self.mixed, tf.float32)[:, None]
        image = tf.searchsorted(tf.sort(ids), ids)  # one number for all rows of the same image

        def sum_by_image(values: tf.Tensor) -> tf.Tensor:
            return tf.gather(tf.math.unsorted_segment_sum(values, image, tf.size(ids)), image)

        past, count = tf.gather(self.table.value, ids), sum_by_image(streamed)
        now = sum_by_image(streamed * tf.nn.softmax(logits)) / tf.maximum(count, 1.0)
        rows = tf.where(count > 0, self.decay * past + (1 - self.decay) * now, past)
        self.table.value.scatter_update(tf.IndexedSlices(rows, ids))
