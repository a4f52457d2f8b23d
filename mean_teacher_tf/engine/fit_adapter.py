"""The Keras side of the model: `compile`, `fit`, `evaluate` and `predict` made safe for it."""

import math
import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.batches import Batch, Batches, Steps, as_batch
from mean_teacher_tf.data.examples import UNLABELED, Rows
from mean_teacher_tf.engine.execution import Executor, Logs, mean_over_replicas, with_xla
from mean_teacher_tf.engine.fit_loop import FitLoop
from mean_teacher_tf.engine.private_api import PrebuiltModel, without_other_replicas
from mean_teacher_tf.engine.sharding import shard
from mean_teacher_tf.recipes.schema import MAX_STEPS_PER_EXECUTION


class FitAdapter(PrebuiltModel):
    """A student, its teacher and a step count. Calling it gives the teacher's probabilities.

    A subclass gives `train_step` and `test_step`, which each take a `Batch`.
    """

    train_function: Callable | None
    test_function: Callable | None
    steps_per_execution: int

    def __init__(
        self, network: keras.Model, teacher: keras.Model | None, seed: int, activation: str
    ) -> None:
        super().__init__(autocast=False)
        _check_network(network)
        self.student = network
        # Left trainable: freezing it would stop its batch norm from keeping statistics.
        self.teacher = keras.models.clone_model(network) if teacher is None else teacher
        self.teacher.set_weights(network.get_weights())
        # On a GPU, TensorFlow keeps int32 variables in host memory, where XLA cannot reach them.
        self.step = self.add_weight((), "zeros", "int64", trainable=False, name="step")
        self.after_step: Callable[[keras.Model], None] = lambda model: None
        self.after_step_key: Hashable = None
        self.seed, self.activation = seed, activation
        self.built = True

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return keras.activations.get(self.activation)(self.teacher_logits(inputs))

    def teacher_logits(self, inputs: tf.Tensor) -> tf.Tensor:
        return tf.cast(self.teacher(inputs, training=False), tf.float32)

    def prepare_for(self, batches: Batches | None, classes: int) -> None:
        """Called in the strategy's scope by `fit`, with the batches that it has cut from arrays."""

    def ordered_callbacks(
        self, callbacks: Sequence[keras.callbacks.Callback]
    ) -> list[keras.callbacks.Callback]:
        """The callbacks that `fit` runs, given those that it was passed."""
        return list(callbacks)

    def compile(
        self,
        optimizer: Any = "adam",
        metrics: Sequence[Any] = ("accuracy",),
        jit_compile: bool | str = "auto",
        steps_per_execution: int = 1,
        **kwargs: Any,
    ) -> None:
        """As in Keras, without a loss. `metrics` score the teacher on labelled rows.

        `jit_compile="auto"` means on GPUs. With `steps_per_execution`, that many steps share a call
        and the callbacks run once for them all. The teacher still moves after every step.
        """
        if kwargs.get("loss") is not None:
            raise ValueError("MeanTeacher has its own loss: leave `loss` out.")
        if not (isinstance(steps_per_execution, int | np.integer) and steps_per_execution > 0):
            raise ValueError("`steps_per_execution` must be a whole number, 1 or more.")
        kwargs |= {"jit_compile": False, "steps_per_execution": int(steps_per_execution)}
        on_gpu = bool(tf.config.list_logical_devices("GPU"))
        self.xla = on_gpu if jit_compile == "auto" else bool(jit_compile)
        weighted = [*metrics, *(kwargs.pop("weighted_metrics", None) or ())]
        self.has_metrics = bool(weighted)
        with self.distribute_strategy.scope():
            super().compile(optimizer, weighted_metrics=weighted, **kwargs)
            if isinstance(self.optimizer, keras.optimizers.LossScaleOptimizer):
                raise ValueError("mixed_float16 is not supported: use mixed_bfloat16 or float32.")
            if not self.optimizer.built:
                self.optimizer.build(self.student.trainable_weights)
            self.build_metrics(self._classes(2))
        self.make_train_function(force=True)

    def _classes(self, otherwise: int) -> int:
        """The number of logits. A subclassed network does not state it."""
        return getattr(self.student, "output_shape", (otherwise,))[-1]

    def fit(
        self,
        x: Any,
        y: Any = None,
        batch_size: int | None = None,
        epochs: int = 1,
        *,
        labeled_per_batch: int | None = None,
        callbacks: Sequence[keras.callbacks.Callback] | None = None,
        **kwargs: Any,
    ) -> keras.callbacks.History:
        """As in Keras. A label of -1 marks an unlabelled example.

        Arrays are cut into batches with `labeled_per_batch` labelled rows each: a quarter by
        default, or 0 for one mixed stream. A `tf.data.Dataset` gives its own (inputs, labels)
        batches. The EMA callback runs first, and is added if it is missing.
        """
        for name in ("sample_weight", "class_weight", "validation_split"):
            if kwargs.get(name) is not None:
                raise ValueError(f"MeanTeacher.fit does not take `{name}`.")
        if not self.compiled:
            raise ValueError("Call `compile` before `fit`.")
        callbacks = self.ordered_callbacks(callbacks or ())

        if isinstance(x, tf.data.Dataset):
            as_batch(x.element_spec)  # refuses a dataset of the wrong form before any step
            with self.distribute_strategy.scope():
                self.prepare_for(None, self._classes(2))
        elif not isinstance(x, Steps):
            batches = self._batches(np.asarray(x), y, batch_size or 32, labeled_per_batch)
            with self.distribute_strategy.scope():
                self.prepare_for(batches, self._classes(int(np.max(y)) + 1))
            steps = kwargs.pop("steps_per_epoch", None) or math.ceil(len(x) / batches.size)
            kwargs["steps_per_epoch"] = steps
            start = int(self.step.numpy())
            x = Steps(batches, start, start + steps * epochs)
        return self._fit(x, callbacks, epochs=epochs, **kwargs)

    def _fit(
        self,
        x: Steps | tf.data.Dataset,
        callbacks: Sequence[keras.callbacks.Callback],
        **kwargs: Any,
    ) -> keras.callbacks.History:
        longest = min(self.steps_per_execution, MAX_STEPS_PER_EXECUTION)
        steps = kwargs.get("steps_per_epoch")
        if isinstance(x, Steps):
            replicas = self.distribute_strategy.num_replicas_in_sync
            longest = min(longest, x.batches.longest_stack(replicas))
            x, steps = x._replace(stack=longest), steps or x.stop - x.start
            kwargs["steps_per_epoch"] = steps
        elif not steps and x.cardinality() > 0:
            steps = int(x.cardinality())
        params = {"verbose": kwargs.get("verbose", "auto"), "epochs": kwargs["epochs"]}
        stacked = isinstance(x, Steps) and longest > 1
        self.loop = FitLoop(
            self, callbacks, lambda: self.executor, longest, stacked, steps=steps, **params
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

    def _batches(self, x: np.ndarray, y: Any, size: int, labeled: int | None) -> Batches:
        y = np.asarray(y).reshape(-1)
        if len(y) != len(x) or np.any(y != y.astype(int)) or y.min() < -1 or y.max() < 0:
            raise ValueError("`y` must hold one class number per example, or -1 for no label.")
        if size < self.distribute_strategy.num_replicas_in_sync or not 0 <= (labeled or 0) <= size:
            raise ValueError("`batch_size` must cover the replicas and `labeled_per_batch`.")
        if labeled is None:
            labeled = max(1, size // 4) if (y == UNLABELED).any() else 0
        return Batches(Rows.of(x), y, size, labeled, self.seed)

    def train_on_batch(self, *args: Any, **kwargs: Any) -> None:
        raise ValueError(
            "train_on_batch runs no callbacks, so the teacher would not move: use fit."
        )

    def evaluate(self, *args: Any, **kwargs: Any) -> Any:
        """The teacher's cross-entropy and metrics, over the labelled rows."""
        self._share_statistics()
        with self._counting_single_steps():
            return super().evaluate(*args, **kwargs)

    def predict(self, *args: Any, **kwargs: Any) -> np.ndarray:
        """The teacher's class probabilities."""
        self._share_statistics()
        with self._counting_single_steps():
            return super().predict(*args, **kwargs)

    def save(self, filepath: Any, overwrite: bool = True, **kwargs: Any) -> None:
        """Save the teacher as a plain Keras model that predicts what this one does.

        `save_weights` keeps all that is needed to carry on training.
        """
        self._share_statistics()
        activation = keras.layers.Activation(self.activation, dtype="float32")
        predictor = keras.Sequential([self.teacher, activation])
        if not predictor.built:  # a subclassed network does not state its input
            predictor.build(**self.student.get_build_config())
        predictor.save(filepath, overwrite, **kwargs)

    def _share_statistics(self) -> None:
        """Each replica keeps running statistics of its own. The first one's are those saved."""
        for weight in self.teacher.non_trainable_weights:
            weight.assign(weight.numpy())

    def record(
        self,
        values: dict[str, tf.Tensor],
        teacher_logits: tf.Tensor,
        labels: tf.Tensor,
        weights: tf.Tensor | None = None,
    ) -> dict[str, tf.Tensor]:
        """Update the running means of `values` and the compiled metrics, and return all."""
        for metric in self.metrics:
            if metric.name in values:
                metric.update_state(values[metric.name], weights)
        if not self.has_metrics:
            return self.get_metrics_result()
        mask = tf.cast(labels >= 0, tf.float32)
        probabilities = tf.nn.softmax(teacher_logits)
        return self.compute_metrics(None, tf.maximum(labels, 0), probabilities, mask)

    def compiled_part(self, function: Callable) -> Callable:
        """For a part of the step in which no replica waits for another.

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


def _check_network(network: keras.Model) -> None:
    if not network.built:
        raise ValueError("Build the network first: start it with keras.Input, or call it once.")
    last = network
    while getattr(last, "layers", None):
        last = last.layers[-1]
    squashing = keras.activations.softmax, keras.activations.sigmoid
    if isinstance(last, keras.layers.Softmax) or getattr(last, "activation", None) in squashing:
        raise ValueError("The network must return logits: remove its last activation.")
    if any(layer.compute_dtype == "float16" for layer in network.layers):
        raise ValueError("mixed_float16 is not supported: use mixed_bfloat16 or float32.")
