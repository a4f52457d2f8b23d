"""A process that trains a sweep's runs one after another, so that TensorFlow is imported once."""

import contextlib
import json
import subprocess
from collections.abc import Iterator, Sequence
from typing import IO

from mean_teacher_tf.base.messages.events import Event
from mean_teacher_tf.workflows import child_process

MAX_RUNS = 10  # TensorFlow keeps some memory from every run, so the process is then replaced


class Worker:
    def __init__(self, errors: IO) -> None:
        self.errors, self.runs = errors, 0
        self.process: subprocess.Popen | None = None
        self.replicas: int | None = None

    def start(self, replicas: int | None) -> None:
        """Have a process ready for one more run."""
        if self.runs == MAX_RUNS or replicas != self.replicas:  # those are fixed on first use
            self.close()
        if self.process is None:
            self.process, self.runs = child_process.start_worker(self.errors), 0
        self.runs, self.replicas = self.runs + 1, replicas

    def train(self, flags: Sequence[str]) -> Iterator[Event]:
        """The run's events. Unless the last is "done", the process has ended; see `close`."""
        assert self.process is not None
        with contextlib.suppress(BrokenPipeError):
            print(json.dumps(list(flags)), file=self.process.stdin, flush=True)
        for event in child_process.events(self.process):
            yield event
            if event.kind == "done":
                return

    def close(self) -> int:
        """Let the process end, and return its exit status."""
        process, self.process = self.process, None
        if process is None:
            return 0
        process.communicate()
        return process.returncode
