"""Saving at intervals and on a signal, and never saving a run that has diverged."""

import math
import signal
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import keras
import numpy as np

from mean_teacher_tf.base import signals
from mean_teacher_tf.base.archives import Arrays
from mean_teacher_tf.base.errors import Diverged, Interrupted
from mean_teacher_tf.engine.devices import Devices
from mean_teacher_tf.engine.execution import LOSS_TERMS
from mean_teacher_tf.runs import checkpoints
from mean_teacher_tf.training.callbacks.progress import Clock


class FiniteLoss(keras.callbacks.Callback):
    def __init__(self, clock: Clock) -> None:
        super().__init__()
        self.clock = clock

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if math.isfinite(logs["loss"]):  # it is a running mean, so it would not have recovered
            return
        by_step = self.model.executor.losses_by_step(logs)
        for step, losses in enumerate(by_step, self.clock.step + 1 - len(by_step)):
            for term in LOSS_TERMS:
                if not math.isfinite(losses[term]):
                    raise Diverged(step, f"The {term.replace('_', ' ')}")


class Checkpoint(keras.callbacks.Callback):
    """Hands the model's state to `save`, once in `every` steps and whenever training stops.

    `save` runs on another thread while training goes on, one checkpoint at a time.
    """

    def __init__(
        self, clock: Clock, every: int, devices: Devices, save: Callable[[Arrays], None]
    ) -> None:
        super().__init__()
        self.clock, self.every, self.devices, self.save = clock, every, devices, save
        self.signal = 0
        self.saved_step = clock.step
        self.writer = ThreadPoolExecutor(1)
        self.writing: Future | None = None

    @contextmanager
    def active(self) -> Iterator[None]:
        """Inside, Ctrl-C and SIGTERM wait for the end of the execution. A second Ctrl-C does not.

        Once it is left, the last checkpoint is on the disk.
        """

        def note(number: int, _: Any) -> None:
            if self.signal == number == signal.SIGINT:
                raise KeyboardInterrupt
            self.signal = number

        with signals.sent_to(note), self.writer:
            try:
                yield
            finally:
                self._finish_writing()

    def on_train_begin(self, logs: Any = None) -> None:
        """The first replica's copies are saved. Reading them directly is twice as quick."""
        copies = self.devices.strategy.experimental_local_results
        state = checkpoints.variables_of(self.model)
        self.state = {name: copies(variable.value)[0] for name, variable in state.items()}

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if self.writing and self.writing.done():
            self._finish_writing()
        stop = self.devices.largest(self.signal)  # workers must all stop at the same step
        if stop or self.clock.due(self.every):
            self._save_state()
        if stop:
            raise Interrupted(f"Stopped and saved at step {self.clock.step}", stop)

    def on_train_end(self, logs: Any = None) -> None:
        if self.saved_step != self.clock.step:  # another callback stopped training early
            self._save_state()

    def _finish_writing(self) -> None:
        """Wait for the checkpoint that is being written, and raise its error if it has one."""
        writing, self.writing = self.writing, None
        if writing:
            writing.result()

    def _save_state(self) -> None:
        self._finish_writing()
        arrays = {name: np.asarray(variable.numpy()) for name, variable in self.state.items()}
        for name, array in arrays.items():
            if not np.isfinite(array).all():
                raise Diverged(self.clock.step, f"The weight {name}")
        self.writing = self.writer.submit(self.save, arrays | {"timed": self.clock.timed.copy()})
        self.saved_step = self.clock.step
