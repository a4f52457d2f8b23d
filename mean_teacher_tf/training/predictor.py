"""Predictions from a network in training, exactly as its export will make them."""

import keras
import numpy as np
import tensorflow as tf

from mean_teacher_tf.data.examples import Rows, rows_per_pass


class Predictor:
    """Evaluates in float32 and outside the strategy, with the first replica's statistics."""

    def __init__(self, standardize: keras.Layer, network: keras.Model) -> None:
        self.network = network
        self.forward = tf.function(
            lambda x: tf.nn.softmax(network(standardize(x), training=False)),
            input_signature=[tf.TensorSpec(network.input_shape)],
            autograph=False,
        )

    def load_weights(self, trained: keras.Model) -> None:
        self.network.set_weights(trained.get_weights())

    def __call__(self, trained: keras.Model, rows: Rows) -> np.ndarray:
        self.load_weights(trained)
        batches = rows.batches(rows_per_pass(rows.shape[1:]))
        return np.concatenate([self.forward(batch.astype(np.float32)) for batch in batches])
