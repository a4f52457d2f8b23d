"""Doubtful labels: those that a model which did not train on them believes least."""

from collections.abc import Sequence
from pathlib import Path

from mean_teacher_tf.base import overwrite
from mean_teacher_tf.data.tables import table_io
from mean_teacher_tf.tasks.interface import SuspectLabel
from mean_teacher_tf.training.cross_validation import Predicted


def ranked(held_out: Predicted) -> list[SuspectLabel]:
    """Every label, the most doubtful first."""
    return held_out.task.reporter.suspects(held_out.scores) if len(held_out) else []


def write(file: Path, suspects: Sequence[SuspectLabel]) -> None:
    """A list that someone has worked in stays as it is."""
    if suspects and overwrite.is_free(file):
        table_io.write(file, SuspectLabel._fields, suspects)
        overwrite.record(file)
