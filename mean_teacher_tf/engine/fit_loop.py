"""Variable-length executions inside Keras's `fit`, which supports only a fixed length.

Keras still counts single steps, which keeps its epochs, validation and progress bar exact. All the
steps of an execution run at its first step, and the callbacks are next called at its last.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import tensorflow as tf

from mean_teacher_tf.data.batches import Batch, as_batch
from mean_teacher_tf.engine.execution import Executor, Logs


class FitLoop(keras.callbacks.CallbackList):
    """The callbacks and the train function of one `fit`.

    Args:
        callbacks: those to run around each execution.
        executor: gives the executor, which a callback may replace when training begins.
        longest: how many steps an execution takes at most.
        stacked: whether the input is stacks of `max_steps` batches, or else single batches.
        params: for the callbacks, as Keras gives them: `verbose`, `epochs` and `steps`.
    """

    def __init__(
        self,
        model: keras.Model,
        callbacks: Sequence[keras.callbacks.Callback],
        executor: Callable[[], Executor],
        max_steps: int,
        stacked: bool,
        **params: Any,
    ) -> None:
        super().__init__(callbacks, True, params["verbose"] != 0, model, **params)
        self.executor, self.max_steps = executor, max_steps
        self.execute = self._from_stacks if stacked else self._from_batches
        self.limit = max_steps  # on the steps of the next execution
        self.steps_ahead = 0  # that have run, and that Keras has yet to count
        self.logs: Logs = {}
        self.stack, self.position = Batch(None, None), max_steps  # the next step's place in it

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        if not self.steps_ahead:
            steps = self.params["steps"]
            self.limit = min(self.max_steps, steps - batch) if steps else self.max_steps
            super().on_train_batch_begin(batch, logs)

    def train_function(self, inputs: Iterator) -> Logs:
        if not self.steps_ahead:
            self.steps_ahead, self.logs = self.execute(inputs)
        self.steps_ahead -= 1
        return self.logs

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if not self.steps_ahead:
            super().on_train_batch_end(batch, logs)

    def _from_stacks(self, stacks: Iterator) -> tuple[int, Logs]:
        """An execution that is cut short leaves the rest of its stack to the next one."""
        if self.position == self.max_steps:
            self.stack, self.position = next(stacks), 0
        start, self.position = self.position, min(self.position + self.limit, self.max_steps)
        return self.position - start, self.executor().run_stack(self.stack, start, self.position)

    def _from_batches(self, batches: Iterator) -> tuple[int, Logs]:
        if self.max_steps == 1:
            return 1, self.executor().run_batch(as_batch(next(batches)))
        taken = [next(batches), *itertools.islice(batches, self.limit - 1)]
        for _, group in itertools.groupby(taken, _shapes):  # a dataset's last batch may be short
            alike = list(group)
            padded = alike + alike[-1:] * (self.max_steps - len(alike))
            stack = tf.nest.map_structure(_stack, *padded, expand_composites=True)
            logs = self.executor().run_stack(as_batch(stack), 0, len(alike))
        return len(taken), logs


def _shapes(batch: Any) -> list[tf.TensorShape]:
    return [part.shape for part in tf.nest.flatten(batch, expand_composites=True)]


def _stack(*parts: tf.Tensor) -> tf.Tensor:
    with tf.device(parts[0].device):
        return tf.stack(parts)
