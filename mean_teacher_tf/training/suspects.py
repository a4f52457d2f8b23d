"""Doubtful labels: those that a model which did not train on them believes least."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mean_teacher_tf.base import replaceable
from mean_teacher_tf.data import sheets
from mean_teacher_tf.training.cross_validation import Predicted


class Suspect(NamedTuple):
    path: str
    label: str
    suggested: str  # the model's own best class
    score: float  # the probability that it gives to all classes but the label


def ranked(held_out: Predicted, classes: Sequence[str]) -> list[Suspect]:
    """Every label, the most doubtful first."""
    examples, probabilities = held_out.examples, held_out.probabilities
    belief = probabilities[np.arange(len(examples)), examples.labels]
    return [
        Suspect(
            examples.names[i],
            classes[examples.labels[i]],
            classes[probabilities[i].argmax()],
            round(1 - float(belief[i]), 4),
        )
        for i in np.argsort(belief, kind="stable")
    ]


def write(file: Path, suspects: Sequence[Suspect]) -> None:
    """A list that someone has worked in stays as it is."""
    if suspects and replaceable.is_free(file):
        sheets.write(file, Suspect._fields, suspects)
        replaceable.record(file)
