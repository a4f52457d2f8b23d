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

    def decay_after(self, step: tf.Tensor) -> tf.Tensor:
        return schedules.ema_decay(step, *self.caps)

    def update(self, model: keras.Model) -> None:
        """Move one replica's teacher."""
        rate = 1.0 - self.decay_after(tf.convert_to_tensor(model.step))
        for teacher, student in zip(model.teacher.weights, model.student.weights, strict=True):
            if student.trainable:
                teacher.value.assign_sub(rate * (teacher.value - student.value))

    def on_train_begin(self, logs: Any = None) -> None:
        """Keras calls back once for a whole execution, so the update goes into its steps."""
        settings = self.caps if type(self) is EMA else self  # equal ones need no new compilation
        self.model.run_after_each_step(self.update, key=settings)
