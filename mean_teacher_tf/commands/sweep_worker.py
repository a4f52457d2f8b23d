"""What a sweep starts to train its runs. Each line of input has one run's flags, as JSON."""

import importlib
import json
import sys
from collections.abc import Sequence

from mean_teacher_tf.base import messages
from mean_teacher_tf.commands import startup, train
from mean_teacher_tf.workflows.sweep.worker import DONE


def main(arguments: Sequence[str]) -> None:
    startup.load_tensorflow()
    # Imported now, or the first run would pay for it out of its --minutes.
    importlib.import_module("mean_teacher_tf.workflows.compare")
    for line in sys.stdin:
        train.main(json.loads(line), serve=False)
        messages.send(DONE)
