"""Running `mean-teacher train` in a process of its own, and hearing its events."""

import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from typing import IO

from mean_teacher_tf.base.events import AS_JSON, Event


def start_training(flags: Sequence[str], errors: IO | None = None) -> subprocess.Popen:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "mean_teacher_tf", "train", *flags],
        stdout=subprocess.PIPE,
        stderr=errors,
        env=os.environ | {AS_JSON: "1", "PYTHONPATH": os.pathsep.join(sys.path)},
        encoding="utf-8",
    )


def events(child: subprocess.Popen) -> Iterator[Event]:
    return map(Event.from_json, child.stdout or ())
