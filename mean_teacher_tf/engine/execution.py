"""Executions: the calls into TensorFlow that train, each of which takes one step or many.

A call from Python costs about a millisecond, and the device idles until the next one arrives. So on
a GPU many steps share a call, as a loop over a stack of batches that is already on the device.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from mean_teacher_tf.data.batches import Batch
from mean_teacher_tf.engine.private_api import without_other_replicas
from mean_teacher_tf.recipes.schema import MAX_STEPS_PER_EXECUTION

Logs = dict[str, Any]
LOSS_TERMS = ("classification_loss", "consistency_loss", "loss")  # the parts before their sum
BLOCK = 10  # steps in a compiled inner loop of constant length


def mean_over_replicas(strategy: tf.distribute.Strategy, logs: Logs) -> Logs:
    return {name: strategy.reduce("MEAN", value, None) for name, value in logs.items()}


def with_xla(function: Callable) -> Callable:
    """`function`, compiled for the replica that calls it. It cannot wait for another replica."""
    return tf.function(function, jit_compile=True, autograph=False)


class Executor:
    """Runs `step` on every replica, for one batch or for a range of a stack of batches.

    Args:
        strategy: what it runs under.
        step: trains on one replica's rows of a batch, and returns that replica's logs.
        read_logs: returns those logs again, without a step.
        xla: whether XLA compiles a whole execution, which needs there to be one replica.
        eagerly: whether nothing is traced, for debugging.
    """

    def __init__(
        self,
        strategy: tf.distribute.Strategy,
        step: Callable[[Batch], Logs],
        read_logs: Callable[[], Logs],
        xla: bool,
        eagerly: bool,
    ) -> None:
        self.strategy, self.step, self.read_logs, self.xla = strategy, step, read_logs, xla
        with strategy.scope():  # each replica writes its own, so that no step waits for the host
            self.losses = tf.Variable(
                tf.zeros((MAX_STEPS_PER_EXECUTION, len(LOSS_TERMS))),
                trainable=False,
                synchronization=tf.VariableSynchronization.ON_READ,
                aggregation=tf.VariableAggregation.MEAN,
            )
        trace = functools.partial(tf.function, reduce_retracing=True, autograph=False)
        self.run_batch = self._run_batch if eagerly else trace(self._run_batch)
        self._traced_stack = self._run_stack if eagerly else trace(self._run_stack)
        self.last_range = slice(0)

    def run_stack(self, stack: Batch, start: int, stop: int) -> Logs:
        """`start` and `stop` go in as a tensor, so that one compilation serves every range.

        As int32 they stay on the host, so a loop outside XLA need not ask a GPU whether to go on.
        """
        self.last_range = slice(start, stop)
        return self._traced_stack(stack, np.array([start, stop], np.int32))

    def losses_by_step(self, last_logs: Logs) -> Sequence[Logs]:
        """The running means of the loss terms after each step of the last execution."""
        rows = self.losses.numpy()[self.last_range]
        return [dict(zip(LOSS_TERMS, row, strict=True)) for row in rows] or [last_logs]

    def _run_batch(self, batch: Batch) -> Logs:
        return mean_over_replicas(self.strategy, self._on_replicas(self.step, batch))

    def _run_stack(self, stack: Batch, ends: tf.Tensor) -> Logs:
        if self.xla:  # the loop is compiled too, so it lies inside the one replica
            self._on_replicas(self._compiled_loop, stack, ends)
        else:
            _repeat(lambda index: self._on_replicas(self._step_at, stack, index), ends[0], ends[1])
        return mean_over_replicas(self.strategy, self.strategy.run(self.read_logs))

    def _compiled_loop(self, stack: Batch, ends: tf.Tensor) -> None:
        """Blocks of steps, and then single ones.

        XLA synchronises with a GPU at every iteration, unless the trip count is a constant.
        """
        step_at = functools.partial(tf.function(self._step_at, autograph=False), stack)
        start, stop, blocks = ends[0], ends[1], 0

        def run_block(number: tf.Tensor) -> None:
            _repeat(lambda offset: step_at(start + number * BLOCK + offset), 0, BLOCK)

        if stack.labels.shape[0] >= BLOCK:
            blocks = (stop - start) // BLOCK
            _repeat(run_block, 0, blocks)
        _repeat(step_at, start + blocks * BLOCK, stop)

    def _step_at(self, stack: Batch, index: tf.Tensor) -> None:
        # For `part[index]`, XLA would take the ends for constants, and compile each range anew.
        batch = Batch(*(None if part is None else tf.gather(part, index) for part in stack))
        logs = self.step(batch)
        is_current = tf.range(MAX_STEPS_PER_EXECUTION)[:, None] == index
        terms = tf.stack([logs[term] for term in LOSS_TERMS])
        self.losses.assign(tf.where(is_current, terms, self.losses))

    def _on_replicas(self, function: Callable, *arguments: Any) -> Any:
        def on_replica(*own_arguments: Any) -> Any:
            compiled = with_xla(without_other_replicas()(function)) if self.xla else function
            return compiled(*own_arguments)

        return self.strategy.run(on_replica, arguments)


def _repeat(action: Callable[[tf.Tensor], Any], start: Any, stop: Any) -> None:
    """`for index in range(start, stop): action(index)`, as a loop in the graph."""

    def turn(index: tf.Tensor) -> list[tf.Tensor]:
        action(index)
        return [index + 1]

    tf.while_loop(lambda index: index < stop, turn, [start])
