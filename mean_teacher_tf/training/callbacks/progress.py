"""Counting steps and seconds, the progress bar, and the profiler.

Keras's batch hooks run once for each execution, which may take many steps.
"""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from mean_teacher_tf.base import messages
from mean_teacher_tf.engine.devices import Devices

WARM_UP = 3  # steps that include tracing and compiling, and are not timed
MAX_EXECUTION_SECONDS = 0.5  # so that Ctrl-C takes effect soon
PROFILED_STEPS = 5


class Clock(keras.callbacks.Callback):
    """The global step and the steady-state speed, for the callbacks after it to read."""

    def __init__(self, step: int, total: int, timed: np.ndarray | None = None) -> None:
        super().__init__()
        self.first = self.step = step
        self.total = total
        self.timed = np.zeros(2) if timed is None else timed  # seconds and steps, over all starts
        self.last = time.perf_counter()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        step, now = self.first + batch + 1, time.perf_counter()
        if self.step >= self.first + WARM_UP:
            self.timed += now - self.last, step - self.step
        self.step, self.last = step, now

    def due(self, every: int) -> bool:
        return self.step % every == 0 or self.step == self.total

    @property
    def seconds_per_step(self) -> float | None:
        return float(self.timed[0] / self.timed[1]) if self.timed[1] else None


class ExecutionLength(keras.callbacks.Callback):
    """Ends each execution at the next multiple of any of `intervals`, and before it takes long."""

    def __init__(self, clock: Clock, devices: Devices, intervals: Sequence[int] = ()) -> None:
        super().__init__()
        self.clock, self.devices, self.intervals = clock, devices, intervals
        self.affordable, self.first_batch, self.began = 1, 0, 0.0

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        if self.model.loop.max_steps > 1:
            until_due = (every - self.clock.step % every for every in self.intervals)
            steps = min([self.affordable if batch >= WARM_UP else 1, *until_due])
            self.model.limit_execution(self.devices.smallest(steps))  # workers must stay in step
        self.first_batch, self.began = batch, time.perf_counter()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        seconds_per_step = (time.perf_counter() - self.began) / (batch + 1 - self.first_batch)
        self.affordable = max(1, int(MAX_EXECUTION_SECONDS / seconds_per_step))


class ProgressBar(keras.callbacks.Callback):
    def __init__(self, clock: Clock, topic: str) -> None:
        super().__init__()
        self.clock, self.topic = clock, topic
        self.progress: messages.Progress | None = None
        self.note = ""

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if self.progress is None:  # started late, so that tracing does not spoil the estimate
            clock = self.clock
            self.progress = messages.Progress(self.topic, clock.total, "steps", clock.step)
        else:
            steps = self.clock.step - self.progress.done
            self.progress.advance(steps, f"loss {logs['loss']:.3g}{self.note}")

    def on_train_end(self, logs: Any = None) -> None:
        self.close()

    def close(self) -> None:
        if self.progress:
            self.progress.close()
        self.progress = None


class Profile(keras.callbacks.Callback):
    """Traces a few steady steps, in whole executions, for TensorBoard's profiler."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder, self.tracing = folder, False

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        if batch == WARM_UP:
            tf.profiler.experimental.start(str(self.folder))
            self.tracing = True
        elif batch >= WARM_UP + PROFILED_STEPS:
            self.on_train_end()

    def on_train_end(self, logs: Any = None) -> None:
        if self.tracing:
            tf.profiler.experimental.stop()
        self.tracing = False
