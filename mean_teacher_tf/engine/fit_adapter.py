"""The Keras side of the model: `compile`, `fit`, `evaluate` and `predict` made safe for it."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.batches import Batch, Batches, Steps
from mean_teacher_tf.data.examples import UNLABELED, Rows
from mean_teacher_tf.engine.keras_private import PrebuiltModel
from mean_teacher_tf.engine.sharding import shard


class FitAdapter(PrebuiltModel):
    """A student, its teacher and a step count. Calling it gives the teacher's probabilities.

    A subclass gives `train_step` and `test_step`, which each take a `Batch`.
    """

    train_function: Callable | None
    test_function: Callable | None

    def __init__(self, network: keras.Model, teacher: keras.Model | None, seed: int) -> None:
        super().__init__(autocast=False)
        _check_network(network)
        self.student = network
        # Left trainable: freezing it would stop its batch norm from keeping statistics.
        self.teacher = keras.models.clone_model(network) if teacher is None else teacher
        self.teacher.set_weights(network.get_weights())
        self.step = self.add_weight((), "zeros", "int32", trainable=False, name="step")
        self.seed = seed
        self.built = True

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return tf.nn.softmax(self.teacher_logits(inputs))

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
        **kwargs: Any,
    ) -> None:
        """As in Keras, without a loss. `metrics` score the teacher on labelled rows.

        `jit_compile` covers the views, the passes and the gradients; "auto" means on GPUs.
        """
        if kwargs.get("loss") is not None:
            raise ValueError("MeanTeacher has its own loss: leave `loss` out.")
        if kwargs.get("steps_per_execution", 1) != 1:
            raise ValueError("The teacher moves after every step: steps_per_execution must be 1.")
        on_gpu = bool(tf.config.list_logical_devices("GPU"))
        self.xla = on_gpu if jit_compile == "auto" else bool(jit_compile)
        weighted = [*metrics, *(kwargs.pop("weighted_metrics", None) or ())]
        self.has_metrics = bool(weighted)
        with self.distribute_strategy.scope():
            super().compile(optimizer, weighted_metrics=weighted, jit_compile=False, **kwargs)
            if isinstance(self.optimizer, keras.optimizers.LossScaleOptimizer):
                raise ValueError("mixed_float16 is not supported: use mixed_bfloat16 or float32.")
            if not self.optimizer.built:
                self.optimizer.build(self.student.trainable_weights)
            self.build_metrics(self._classes(2))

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
        if self.steps_per_execution != 1:
            raise ValueError("The teacher moves after every step: steps_per_execution must be 1.")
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
        kwargs |= {"epochs": epochs, "callbacks": callbacks, "shuffle": False}
        with _user_errors_unwrapped():
            return super().fit(shard(x, self.distribute_strategy), **kwargs)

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
        return super().evaluate(*args, **kwargs)

    def predict(self, *args: Any, **kwargs: Any) -> np.ndarray:
        """The teacher's class probabilities."""
        self._share_statistics()
        return super().predict(*args, **kwargs)

    def save(self, filepath: Any, overwrite: bool = True, **kwargs: Any) -> None:
        """Save the teacher as a plain Keras model that predicts what this one does.

        `save_weights` keeps all that is needed to carry on training.
        """
        self._share_statistics()
        predictor = keras.Sequential([self.teacher, keras.layers.Softmax(dtype="float32")])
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

    def make_train_function(self, force: bool = False) -> None:
        if self.train_function is None or force:
            self.train_function = self._on_every_replica(self.train_step)

    def make_test_function(self, force: bool = False) -> None:
        if self.test_function is None or force:
            self.test_function = self._on_every_replica(self.test_step)

    def _on_every_replica(self, step: Callable) -> Callable[[Iterator], dict[str, tf.Tensor]]:
        """Run `step` on the next batch, and average its logs.

        Keras's own wrapper fails on several workers, and on batches whose size is not static.
        """
        strategy = self.distribute_strategy

        def on_replica(batch: Batch) -> dict[str, tf.Tensor]:
            return step(batch._replace(labels=_as_labels(batch.labels)))

        def run(batch: Batch) -> dict[str, tf.Tensor]:
            logs = strategy.run(on_replica, (batch,))
            return {name: strategy.reduce("MEAN", value, None) for name, value in logs.items()}

        if not self.run_eagerly:
            run = tf.function(run, reduce_retracing=True, autograph=False)
        return lambda batches: run(as_batch(next(batches)))


@contextmanager
def _user_errors_unwrapped() -> Iterator[None]:
    """What is raised while tf.data reads a batch comes out as text inside TensorFlow's error."""
    try:
        yield
    except tf.errors.UnknownError as error:
        if found := re.search(r"UserError: (.*)", error.message):
            raise UserError(found[1]) from None
        raise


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


def _as_labels(labels: tf.Tensor) -> tf.Tensor:
    """int32, from any numeric type. Classes may come as [rows, 1]."""
    is_column = len(labels.shape) == 2 and labels.shape[1] in (1, None)
    return tf.cast(tf.squeeze(labels, 1) if is_column else labels, tf.int32)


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
