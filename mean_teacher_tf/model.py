"""Mean Teacher (Tarvainen and Valpola, 2017) as one Keras training step."""

from typing import Any

import keras
import tensorflow as tf

from mean_teacher_tf import losses, schedules
from mean_teacher_tf.augment import View
from mean_teacher_tf.methods import METHODS, Method, Passes
from mean_teacher_tf.trainer import Trainer, as_labels


class MeanTeacher(Trainer):
    """Trains `network` as the student. The teacher, its running average, makes the predictions.

        loss = (cross-entropy summed over labelled rows + weight * consistency summed) / rows

    Args:
        network: a built Keras model that returns logits.
        view: makes each pass's noisy inputs; see `Augment`. It is not used outside training.
        consistency_weight: a number, or a function of the step such as `ramp_up(10, 500)`.
        consistency: the loss per row between the student's logits and their target. This and
            its weight default to the method's own.
        consistency_on_labeled: whether that loss covers the labelled rows too.
        method: where the target comes from; a name in `methods.METHODS`, or a `Method`.
        logit_distance: the cost of the two heads' differing, if `network` ends in `DualHead`.
        shared_view: applied before `view`, once for student and teacher together.
        weak_labeled: whether the student gets labelled rows in the teacher's view.
        teacher: a network with the same weight shapes, if a clone of the student will not do.
        seed: decides the views, the dropout masks and the order of array inputs.
    """

    def __init__(
        self,
        network: keras.Model,
        view: View = lambda inputs, seed, role: inputs,
        consistency_weight: float | schedules.Schedule | None = None,
        *,
        consistency: losses.Consistency | None = None,
        consistency_on_labeled: bool = True,
        method: str | Method = "mean_teacher",
        logit_distance: float = 0.0,
        shared_view: View = lambda inputs, seed, role: inputs,
        weak_labeled: bool = False,
        teacher: keras.Model | None = None,
        seed: int = 0,
    ) -> None:
        method = METHODS[method]() if isinstance(method, str) else method
        super().__init__(network, teacher, method, seed)
        loss, usual = method.default_loss
        weight = usual if consistency_weight is None else consistency_weight
        self.consistency = consistency or loss
        self.consistency_weight = weight if callable(weight) else schedules.ramp_up(weight, 0)
        self.consistency_on_labeled, self.logit_distance = consistency_on_labeled, logit_distance
        self.view, self.shared_view, self.weak_labeled = view, shared_view, weak_labeled
        self.trackers = [keras.metrics.Mean(name=name) for name in self.TRAINING_ONLY]

    def train_step(self, data: tuple[tf.Tensor, ...]) -> dict[str, tf.Tensor]:
        inputs, labels, ids = data[0], as_labels(data[1]), data[2] if len(data) > 2 else None
        step = tf.convert_to_tensor(self.step)
        replica = tf.distribute.get_replica_context().replica_id_in_sync_group
        seed = tf.random.fold_in(tf.stack([self.seed, step]), tf.cast(replica, tf.int32))

        compute = self._gradients
        if self.xla:  # what synchronises the replicas must stay outside
            compute = tf.function(compute, jit_compile=True, autograph=False)
        gradients, terms, logits, teacher_logits = compute(inputs, labels, ids, step, seed)

        self.optimizer.apply(gradients, self.student.trainable_weights)
        self.method.remember(ids, labels, logits)
        self.step.assign(step + 1)
        return self.record(terms, teacher_logits, labels)

    def _gradients(
        self, inputs: tf.Tensor, labels: tf.Tensor, ids: Any, step: tf.Tensor, seed: tf.Tensor
    ) -> Any:
        """The passes over one replica's rows: the student's gradients, and what to log."""
        student_seed, teacher_seed, again_seed, shared_seed = tf.unstack(tf.random.split(seed, 4))
        inputs = self.shared_view(inputs, shared_seed, "student")
        # The teacher runs in training mode too, with noise and batch statistics of its own.
        teacher_view = self.view(inputs, _reseed(self.teacher, teacher_seed), "teacher")
        teacher_logits, _ = _heads(self.teacher, teacher_view)

        def student_again() -> tf.Tensor:
            _reseed(self.student, again_seed)
            return _heads(self.student, teacher_view)[0]

        with tf.GradientTape() as tape:
            passes = Passes(tf.stop_gradient(teacher_logits), student_again, ids)
            target = self.method.target(passes)
            view = self.view(inputs, _reseed(self.student, student_seed), "student")
            if self.weak_labeled:
                labeled = tf.reshape(labels >= 0, [-1] + [1] * (len(view.shape) - 1))
                view = tf.where(labeled, teacher_view, view)
            logits, second_head = _heads(self.student, view)

            classification = tf.reduce_mean(losses.classification(logits, labels))
            consistency = tf.constant(0.0)
            if target is not None:
                covered = tf.cast((labels < 0) | self.consistency_on_labeled, tf.float32)
                per_row = self.consistency(second_head, target.logits)
                consistency = tf.reduce_mean(covered * target.known * per_row)
            loss = classification + self.consistency_weight(step) * consistency
            loss += sum(tf.cast(penalty, tf.float32) for penalty in self.student.losses)
            if self.logit_distance:
                loss += self.logit_distance * tf.reduce_mean(losses.distance(logits, second_head))
            # The optimizer sums the replicas' gradients.
            share = loss / self.distribute_strategy.num_replicas_in_sync

        agree = tf.argmax(logits, -1) == tf.argmax(teacher_logits, -1)
        terms = {
            "loss": loss,
            "classification_loss": classification,
            "consistency_loss": consistency,
            "agreement": tf.reduce_mean(tf.cast(agree, tf.float32)),
        }
        weights = self.student.trainable_weights
        gradients = tape.gradient(share, weights, unconnected_gradients="zero")
        return gradients, terms, logits, teacher_logits


def _reseed(network: keras.Model, seed: tf.Tensor) -> tf.Tensor:
    """Let `seed` decide every random draw of the next pass. Return a seed for its view."""
    # A network's variables that are not weights are the seed states of its random layers.
    weights = {id(weight) for weight in network.weights}
    states = [variable for variable in network.variables if id(variable) not in weights]
    view_seed, *layer_seeds = tf.unstack(tf.random.split(seed, 1 + len(states)))
    for state, layer_seed in zip(states, layer_seeds, strict=True):
        state.assign(tf.cast(layer_seed, state.dtype))
    return view_seed


def _heads(network: keras.Model, inputs: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Training-mode logits for classification and for consistency: the same, with one head."""
    logits = tf.cast(network(inputs, training=True), tf.float32)
    return (logits[:, 0], logits[:, 1]) if len(logits.shape) == 3 else (logits, logits)
