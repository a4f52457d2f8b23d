"""Predictions on held-out images, and the figures made from them."""

from dataclasses import dataclass

import keras
import numpy as np
import tensorflow as tf

from mean_teacher_tf.data.examples import Rows

THRESHOLDS = (0.0, 0.5, 0.7, 0.9, 0.95, 0.99)


def batch_size(shape: tuple[int, ...]) -> int:
    """Rows per forward pass, for inputs of this shape: fewer as they grow."""
    return int(np.clip(400_000 // np.prod(shape), 4, 512))


class Predictor:
    """Evaluates a network exactly as it is exported: in float32, with replica 0's statistics."""

    def __init__(self, standardize: keras.Layer, network: keras.Model) -> None:
        self.network = network
        self.forward = tf.function(
            lambda x: tf.nn.softmax(network(standardize(x), training=False)),
            input_signature=[tf.TensorSpec(network.input_shape)],
            autograph=False,
        )

    def holding(self, trained: keras.Model) -> keras.Model:
        """The float32 network, with the weights of `trained`."""
        self.network.set_weights(trained.get_weights())
        return self.network

    def __call__(self, trained: keras.Model, rows: Rows) -> np.ndarray:
        self.holding(trained)
        batches = rows.batches(batch_size(rows.shape[1:]))
        return np.concatenate([self.forward(batch.astype(np.float32)) for batch in batches])


@dataclass(frozen=True)
class Scores:
    """Predicted probabilities [count, classes] beside the true labels."""

    probabilities: np.ndarray
    labels: np.ndarray

    @property
    def wrong(self) -> np.ndarray:
        return self.probabilities.argmax(1) != self.labels

    @property
    def error(self) -> float:
        return float(self.wrong.mean())

    def confusion(self) -> np.ndarray:
        """Counts, by true class and then by predicted class."""
        counts = np.zeros((self.probabilities.shape[1],) * 2, int)
        np.add.at(counts, (self.labels, self.probabilities.argmax(1)), 1)
        return counts

    def recall(self) -> list[float | None]:
        """For each class, the share of its images that were found. None if it has none."""
        return [row[i] / row.sum() if row.any() else None for i, row in enumerate(self.confusion())]

    def by_confidence(self) -> list[tuple[float, float, float | None]]:
        """(threshold, share of images at least that sure, error on those)."""
        kept = [self.probabilities.max(1) >= threshold for threshold in THRESHOLDS]
        return [
            (threshold, mask.mean(), self.wrong[mask].mean() if mask.any() else None)
            for threshold, mask in zip(THRESHOLDS, kept, strict=True)
        ]
