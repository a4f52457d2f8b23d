"""Running `mean-teacher train` in a child process, and reading its events."""

import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from typing import IO, Any

from mean_teacher_tf.base.messages.events import AS_JSON, Event


def start_training(flags: Sequence[str]) -> subprocess.Popen:
    return _start(["train", *flags])


def start_worker(errors: IO) -> subprocess.Popen:
    """A process that reads the flags of one run after another."""
    return _start(["sweep_worker"], stdin=subprocess.PIPE, stderr=errors)


def _start(arguments: Sequence[str], **pipes: Any) -> subprocess.Popen:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "mean_teacher_tf", *arguments],
        stdout=subprocess.PIPE,
        env=os.environ | {AS_JSON: "1", "PYTHONPATH": os.pathsep.join(sys.path)},
        encoding="utf-8",
        **pipes,
    )


def events(child: subprocess.Popen) -> Iterator[Event]:
    for line in child.stdout or ():
        try:
            yield Event.from_json(line)
        except ValueError, TypeError:  # the user's own code may print too
            yield Event("message", "", line.rstrip())
