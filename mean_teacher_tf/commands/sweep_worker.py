"""What a sweep starts to train its runs. Each line of input has one run's flags, as JSON."""

import importlib
import json
import sys
from collections.abc import Sequence

from mean_teacher_tf.commands import startup, train


def main(arguments: Sequence[str]) -> None:
    startup.load_tensorflow()
    # Imported now, or the first run would pay for it out of its --minutes.
    importlib.import_module("mean_teacher_tf.workflows.train")
    for line in sys.stdin:
        train.main(json.loads(line), serve=False)
