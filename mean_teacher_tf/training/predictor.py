"""Predictions from a network in training, exactly as its export will make them."""

import keras
import numpy as np
import tensorflow as tf

from mean_teacher_tf.base.lazy_array import LazyArray
from mean_teacher_tf.data.dataset import Examples, inference_batch_size
from mean_teacher_tf.tasks.interface import Task


class Predictor:
    """Evaluates in float32 and outside the strategy, with the first replica's statistics."""

    def __init__(self, task: Task, standardize: keras.Layer, network: keras.Model) -> None:
        self.task, self.network = task, network
        self.forward = tf.function(
            lambda x: task.probabilities(network(standardize(x), training=False)), autograph=False
        )

    def load_weights(self, trained: keras.Model) -> None:
        self.network.set_weights(trained.get_weights())

    def __call__(self, trained: keras.Model, rows: LazyArray, examples: Examples) -> np.ndarray:
        """`rows` are the examples as the pipeline's `plain` gives them."""
        self.load_weights(trained)
        forward = self.forward.get_concrete_function(tf.TensorSpec((None, *rows.shape[1:])))
        size = inference_batch_size(rows.shape[1:], bool(tf.config.list_logical_devices("GPU")))
        batches = (forward(tf.cast(batch, tf.float32)).numpy() for batch in rows.batches(size))
        return self.task.predictions(batches, examples.labels, examples.label_store)
