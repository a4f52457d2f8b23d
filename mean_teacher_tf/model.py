"""Mean Teacher (Tarvainen and Valpola, 2017) as one Keras training step."""

from typing import Any

import keras
import tensorflow as tf

from mean_teacher_tf import losses, methods, schedules
from mean_teacher_tf.augment import Role, View
from mean_teacher_tf.trainer import Trainer, as_labels


class MeanTeacher(Trainer):
    """Trains `network` as the student. The teacher, its running average, makes the predictions.

        loss = (cross-entropy summed over labelled rows + weight * consistency summed) / rows

    Args:
        network: a built Keras model that returns logits.
        view: makes each pass's noisy inputs; see `Augment`. It is not used outside training.
        consistency_weight: a number, or a function of the step such as `ramp_up(10, 500)`.
        consistency: the loss per row between the student's logits and their target.
        consistency_on_labeled: whether that loss covers the labelled rows too.
        method: where the target comes from; a name in `methods.METHODS`.
        teacher: a network with the same weight shapes, if a clone of the student will not do.
        seed: decides the views, the dropout masks and the order of array inputs.
    """

    def __init__(
        self,
        network: keras.Model,
        view: View = lambda inputs, seed, role: inputs,
        consistency_weight: float | schedules.Schedule = 10.0,
        *,
        consistency: losses.Consistency = losses.mse,
        consistency_on_labeled: bool = True,
        method: str = "mean_teacher",
        teacher: keras.Model | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__(network, teacher, seed)
        if not callable(consistency_weight):
            consistency_weight = schedules.ramp_up(float(consistency_weight), 0)
        self.view, self.method = view, methods.METHODS[method]
        self.consistency, self.consistency_weight = consistency, consistency_weight
        self.consistency_on_labeled = consistency_on_labeled
        self.trackers = [keras.metrics.Mean(name=name) for name in self.TRAINING_ONLY]

    def train_step(self, data: tuple[tf.Tensor, ...]) -> dict[str, tf.Tensor]:
        inputs, labels = data[0], as_labels(data[1])
        step = tf.convert_to_tensor(self.step)
        replica = tf.distribute.get_replica_context().replica_id_in_sync_group
        seed = tf.random.fold_in(tf.stack([self.seed, step]), tf.cast(replica, tf.int32))

        compute = self._gradients
        if self.xla:  # the optimizer must stay outside: it synchronises the replicas
            compute = tf.function(compute, jit_compile=True, autograph=False)
        gradients, terms, teacher_logits = compute(inputs, labels, step, seed)

        self.optimizer.apply(gradients, self.student.trainable_weights)
        self.step.assign(step + 1)
        return self.record(terms, teacher_logits, labels)

    def _gradients(
        self, inputs: tf.Tensor, labels: tf.Tensor, step: tf.Tensor, seed: tf.Tensor
    ) -> Any:
        """Both passes over one replica's rows: the student's gradients, and what to log."""
        student_seed, teacher_seed = tf.unstack(tf.random.split(seed))
        # The teacher runs in training mode too, with noise and batch statistics of its own.
        teacher_logits = self._noisy_pass(self.teacher, inputs, teacher_seed, "teacher")

        with tf.GradientTape() as tape:
            logits = self._noisy_pass(self.student, inputs, student_seed, "student")
            target = self.method(methods.Passes(teacher=tf.stop_gradient(teacher_logits)))
            classification = tf.reduce_mean(losses.classification(logits, labels))
            consistency = tf.constant(0.0)
            if target is not None:
                covered = tf.cast((labels < 0) | self.consistency_on_labeled, tf.float32)
                consistency = tf.reduce_mean(covered * self.consistency(logits, target))
            penalties = sum(tf.cast(penalty, tf.float32) for penalty in self.student.losses)
            loss = classification + self.consistency_weight(step) * consistency + penalties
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
        return tape.gradient(share, weights, unconnected_gradients="zero"), terms, teacher_logits

    def _noisy_pass(
        self, network: keras.Model, inputs: tf.Tensor, seed: tf.Tensor, role: Role
    ) -> tf.Tensor:
        """Training-mode logits, with every random draw decided by `seed`."""
        # A network's variables that are not weights are the seed states of its random layers.
        weights = {id(weight) for weight in network.weights}
        states = [variable for variable in network.variables if id(variable) not in weights]
        view_seed, *layer_seeds = tf.unstack(tf.random.split(seed, 1 + len(states)))
        for state, layer_seed in zip(states, layer_seeds, strict=True):
            state.assign(tf.cast(layer_seed, state.dtype))
        return tf.cast(network(self.view(inputs, view_seed, role), training=True), tf.float32)
