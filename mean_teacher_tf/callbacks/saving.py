"""Saving at intervals and on a signal, and never saving a run that has diverged."""

import math
import signal
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import keras
import numpy as np

from mean_teacher_tf import checkpoints, signals
from mean_teacher_tf.callbacks.progress import Clock
from mean_teacher_tf.devices import Devices
from mean_teacher_tf.errors import Diverged, Interrupted


class FiniteLoss(keras.callbacks.Callback):
    def __init__(self, clock: Clock) -> None:
        super().__init__()
        self.clock = clock

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        for term in ("classification_loss", "consistency_loss", "loss"):
            if not math.isfinite(logs[term]):
                raise Diverged(self.clock.step, f"The {term.replace('_', ' ')}")


class Checkpoint(keras.callbacks.Callback):
    """Hands the model's state to `save`, every `every` steps and when asked to stop."""

    def __init__(
        self, clock: Clock, every: int, devices: Devices, save: Callable[[checkpoints.Arrays], None]
    ) -> None:
        super().__init__()
        self.clock, self.every, self.devices, self.save = clock, every, devices, save
        self.signal = 0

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
            state = checkpoints.state_of(self.model)
            arrays = {name: np.asarray(variable.numpy()) for name, variable in state.items()}
            for name, array in arrays.items():
                if not np.isfinite(array).all():
                    owner = name.partition("/")[0]
                    raise Diverged(self.clock.step, f"The {owner}'s weight {state[name].path}")
            self.save(arrays | {"timed": self.clock.timed})
        if stop:
            raise Interrupted(f"Stopped and saved at step {self.clock.step}", stop)
