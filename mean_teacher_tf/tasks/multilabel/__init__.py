"""Multi-label classification: each image has any number of tags."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import tensorflow as tf
from scipy.special import expit, logit

from mean_teacher_tf.data.labels import tag_syntax
from mean_teacher_tf.tasks.interface import GroundTruth, Task, Tensors
from mean_teacher_tf.tasks.multilabel import thresholds
from mean_teacher_tf.tasks.multilabel.metrics import TagScores
from mean_teacher_tf.tasks.multilabel.report import TagReporter
from mean_teacher_tf.tasks.objective import Objective


class TagObjective(Objective):
    activation = "sigmoid"

    def as_logits(self, outputs: tf.Tensor) -> tf.Tensor:
        """Each tag is absent or present. The softmax of (0, z) gives the sigmoid of z."""
        return tf.stack([tf.zeros_like(outputs), outputs], axis=-1)


@dataclass(frozen=True)
class MultiLabel(Task):
    fitted_thresholds: Sequence[float] | None = None

    metric, title = "map", "mAP"
    verdict_keys = ("map", "map_low", "map_high", "f1")

    @classmethod
    def from_description(cls, description: Mapping[str, Any]) -> Self:
        return cls(description["classes"], description.get("thresholds"))

    @property
    def thresholds(self) -> np.ndarray:
        """A tag is present if its probability is at least this."""
        return np.array(self.fitted_thresholds or [thresholds.DEFAULT] * len(self.classes), "f4")

    @property
    def reporter(self) -> TagReporter:
        return TagReporter(self.classes, self.thresholds)

    def objective(self, cutmix: float = 0.0) -> Objective:
        return TagObjective()

    def scores(
        self, predictions: np.ndarray, truth: GroundTruth, is_test: bool = False
    ) -> TagScores:
        fitted = self.thresholds if is_test else None
        values = truth.label_store.values(truth.labels)
        return TagScores(predictions, values, fitted, names=truth.names, groups=truth.groups)

    def predicted_classes(self, predictions: np.ndarray) -> np.ndarray:
        return np.nonzero(self.decisions(predictions))[1]

    def calibrated_on(self, held_out: Sequence[TagScores]) -> Self:
        nothing = np.zeros((0, len(self.classes)))
        probabilities = np.vstack([nothing, *(each.probabilities for each in held_out)])
        truth = np.vstack([nothing, *(each.truth for each in held_out)])
        fitted = thresholds.fit(probabilities, truth).tolist()
        return dataclasses.replace(self, fitted_thresholds=fitted)

    @property
    def calibration(self) -> dict[str, Any]:
        return {"thresholds": [round(each, 4) for each in self.thresholds.tolist()]}

    def decisions(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities >= self.thresholds

    def labels(self, probabilities: np.ndarray) -> tuple[list[str], float]:
        """The confidence is that of the least confident tag."""
        present = self.decisions(probabilities)
        names = [self.classes[i] for i in np.flatnonzero(present).tolist()]
        return names, float(np.where(present, probabilities, 1 - probabilities).min())

    def text(self, names: Sequence[str]) -> str:
        return tag_syntax.text(names)

    def uncertainty(self, probabilities: np.ndarray) -> np.ndarray:
        """For each image, that of its most uncertain tag."""
        return 1 - np.abs(2 * probabilities - 1).min(1)

    def is_close_call(self, probabilities: np.ndarray) -> np.ndarray:
        return super().is_close_call(expit(logit(probabilities) - logit(self.thresholds)))

    def outputs(self, probabilities: tf.Tensor, side: int) -> Tensors:
        return {"present": probabilities >= self.thresholds}

    def with_names(self, outputs: Tensors) -> Tensors:
        names = tf.where(outputs["present"], [f";{name}" for name in self.classes], "")
        listed = tf.strings.reduce_join(names, axis=1)
        listed = tf.where(listed == "", f";{tag_syntax.NONE}", listed)
        return outputs | {"class_name": tf.strings.substr(listed, 1, 2**31 - 1)}
