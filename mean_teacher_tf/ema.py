"""The callback that moves the teacher. Nothing else does."""

from typing import Any

import keras
import tensorflow as tf

from mean_teacher_tf import schedules


class EMA(keras.callbacks.Callback):
    """After optimizer step k: teacher <- a teacher + (1 - a) student, a = min(1 - 1/k, cap).

    Only trainable weights are averaged. The teacher keeps running statistics of its own.

    Args:
        decay: the cap after ramp-up.
        rampup_decay: the cap during the first `rampup_steps` steps.
        rampup_steps: the length of ramp-up.
    """

    def __init__(
        self, decay: float = 0.999, rampup_decay: float = 0.99, rampup_steps: int = 0
    ) -> None:
        super().__init__()
        if not (0 <= decay < 1 and 0 <= rampup_decay < 1):
            raise ValueError("An EMA decay must be at least 0 and below 1.")
        self.caps = rampup_steps, rampup_decay, decay
        self.traced_for: keras.Model | None = None

    def decay_after(self, step: tf.Tensor) -> tf.Tensor:
        return schedules.ema_decay(step, *self.caps)

    def on_train_begin(self, logs: Any = None) -> None:
        model = self.model
        if model is self.traced_for:
            return
        self.traced_for = model
        pairs = zip(model.teacher.weights, model.student.weights, strict=True)
        averaged = [(teacher, student) for teacher, student in pairs if student.trainable]

        def average() -> None:
            rate = 1.0 - self.decay_after(tf.convert_to_tensor(model.step))
            for teacher, student in averaged:
                teacher.value.assign_sub(rate * (teacher.value - student.value))

        update = tf.function(lambda: model.distribute_strategy.run(average), autograph=False)
        self.update = update.get_concrete_function()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self.update()
