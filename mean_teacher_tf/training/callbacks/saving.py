"""Saving at intervals and on a signal, and never saving a run that has diverged."""

import math
import signal
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import keras
import numpy as np

from mean_teacher_tf.base import signals
from mean_teacher_tf.base.archives import Arrays
from mean_teacher_tf.base.errors import Diverged, Interrupted
from mean_teacher_tf.engine.devices import Devices
from mean_teacher_tf.runs import checkpoints
from mean_teacher_tf.training.callbacks.progress import Clock


class FiniteLoss(keras.callbacks.Callback):
    def __init__(self, clock: Clock) -> None:
        super().__init__()
        self.clock = clock

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        for term in ("classification_loss", "consistency_loss", "loss"):
            if not math.isfinite(logs[term]):
                raise Diverged(self.clock.step, f"The {term.replace('_', ' ')}")


class Checkpoint(keras.callbacks.Callback):
    """Hands the model's state to `save`, once in `every` steps and whenever training stops."""

    def __init__(
        self, clock: Clock, every: int, devices: Devices, save: Callable[[Arrays], None]
    ) -> None:
        super().__init__()
        self.clock, self.every, self.devices, self.save = clock, every, devices, save
        self.signal = 0
        self.saved_step = clock.step

    def catching_signals(self) -> AbstractContextManager[None]:
        """Inside, Ctrl-C and SIGTERM wait for the end of the step. A second Ctrl-C does not."""

        def note(number: int, _: Any) -> None:
            if self.signal == number == signal.SIGINT:
                raise KeyboardInterrupt
            self.signal = number

        return signals.sent_to(note)

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        stop = self.devices.largest(self.signal)  # workers must all stop at the same step
        if stop or self.clock.due(self.every):
            self._save_state()
        if stop:
            raise Interrupted(f"Stopped and saved at step {self.clock.step}", stop)

    def on_train_end(self, logs: Any = None) -> None:
        if self.saved_step != self.clock.step:  # another callback stopped training early
            self._save_state()

    def _save_state(self) -> None:
        state = checkpoints.state_of(self.model)
        arrays = {name: np.asarray(variable.numpy()) for name, variable in state.items()}
        for name, array in arrays.items():
            if not np.isfinite(array).all():
                raise Diverged(self.clock.step, f"The weight {name}")
        self.save(arrays | {"timed": self.clock.timed})
        self.saved_step = self.clock.step
