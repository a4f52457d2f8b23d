"""Keras's `compile`, `fit`, `evaluate` and `predict`, adapted to a student and a teacher."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from mean_teacher_tf.base.lazy_array import LazyArray
from mean_teacher_tf.data.batches import Batches, Steps, as_batch
from mean_teacher_tf.data.labels.class_names import UNLABELED
from mean_teacher_tf.engine.trainer import Trainer


class FitAdapter(Trainer):
    """A student, its teacher and a step count. Calling it gives the teacher's probabilities."""

    def __init__(
        self, network: keras.Model, teacher: keras.Model | None, seed: int, activation: str
    ) -> None:
        super().__init__()
        _check_network(network)
        self.student = network
        # Left trainable: freezing it would stop its batch norm from keeping statistics.
        self.teacher = keras.models.clone_model(network) if teacher is None else teacher
        self.teacher.set_weights(network.get_weights())
        # On a GPU, TensorFlow keeps int32 variables in host memory, where XLA cannot reach them.
        self.step = self.add_weight((), "zeros", "int64", trainable=False, name="step")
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

    def _batches(self, x: np.ndarray, y: Any, size: int, labeled: int | None) -> Batches:
        y = np.asarray(y).reshape(-1)
        if len(y) != len(x) or np.any(y != y.astype(int)) or y.min() < -1 or y.max() < 0:
            raise ValueError("`y` must hold one class number per example, or -1 for no label.")
        if size < self.distribute_strategy.num_replicas_in_sync or not 0 <= (labeled or 0) <= size:
            raise ValueError("`batch_size` must cover the replicas and `labeled_per_batch`.")
        if labeled is None:
            labeled = max(1, size // 4) if (y == UNLABELED).any() else 0
        return Batches(LazyArray.of(x), y, size, labeled, self.seed)

    def train_on_batch(self, *args: Any, **kwargs: Any) -> None:
        raise ValueError("Use fit: with train_on_batch, the teacher would not move.")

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
