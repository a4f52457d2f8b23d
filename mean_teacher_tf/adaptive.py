"""Pseudo-labelling with an adaptive confidence threshold: FreeMatch and SoftMatch.

Both keep running averages over the unlabelled rows of all replicas. A step uses the averages of
the steps before it, so that nothing inside XLA waits for another replica.
"""

import keras
import tensorflow as tf

from mean_teacher_tf import losses
from mean_teacher_tf.engine.sharding import gather
from mean_teacher_tf.methods import Outcome, PseudoLabel


class _Adaptive(PseudoLabel):
    default_loss = (losses.confident(0.0), 1 / 3)

    def __init__(self, momentum: float = 0.999) -> None:
        self.momentum = momentum

    def _make_state(self, **values: tf.Tensor | float) -> None:
        if not self.state:
            self.state = {
                name: keras.Variable(tf.cast(value, tf.float32), trainable=False, name=name)
                for name, value in values.items()
            }

    def _update_average(self, name: str, now: tf.Tensor, unlabeled: tf.Tensor) -> None:
        """A batch with fewer than two unlabelled rows leaves the average as it is."""
        average = self.state[name]
        moved = average + (1 - self.momentum) * (now - average)
        average.assign(tf.where(tf.reduce_sum(unlabeled) > 1, moved, average))


def _targets(outcome: Outcome) -> tuple[tf.Tensor, tf.Tensor]:
    """Every replica's target probabilities, and for each row 1 if it is unlabelled, or else 0."""
    labels, probabilities = gather(outcome.labels, outcome.target_probabilities)
    assert outcome.target_probabilities is not None
    classes = outcome.target_probabilities.shape[1]
    probabilities = tf.ensure_shape(probabilities, [None, classes])  # all_gather loses the shape
    return probabilities, tf.cast(labels < 0, tf.float32)


def _mean(values: tf.Tensor, unlabeled: tf.Tensor) -> tf.Tensor:
    """Over the unlabelled rows. Picking them out would give XLA a shape that varies."""
    return tf.reduce_sum(_normalized(unlabeled) * tf.transpose(values), -1)


def _normalized(weights: tf.Tensor) -> tf.Tensor:
    return tf.math.divide_no_nan(weights, tf.reduce_sum(weights, -1, keepdims=True))


def _votes(probabilities: tf.Tensor) -> tf.Tensor:
    return tf.one_hot(tf.argmax(probabilities, 1), probabilities.shape[1])


class FreeMatch(_Adaptive):
    """Wang et al. (2023). A row of class y counts if max q >= threshold * P[y] / max(P).

    The threshold is the average of max q, up to `cap`, and P is the average of q.
    """

    FAIRNESS = 0.001

    def __init__(self, momentum: float = 0.999, cap: float = 1.0) -> None:
        super().__init__(momentum)
        self.cap = cap

    def start(self, classes: int) -> None:
        even = tf.fill([classes], 1 / classes)
        self._make_state(threshold=1 / classes, probabilities=even, votes=even)

    def weigh(self, probabilities: tf.Tensor, labels: tf.Tensor, step: tf.Tensor) -> tf.Tensor:
        average = tf.convert_to_tensor(self.state["probabilities"])
        threshold = tf.minimum(self.state["threshold"], self.cap)
        thresholds = threshold * average / tf.reduce_max(average)
        own_thresholds = tf.gather(thresholds, tf.argmax(probabilities, 1))
        return tf.cast(tf.reduce_max(probabilities, 1) >= own_thresholds, tf.float32)

    def batch_term(self, logits: tf.Tensor, weights: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        """The fairness term, sum of u log v, with the sign that the authors' code gives it."""
        unlabeled = tf.cast(labels < 0, tf.float32)
        accepted, p = (weights * unlabeled)[:, None], tf.nn.softmax(logits)
        u = tf.math.divide_no_nan(self.state["probabilities"], self.state["votes"])
        v = tf.math.divide_no_nan(*(tf.reduce_sum(accepted * each, 0) for each in (p, _votes(p))))
        term = tf.reduce_sum(_normalized(u) * tf.math.log(_normalized(v) + 1e-12))
        any_accepted = tf.sign(tf.reduce_sum(accepted))
        # Their other term is a mean over the unlabelled rows, and ours one over all rows.
        return self.FAIRNESS * tf.reduce_mean(unlabeled) * any_accepted * term

    def remember(self, outcome: Outcome) -> None:
        q, unlabeled = _targets(outcome)
        self._update_average("threshold", _mean(tf.reduce_max(q, 1), unlabeled), unlabeled)
        self._update_average("probabilities", _mean(q, unlabeled), unlabeled)
        self._update_average("votes", _mean(_votes(q), unlabeled), unlabeled)


class SoftMatch(_Adaptive):
    """Chen et al. (2023). A row weighs exp(-2 (s - mean)^2 / variance) below the mean, or else 1.

    Here s is the largest of its probabilities after distribution alignment.
    """

    def start(self, classes: int) -> None:
        self._make_state(mean=1 / classes, variance=1.0, probabilities=tf.zeros(classes))

    def _aligned_confidence(self, probabilities: tf.Tensor) -> tf.Tensor:
        return tf.reduce_max(_normalized(probabilities / (self.state["probabilities"] + 1e-6)), 1)

    def weigh(self, probabilities: tf.Tensor, labels: tf.Tensor, step: tf.Tensor) -> tf.Tensor:
        shortfall = tf.minimum(self._aligned_confidence(probabilities) - self.state["mean"], 0.0)
        return tf.exp(-2 * tf.square(shortfall) / (self.state["variance"] + 1e-12))

    def remember(self, outcome: Outcome) -> None:
        q, unlabeled = _targets(outcome)
        average, now = self.state["probabilities"], _mean(q, unlabeled)
        rows = tf.reduce_sum(unlabeled)
        is_first = (tf.reduce_sum(average) == 0) & (rows > 1)
        average.assign(tf.where(is_first, now, average))
        self._update_average("probabilities", now, unlabeled)
        confidence = self._aligned_confidence(q)
        mean = _mean(confidence, unlabeled)
        variance = _mean(tf.square(confidence - mean), unlabeled) * rows / (rows - 1)
        self._update_average("mean", mean, unlabeled)
        self._update_average("variance", variance, unlabeled)
