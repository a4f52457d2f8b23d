"""Measuring a run as it goes, for TensorBoard and the health checks."""

import dataclasses
import time
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from mean_teacher_tf.assembly import Parts
from mean_teacher_tf.callbacks.board import Board
from mean_teacher_tf.callbacks.health import Health
from mean_teacher_tf.callbacks.progress import Clock, ProgressBar
from mean_teacher_tf.config import Config
from mean_teacher_tf.data.examples import Data, Examples, spread
from mean_teacher_tf.evaluation import Scores

CONFUSION_PLOTS = 4  # per run: drawing one costs as much as many small steps


class Monitor(keras.callbacks.Callback):
    """Logs means every `log_every` steps, and evaluates a sample every `eval_every`.

    Workers other than the chief have no board. They only take part in reading the metrics.
    """

    def __init__(
        self,
        config: Config,
        data: Data,
        parts: Parts,
        clock: Clock,
        bar: ProgressBar,
        board: Board | None,
    ) -> None:
        super().__init__()
        self.config, self.data, self.parts = config, data, parts
        self.clock, self.bar, self.board = clock, bar, board
        self.health = Health(config.steps)
        self.logged = clock.step, time.perf_counter()
        self.schedules = tf.function(self._schedules, autograph=False)

        # Samples are sized so that evaluating costs a few percent of the steps in between.
        most = max(500, config.eval_every * config.batch_size // 40)

        def sample(examples: Examples, size: int) -> Examples:
            return examples.take(spread(len(examples), size))

        train = data.train
        self.name, judged = next(iter(data.held_out.items()), ("train", train.take(train.labeled)))
        self.judged = sample(judged, most)
        self.unlabeled = sample(train.take(~train.labeled), most // 4)
        self.rows = parts.inputs.plain(self.judged), parts.inputs.plain(self.unlabeled)

    def on_train_begin(self, logs: Any = None) -> None:
        if self.board and self.clock.step == 0:
            self.health.check_first_target(self.model.method.first_target_step)
            self.board.hyperparameters(
                {
                    name: value if isinstance(value, str | int | float) else str(value or None)
                    for name, value in dataclasses.asdict(self.config).items()
                    if name != "run_dir"
                }
            )

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if self.clock.due(self.config.log_every):
            means = {name: float(value) for name, value in self.model.get_metrics_result().items()}
            self.model.reset_metrics()
            if self.board:
                self._log(self.board, self.clock.step, means)
        if self.board and self.clock.due(self.config.eval_every):
            self._evaluate(self.board, self.clock.step)

    def _schedules(self, step: tf.Tensor) -> dict[str, tf.Tensor]:
        """The values that were in force during the step just taken."""
        return {
            "schedule/learning_rate": self.model.optimizer.schedule(step - 1),
            "schedule/consistency_weight": self.model.consistency_weight(step - 1),
            "schedule/ema_decay": self.parts.ema.decay_after(step),
        }

    def _log(self, board: Board, step: int, means: dict[str, float]) -> None:
        (then, before), now = self.logged, time.perf_counter()
        self.logged = step, now
        values = {
            "loss/total": means["loss"],
            "loss/classification": means["classification_loss"],
            "loss/consistency": means["consistency_loss"],
            "train/agreement": means["agreement"],
            "train/images_per_second": (step - then) * self.config.batch_size / (now - before),
        }
        board.scalars(step, values | self.schedules(tf.constant(step)))
        if self.config.consistency_weight and then > self.model.method.first_target_step:
            self.health.check_consistency(step, means["consistency_loss"])

    def _evaluate(self, board: Board, step: int) -> None:
        model, predict, (judged, unlabeled) = self.model, self.parts.predictor, self.rows
        teacher = Scores(predict(model.teacher, judged), self.judged.labels)
        student = Scores(predict(model.student, judged), self.judged.labels)
        board.scalars(step, {f"error/{self.name}": teacher.error}, "teacher")
        board.scalars(step, {f"error/{self.name}": student.error}, "student")
        self.bar.note = f", {self.name} error {teacher.error:.1%}"
        self.health.check_errors(step, teacher.error, student.error)

        if len(unlabeled):
            predicted = predict(model.teacher, unlabeled).argmax(1)
            board.predicted_classes(step, predicted, len(self.data.classes))
            self.health.check_predictions(step, predicted)

        period = max(1, self.config.steps // CONFUSION_PLOTS)
        if step % period < self.config.eval_every and step < self.config.steps:
            board.confusion(step, f"confusion/{self.name}", teacher.confusion(), self.data.classes)
        if not self.config.frozen and (step <= self.config.eval_every or step == self.config.steps):
            images = np.asarray(self.parts.batches.at(step)[0][:8], np.float32)
            view = self.parts.inputs.view
            seeds = tf.constant([step, 0]), tf.constant([step, 1])
            board.views(
                step, images, view(images, seeds[0], "student"), view(images, seeds[1], "teacher")
            )
