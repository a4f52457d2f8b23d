"""What a sweep starts to train its runs. Each line of input has one run's flags, as JSON."""

import json
import sys
from collections.abc import Sequence

from mean_teacher_tf.base import messages
from mean_teacher_tf.commands import train
from mean_teacher_tf.workflows.sweep.worker import DONE


def main(arguments: Sequence[str]) -> None:
    for line in sys.stdin:
        train.main(json.loads(line), serve=False)
        messages.send(DONE)
