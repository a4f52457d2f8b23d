"""One image's prediction, and the table that the `predict` command writes of them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mean_teacher_tf.base import overwrite
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.tables import table_io

HEADER = ("path", "label", "confidence", "unfamiliar")


@dataclass(frozen=True, eq=False)
class Prediction:
    label: str  # the class; several are joined by semicolons
    confidence: float
    probabilities: np.ndarray  # in the order of the classifier's `classes`
    unfamiliar: bool
    path: str | None  # of a file
    labels: list[str]  # the class, the tags, or the classes in the mask
    mask: Any  # in segmentation, each pixel's index in `classes`


@dataclass
class Writer:
    """It checks its `output` when it is made, before any image is read."""

    task: Any
    output: Path
    source: Path  # the value of --images
    paths: Sequence[str]
    with_probabilities: bool = False
    as_polygons: bool = False

    def __post_init__(self) -> None:
        if self.as_polygons:
            raise UserError("--polygons is only for segmentation.")
        overwrite.check(self.output, "output")

    def write(self, predictions: Iterable[Prediction]) -> list[bool]:
        """Return whether each image is unfamiliar."""
        header, rows, unfamiliar = list(HEADER), [], []
        if self.with_probabilities:
            header += [f"{c} probability" if c.lower() in HEADER else c for c in self.task.classes]
        for each in predictions:
            probabilities = each.probabilities.tolist() if self.with_probabilities else ()
            rows.append([*row_of(each, self.output), *(round(value, 6) for value in probabilities)])
            unfamiliar.append(each.unfamiliar)
        overwrite.check(self.output, "output")  # again, since predicting took a while
        with overwrite.writing(self.output) as partial:
            table_io.write(partial, header, rows)
        return unfamiliar


def row_of(prediction: Prediction, table: Path) -> tuple:
    path = table_io.path_cell(str(prediction.path), table)
    return path, prediction.label, round(prediction.confidence, 6), int(prediction.unfamiliar)
