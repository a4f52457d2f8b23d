"""Classification: each image has one class."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import tensorflow as tf

from mean_teacher_tf.tasks.classification import calibration
from mean_teacher_tf.tasks.classification.metrics import ClassScores
from mean_teacher_tf.tasks.classification.report import ClassReporter
from mean_teacher_tf.tasks.interface import GroundTruth, Task, Tensors
from mean_teacher_tf.tasks.objective import Objective


@dataclass(frozen=True)
class Classification(Task):
    temperature: float | None = None

    metric = title = "error"
    verdict_keys = ("error", "error_low", "error_high", "balanced_error")

    @classmethod
    def from_description(cls, description: Mapping[str, Any]) -> Self:
        return cls(description["classes"], description.get("temperature"))

    @property
    def reporter(self) -> ClassReporter:
        return ClassReporter(self.classes)

    def objective(self, cutmix: float = 0.0) -> Objective:
        return Objective()

    def scores(
        self, predictions: np.ndarray, truth: GroundTruth, is_test: bool = False
    ) -> ClassScores:
        names, labels, _, groups, duplicates = truth
        return ClassScores(predictions, labels, names=names, groups=groups, duplicates=duplicates)

    def predicted_classes(self, predictions: np.ndarray) -> np.ndarray:
        return predictions.argmax(1)

    def calibrated_on(self, held_out: Sequence[ClassScores]) -> Self:
        return dataclasses.replace(self, temperature=calibration.temperature(held_out))

    @property
    def calibration(self) -> dict[str, Any]:
        return {"temperature": self.temperature}

    def calibrated(self, predictions: np.ndarray) -> np.ndarray:
        return calibration.applied(predictions, self.temperature)

    def limits(self) -> list[str]:
        if self.temperature is not None:
            return []
        return [
            "The model is uncalibrated, so its confidence may be far too high. Calibrating takes "
            "held-out predictions on your own files: more labels, or --validation."
        ]

    def labels(self, probabilities: np.ndarray) -> tuple[list[str], float]:
        return [self.classes[int(probabilities.argmax())]], float(probabilities.max())

    def with_names(self, outputs: Tensors) -> Tensors:
        class_id = tf.argmax(outputs["probabilities"], axis=1)
        class_name = tf.gather(tf.constant(list(self.classes)), class_id)
        return outputs | {"class_id": class_id, "class_name": class_name}
