"""Loss terms. Each takes logits [rows, classes] and returns one value per row."""

from collections.abc import Callable

import tensorflow as tf

Consistency = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]


def classification(logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    """-log p[label], and 0 where the label is -1."""
    loss = tf.nn.sparse_softmax_cross_entropy_with_logits(tf.maximum(labels, 0), logits)
    return tf.where(labels >= 0, loss, 0.0)


def mse(logits: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
    """The mean over classes of (p - q)^2, for the two softmaxes p and q."""
    return tf.reduce_mean(tf.square(tf.nn.softmax(logits) - tf.nn.softmax(target)), axis=-1)


def confident(threshold: float) -> Consistency:
    """-log p[argmax q] where max q >= threshold, and 0 elsewhere."""

    def loss(logits: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
        sure = tf.reduce_max(tf.nn.softmax(target), axis=-1) >= threshold
        return classification(logits, tf.where(sure, tf.argmax(target, -1, tf.int32), -1))

    return loss
