"""Mean Teacher (Tarvainen and Valpola, 2017) as one Keras training step."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from mean_teacher_tf import losses, schedules
from mean_teacher_tf.augment.views import View
from mean_teacher_tf.data.batches import Batch, Batches
from mean_teacher_tf.ema import EMA
from mean_teacher_tf.engine.fit_adapter import FitAdapter
from mean_teacher_tf.engine.sharding import gather
from mean_teacher_tf.methods import Method, Outcome, Passes, Target
from mean_teacher_tf.recipes.registry import METHODS
from mean_teacher_tf.tasks.objective import Objective

TRAINING_METRICS = ("classification_loss", "consistency_loss", "agreement")


class MeanTeacher(FitAdapter):
    """Trains `network` as the student. The teacher, its running average, makes the predictions.

        loss = (cross-entropy summed over labelled rows + weight * consistency summed) / rows

    Args:
        network: a built Keras model that returns logits.
        view: makes each pass's noisy inputs; see `Augment`. It is not used outside training.
        consistency_weight: a number, or a function of the step such as `ramp_up(10, 500)`.
        consistency: the loss per row between the student's logits and their target. This and
            its weight default to the method's own.
        consistency_on_labeled: whether that loss covers the labelled rows too.
        method: where the target comes from; a method's name, or a `Method`.
        logit_distance: weighs the two heads' squared distance, if `network` ends in `DualHead`.
        shared_view: applied before `view`, once for student and teacher together.
        weak_labeled: whether the student gets labelled rows in the teacher's view.
        teacher: a network with the same weight shapes, if a clone of the student will not do.
        objective: the form of the labels and the losses, for a task other than classification.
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
        objective: Objective | None = None,
        seed: int = 0,
    ) -> None:
        objective = objective or Objective()
        super().__init__(network, teacher, seed, objective.activation)
        self.method = METHODS[method].load()() if isinstance(method, str) else method
        loss, default_weight = self.method.default_loss
        weight = default_weight if consistency_weight is None else consistency_weight
        self.consistency = consistency or loss
        self.consistency_weight = weight if callable(weight) else schedules.ramp_up(weight, 0)
        self.consistency_on_labeled, self.logit_distance = consistency_on_labeled, logit_distance
        self.view, self.shared_view, self.weak_labeled = view, shared_view, weak_labeled
        self.objective = objective
        self.trackers = [keras.metrics.Mean(name=name) for name in TRAINING_METRICS]

    def train_step(self, batch: Batch) -> dict[str, tf.Tensor]:
        gradients, terms, outcome, teacher_logits = self.compiled_part(self._gradients)(batch)
        self.update_student(gradients)
        self.method.remember(outcome)
        self.step.assign_add(1)
        return self.record(terms, teacher_logits, batch.labels)

    def _gradients(self, batch: Batch) -> Any:
        """The passes over one replica's rows: the student's gradients, and what to keep and log."""
        inputs, labels, ids, labeled = batch
        if labeled is None:
            labeled = tf.reduce_any(labels >= 0, list(range(1, len(labels.shape))))
        objective, step = self.objective, tf.cast(self.step, tf.int32)
        replica = tf.distribute.get_replica_context().replica_id_in_sync_group
        seed = tf.random.fold_in(tf.stack([self.seed, step]), tf.cast(replica, tf.int32))
        student_seed, teacher_seed, again_seed, shared_seed = tf.unstack(tf.random.split(seed, 4))
        inputs = self.shared_view(inputs, shared_seed, "student")
        labels = objective.transform_labels(labels, self.shared_view, shared_seed)
        # The teacher runs in training mode too, with noise and batch statistics of its own.
        teacher_view = self.view(inputs, _reseed(self.teacher, teacher_seed), "teacher")
        teacher_logits, _ = self._heads(self.teacher, teacher_view)
        labels = objective.labels_for(teacher_logits, labels)

        def student_again() -> tf.Tensor:
            _reseed(self.student, again_seed)
            return self._heads(self.student, teacher_view)[0]

        weights = self.student.trainable_weights
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch([weight.value for weight in weights])  # so frozen layers are not recorded
            passes = Passes(tf.stop_gradient(teacher_logits), student_again, ids, labels, step)
            target = self.method.target(passes)
            view = self.view(inputs, _reseed(self.student, student_seed), "student")
            if self.weak_labeled:
                view = tf.where(_along_rows(labeled, view), teacher_view, view)
            if target is not None:
                mix_seed = tf.random.fold_in(shared_seed, 1)
                view, mixed_logits = objective.mix(view, target.logits, labeled, mix_seed)
                target = Target(mixed_logits, target.known)
            logits, second_head = self._heads(self.student, view)

            classification = tf.reduce_mean(objective.loss(logits, labels))
            consistency, target_probabilities = tf.constant(0.0), None
            if target is not None:
                target_probabilities = tf.stop_gradient(tf.nn.softmax(target.logits))
                row_weights = target.known * self.method.weigh(target_probabilities, labels, step)
                per_row = self.consistency(second_head, target.logits)
                covered = _along_rows(~labeled | self.consistency_on_labeled, per_row)
                consistency = tf.reduce_mean(tf.cast(covered, tf.float32) * row_weights * per_row)
                consistency += self.method.batch_term(second_head, row_weights, labels)
            loss = classification + self.consistency_weight(step) * consistency
            loss += sum(tf.cast(penalty, tf.float32) for penalty in self.student.losses)
            if self.logit_distance:
                loss += self.logit_distance * tf.reduce_mean(losses.distance(logits, second_head))
            # The replicas' gradients are summed.
            replica_loss = loss / self.distribute_strategy.num_replicas_in_sync

        agree = tf.argmax(logits, -1) == tf.argmax(teacher_logits, -1)
        terms = {
            "loss": loss,
            "classification_loss": classification,
            "consistency_loss": consistency,
            "agreement": tf.reduce_mean(tf.cast(agree, tf.float32)),
        }
        gradients = tape.gradient(replica_loss, weights, unconnected_gradients="zero")
        outcome = Outcome(ids, labels, step, logits, target_probabilities)
        return gradients, terms, outcome, teacher_logits

    def _heads(self, network: keras.Model, inputs: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Training-mode logits for the labels and for consistency: the same, with one head."""
        outputs = tf.cast(network(inputs, training=True), tf.float32)
        first, second = tf.unstack(outputs, 2, 1) if len(outputs.shape) == 3 else (outputs, outputs)
        return self.objective.as_logits(first), self.objective.as_logits(second)

    def test_step(self, batch: Batch) -> dict[str, tf.Tensor]:
        # Keras averages the replicas' results unweighted, so each scores the whole batch.
        logits, labels = gather(self.teacher_logits(batch.inputs), batch.labels)
        logits = self.objective.as_logits(logits)
        labels = self.objective.labels_for(logits, labels)
        loss = losses.classification(logits, labels)
        logs = self.record({"loss": loss}, logits, labels, tf.cast(labels >= 0, tf.float32))
        return {name: logs[name] for name in logs if name not in TRAINING_METRICS}

    def prepare_for(self, batches: Batches | None, classes: int) -> None:
        self.method.start(classes)
        if batches is not None:
            self.method.build(batches, classes)

    def ordered_callbacks(
        self, callbacks: Sequence[keras.callbacks.Callback]
    ) -> list[keras.callbacks.Callback]:
        """The EMA comes first, so that every other callback sees the teacher after its move."""
        averaging = [each for each in callbacks if isinstance(each, EMA)] or [EMA()]
        if len(averaging) > 1:
            raise ValueError("Pass one EMA callback: two would move the teacher twice a step.")
        return [*averaging, *(each for each in callbacks if each not in averaging)]


def _reseed(network: keras.Model, seed: tf.Tensor) -> tf.Tensor:
    """Let `seed` decide every random draw of the next pass. Return a seed for its view."""
    # A network's variables that are not weights are the seed states of its random layers.
    weights = {id(weight) for weight in network.weights}
    states = [variable for variable in network.variables if id(variable) not in weights]
    view_seed, *layer_seeds = tf.unstack(tf.random.split(seed, 1 + len(states)))
    for state, layer_seed in zip(states, layer_seeds, strict=True):
        state.assign(tf.cast(layer_seed, state.dtype))
    return view_seed


def _along_rows(flags: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    """One flag per row, in a shape that broadcasts over `values`."""
    return tf.reshape(flags, [-1] + [1] * (len(values.shape) - 1))
