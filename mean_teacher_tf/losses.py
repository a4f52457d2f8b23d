"""Loss terms. Each takes logits [rows, ..., classes], and works along the last axis alone."""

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


def kl(logits: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
    """KL(q || p): the sum over classes of q log(q / p)."""
    log_p, log_q = tf.nn.log_softmax(logits), tf.nn.log_softmax(target)
    return tf.reduce_sum(tf.exp(log_q) * (log_q - log_p), axis=-1)


def blended_kl(tau: float) -> Consistency:
    """The paper's C_tau: 2/(C tau)^2 KL(q' || p'), with p' = tau p + (1 - tau)/C and q' alike.

    It is `mse` at tau = 0, and 2/C^2 times `kl` at tau = 1.
    """

    def loss(logits: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
        classes = logits.shape[-1]
        scale = 2 / (classes * tau) ** 2
        if tau == 1:
            return scale * kl(logits, target)
        p, q = (tf.nn.softmax(tf.cast(each, tf.float64)) for each in (logits, target))
        blended = tau * q + (1 - tau) / classes
        excess = tau * (p - q) / blended  # p'/q' - 1; written so, a small tau loses no digits
        divergence = tf.reduce_sum(blended * (excess - tf.math.log1p(excess)), axis=-1)
        return tf.cast(scale * divergence, tf.float32)

    return loss if tau > 1e-8 else mse


def confident(threshold: float) -> Consistency:
    """-log p[argmax q] where max q >= threshold, and 0 elsewhere."""

    def loss(logits: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
        is_confident = tf.reduce_max(tf.nn.softmax(target), axis=-1) >= threshold
        return classification(logits, tf.where(is_confident, tf.argmax(target, -1, tf.int32), -1))

    return loss


def sharpened(logits: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
    """KL(q' || p), where q' is q squared and normalised: q at half the temperature.

    Sharpening takes from small and thin classes, where the target is seldom confident. So the
    classes are then rescaled, in two rounds, towards the marginals that they had in q.
    """
    q = tf.stop_gradient(tf.reshape(tf.nn.softmax(target), [-1, target.shape[-1]]))

    def normalized(weights: tf.Tensor) -> tf.Tensor:
        return weights / tf.reduce_sum(weights, axis=1, keepdims=True)

    sharp = normalized(tf.square(q))
    for _ in range(2):
        lost = (tf.reduce_mean(q, axis=0) + 1e-8) / (tf.reduce_mean(sharp, axis=0) + 1e-8)
        sharp = normalized(sharp * lost)
    sharp = tf.reshape(sharp, tf.shape(target))
    log_ratio = tf.math.log(sharp + 1e-30) - tf.nn.log_softmax(logits)
    return tf.reduce_sum(sharp * log_ratio, axis=-1)


def distance(logits: tf.Tensor, other: tf.Tensor) -> tf.Tensor:
    """The sum over classes of the squared difference between two heads' logits."""
    return tf.reduce_sum(tf.square(logits - other), axis=-1)
