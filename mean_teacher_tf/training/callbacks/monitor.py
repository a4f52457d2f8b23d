"""Measuring a run as it goes, for TensorBoard and the health checks."""

import time
from typing import Any

import keras
import tensorflow as tf

from mean_teacher_tf.base.lazy_array import evenly_spaced
from mean_teacher_tf.data.batches import Batch
from mean_teacher_tf.data.dataset import Examples, Splits
from mean_teacher_tf.evaluation.metrics import Scores
from mean_teacher_tf.pipelines import tiles
from mean_teacher_tf.tasks.interface import GroundTruth
from mean_teacher_tf.training.build import TrainingState
from mean_teacher_tf.training.callbacks.health import Health
from mean_teacher_tf.training.callbacks.progress import Clock, ProgressBar
from mean_teacher_tf.training.callbacks.tensorboard import TensorBoardWriter

PLOTS = 4  # per run: drawing one costs as much as many small steps
ROWS_TRAINED_PER_ROW_SCORED = 40  # so evaluating costs a few percent of the steps in between
MIN_SCORED = 500
VIEWS_SHOWN = 8


class Logging(keras.callbacks.Callback):
    """Logs the means of the losses, and the schedules, once in `every` steps."""

    def __init__(
        self, state: TrainingState, clock: Clock, writer: TensorBoardWriter, every: int
    ) -> None:
        super().__init__()
        self.state, self.clock, self.writer, self.every = state, clock, writer, every
        self.health = Health(clock.total)
        self.last_step, self.last_time = clock.step, time.perf_counter()
        self.schedules = tf.function(self._schedules, autograph=False)
        self.reset_metrics = tf.function(state.model.reset_metrics, autograph=False)

    def on_train_begin(self, logs: Any = None) -> None:
        if self.clock.step == 0:
            self.health.check_first_target(self.model.method.first_target_step)

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if not self.clock.due(self.every):
            return
        means = logs  # since the metrics were last reset
        self.reset_metrics()
        step, now = self.clock.step, time.perf_counter()
        images = (step - self.last_step) * self.state.batches.size
        values = {
            "loss/total": means["loss"],
            "loss/classification": means["classification_loss"] / self.state.batches.labeled_share,
            "loss/consistency": means["consistency_loss"],
            "train/agreement": means["agreement"],
            "train/images_per_second": images / (now - self.last_time),
        }
        values |= self.schedules(tf.constant(step))
        self.writer.scalars(step, values)
        had_targets = self.last_step > self.model.method.first_target_step
        if had_targets and values["schedule/consistency_weight"]:
            self.health.check_consistency(step, means["consistency_loss"])
        self.last_step, self.last_time = step, now

    def _schedules(self, step: tf.Tensor) -> dict[str, tf.Tensor]:
        """The values that were in force during the step just taken."""
        return {
            "schedule/learning_rate": self.model.optimizer.schedule(step - 1),
            "schedule/consistency_weight": self.model.consistency_weight(step - 1),
            "schedule/ema_decay": self.state.ema.decay_after(step),
        }


class Evaluation(keras.callbacks.Callback):
    """Scores the teacher and the student on a sample, once in `every` steps."""

    def __init__(
        self,
        state: TrainingState,
        splits: Splits,
        clock: Clock,
        writer: TensorBoardWriter,
        bar: ProgressBar,
        every: int,
    ) -> None:
        super().__init__()
        self.state, self.clock, self.writer, self.bar, self.every = state, clock, writer, bar, every
        self.health = Health(clock.total)

        sets = splits.held_out or {"train": splits.train.take(splits.train.labeled)}
        self.set_name, self.is_held_out = next(iter(sets)), bool(splits.held_out)
        size = scored_per_evaluation(state, every)
        scored = _sample(sets[self.set_name], size)
        unlabeled = _sample(splits.train.take(~splits.train.labeled), size // 4)
        self.scored, self.unlabeled = scored, unlabeled
        self.note = (
            f"On {len(scored):,} of the {len(sets[self.set_name]):,} images. The score on all of "
            "them is under final/."
        )
        for examples in (scored, unlabeled):  # now, so that it does not count as training time
            state.pipeline.precompute(examples)

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if not (self.clock.due(self.every) and len(self.scored)):
            return
        step, task, predict = self.clock.step, self.state.task, self.state.predict
        teacher, student = (
            task.scores(predict(self.scored, network), GroundTruth.of(self.scored))
            for network in (self.model.teacher, self.model.student)
        )
        if self.is_held_out:  # a score on the training labels would only flatter
            self._log(step, teacher, student)
        self.health.check_errors(step, teacher.gap_to_perfect, student.gap_to_perfect)

        if len(self.unlabeled):
            predictions = predict(self.unlabeled)
            self.writer.class_shares(step, task.class_counts(predictions))
            self.health.check_predictions(step, task.predicted_classes(predictions))
        self._draw_views(step)

    def _log(self, step: int, teacher: Scores, student: Scores) -> None:
        task = self.state.task
        for who, scores in (("teacher", teacher), ("student", student)):
            curves = {task.metric: scores.value} | scores.extra_curves()
            tagged = {f"{name}/{self.set_name}": value for name, value in curves.items()}
            self.writer.scalars(step, tagged, who, self.note)
        self.bar.note = f", {self.set_name} {task.title} {teacher.value:.1%}"
        is_due = step % max(1, self.clock.total // PLOTS) < self.every
        if is_due and step < self.clock.total:  # the last one covers the whole set
            self.writer.charts(step, self.set_name, task.reporter.charts(teacher))

    def _draw_views(self, step: int) -> None:
        is_first, is_last = step <= self.every, step == self.clock.total
        if is_first or is_last:
            batches = self.state.batches
            few = batches.at(step, replicas=max(1, batches.size // VIEWS_SHOWN))
            batch = Batch(*(part[:VIEWS_SHOWN] for part in few))
            if views := self.state.pipeline.sample_views(self.state.inputs, batch, step):
                self.writer.views(step, *views)


def scored_per_evaluation(state: TrainingState, every: int) -> int:
    affordable = every * state.batches.size // ROWS_TRAINED_PER_ROW_SCORED
    return int(min(max(MIN_SCORED, affordable), state.task.max_monitored))


def _sample(examples: Examples, size: int) -> Examples:
    """Of `size` images, or in segmentation tiles. A picture with more tiles leaves it empty."""
    return tiles.within(examples.take(evenly_spaced(len(examples), size)), size)
