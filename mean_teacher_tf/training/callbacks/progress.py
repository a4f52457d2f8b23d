"""Counting steps and seconds, the progress bar, and the profiler."""

import time
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from mean_teacher_tf.base import messages

WARM_UP = 3  # steps that include tracing and compiling, and are not timed


class Clock(keras.callbacks.Callback):
    """The global step and the steady-state speed, for the callbacks after it to read."""

    def __init__(self, step: int, total: int, timed: np.ndarray | None = None) -> None:
        super().__init__()
        self.first = self.step = step
        self.total = total
        self.timed = np.zeros(2) if timed is None else timed  # seconds and steps, over all starts
        self.last = time.perf_counter()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self.step += 1
        now = time.perf_counter()
        if self.step > self.first + WARM_UP:
            self.timed += now - self.last, 1
        self.last = now

    def due(self, every: int) -> bool:
        return self.step % every == 0 or self.step == self.total

    @property
    def seconds_per_step(self) -> float | None:
        return float(self.timed[0] / self.timed[1]) if self.timed[1] else None


class ProgressBar(keras.callbacks.Callback):
    def __init__(self, clock: Clock, topic: str) -> None:
        super().__init__()
        self.clock, self.topic = clock, topic
        self.progress: messages.Progress | None = None
        self.note = ""

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if self.progress is None:  # started late, so that tracing does not spoil the estimate
            self.progress = messages.Progress(
                self.topic, self.clock.total, "steps", self.clock.step
            )
        else:
            self.progress.advance(1, f"loss {logs['loss']:.3g}{self.note}")

    def on_train_end(self, logs: Any = None) -> None:
        self.close()

    def close(self) -> None:
        if self.progress:
            self.progress.close()
        self.progress = None


class Profile(keras.callbacks.Callback):
    """Traces five steady steps for TensorBoard's profiler."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder, self.tracing = folder, False

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        if batch == WARM_UP:
            tf.profiler.experimental.start(str(self.folder))
            self.tracing = True
        elif batch == WARM_UP + 5:
            self.on_train_end()

    def on_train_end(self, logs: Any = None) -> None:
        if self.tracing:
            tf.profiler.experimental.stop()
        self.tracing = False
