"""Tracing and compiling a model's steps, in place of Keras's own train and test functions."""

import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import keras
import tensorflow as tf

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.batches import Batch, Steps, as_batch
from mean_teacher_tf.engine.execution import Executor, Logs, mean_over_replicas, with_xla
from mean_teacher_tf.engine.fit_loop import FitLoop
from mean_teacher_tf.engine.private_api import PrebuiltModel, without_other_replicas
from mean_teacher_tf.engine.sharding import shard
from mean_teacher_tf.recipes.schema import MAX_STEPS_PER_EXECUTION


class Trainer(PrebuiltModel):
    """A subclass gives `train_step` and `test_step`, which each take a `Batch`."""

    student: keras.Model
    xla: bool
    train_function: Callable | None
    test_function: Callable | None
    steps_per_execution: int

    def __init__(self) -> None:
        super().__init__(autocast=False)
        self.after_step: Callable[[keras.Model], None] = lambda model: None
        self.after_step_key: Hashable = None

    def _fit(
        self,
        x: Steps | tf.data.Dataset,
        callbacks: Sequence[keras.callbacks.Callback],
        **kwargs: Any,
    ) -> keras.callbacks.History:
        max_steps = min(self.steps_per_execution, MAX_STEPS_PER_EXECUTION)
        steps = kwargs.get("steps_per_epoch")
        if isinstance(x, Steps):
            replicas = self.distribute_strategy.num_replicas_in_sync
            max_steps = min(max_steps, x.batches.max_stack(replicas))
            x, steps = x._replace(stack=max_steps), steps or x.stop - x.start
            kwargs["steps_per_epoch"] = steps
        elif not steps and x.cardinality() > 0:
            steps = int(x.cardinality())
        params = {"verbose": kwargs.get("verbose", "auto"), "epochs": kwargs["epochs"]}
        stacked = isinstance(x, Steps) and max_steps > 1
        self.loop = FitLoop(
            self, callbacks, lambda: self.executor, max_steps, stacked, steps=steps, **params
        )
        kwargs |= {"callbacks": self.loop, "shuffle": False}
        with _user_errors_unwrapped(), self._counting_single_steps():
            return super().fit(shard(x, self.distribute_strategy), **kwargs)

    @contextmanager
    def _counting_single_steps(self) -> Iterator[None]:
        """Keras's loops would count `steps_per_execution` steps for every call."""
        wanted, self.steps_per_execution = self.steps_per_execution, 1
        try:
            yield
        finally:
            self.steps_per_execution = wanted

    def compiled_part(self, function: Callable) -> Callable:
        """Wrap a part of the step that has no communication between replicas.

        With several replicas XLA compiles such parts, and with one it compiles whole executions.
        """
        return with_xla(function) if self._uses_xla and not self._xla_takes_all else function

    @property
    def _uses_xla(self) -> bool:
        return self.xla and not self.run_eagerly

    @property
    def _xla_takes_all(self) -> bool:
        return self._uses_xla and self.distribute_strategy.num_replicas_in_sync == 1

    def update_student(self, gradients: list[tf.Tensor]) -> None:
        """Sum the replicas' gradients. Each replica's optimizer then moves its own copy."""

        @without_other_replicas()
        def apply(total: list[tf.Tensor]) -> None:
            self.optimizer.apply(total, self.student.trainable_weights)

        self.compiled_part(apply)(tf.distribute.get_replica_context().all_reduce("SUM", gradients))

    def run_after_each_step(self, update: Callable[[keras.Model], None], key: Hashable) -> None:
        """Have `update(model)` traced into every step. An equal `key` means an equal update."""
        if key != self.after_step_key:
            self.after_step, self.after_step_key = update, key
            self.make_train_function(force=True)

    def limit_execution(self, steps: int) -> None:
        """For a callback's `on_train_batch_begin`: end the coming execution within `steps`."""
        self.loop.limit = min(self.loop.limit, steps)

    def make_train_function(self, force: bool = False) -> None:
        def step(batch: Batch) -> Logs:
            logs = self.train_step(_with_int_labels(batch))
            self.compiled_part(lambda: self.after_step(self))()
            return logs

        if force:
            self.executor = Executor(
                self.distribute_strategy,
                step,
                self.get_metrics_result,
                self._xla_takes_all,
                self.run_eagerly,
            )
        if hasattr(self, "loop"):  # a callback may compile again in the middle of a `fit`
            self.train_function = self.loop.train_function

    def make_test_function(self, force: bool = False) -> None:
        """Keras's own fails on several workers, and on batches whose size is not static."""
        if self.test_function is not None and not force:
            return
        strategy = self.distribute_strategy

        def run(batch: Batch) -> Logs:
            logs = strategy.run(lambda own: self.test_step(_with_int_labels(own)), (batch,))
            return mean_over_replicas(strategy, logs)

        if not self.run_eagerly:
            run = tf.function(run, reduce_retracing=True, autograph=False)
        self.test_function = lambda batches: run(as_batch(next(batches)))


@contextmanager
def _user_errors_unwrapped() -> Iterator[None]:
    """What is raised while tf.data reads a batch comes out as text inside TensorFlow's error."""
    try:
        yield
    except tf.errors.UnknownError as error:
        if found := re.search(r"UserError: (.*)", error.message):
            raise UserError(found[1]) from None
        raise


def _with_int_labels(batch: Batch) -> Batch:
    """Labels as int32, from any numeric type. Classes may come as [rows, 1]."""
    labels = batch.labels
    is_column = len(labels.shape) == 2 and labels.shape[1] in (1, None)
    return batch._replace(labels=tf.cast(tf.squeeze(labels, 1) if is_column else labels, tf.int32))
