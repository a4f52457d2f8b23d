"""Doubtful labels: those that a model which did not train on them believes least."""

from collections.abc import Sequence
from pathlib import Path

from mean_teacher_tf.base import replaceable
from mean_teacher_tf.data import sheets
from mean_teacher_tf.tasks.interface import Suspect
from mean_teacher_tf.training.cross_validation import Predicted


def ranked(held_out: Predicted) -> list[Suspect]:
    """Every label, the most doubtful first."""
    return held_out.task.presenter.suspects(held_out.scores) if len(held_out) else []


def write(file: Path, suspects: Sequence[Suspect]) -> None:
    """A list that someone has worked in stays as it is."""
    if suspects and replaceable.is_free(file):
        sheets.write(file, Suspect._fields, suspects)
        replaceable.record(file)
