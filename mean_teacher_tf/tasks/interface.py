"""What the rest of the code may ask of a task."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import tensorflow as tf

from mean_teacher_tf.data.dataset import Examples, numbered
from mean_teacher_tf.data.labels.store import LabelStore
from mean_teacher_tf.evaluation.metrics import Scores
from mean_teacher_tf.reporting.content import Gallery, Section
from mean_teacher_tf.tasks.objective import Objective
from mean_teacher_tf.tasks.tiling import Tiling
from mean_teacher_tf.tasks.writer import Prediction, Writer

Tensors = dict[str, tf.Tensor]
CLOSE_CALL = 0.03  # between two probabilities, which rounding could swap


class GroundTruth(NamedTuple):
    names: Sequence[Any]
    labels: np.ndarray
    label_store: LabelStore
    groups: np.ndarray
    duplicates: np.ndarray

    @classmethod
    def of(cls, examples: Examples) -> GroundTruth:
        groups = examples.group_ids, numbered(examples.duplicates)
        return cls(list(examples.names), examples.labels, examples.label_store, *groups)


class SuspectLabel(NamedTuple):
    """A row of suspects.csv."""

    path: str
    label: str
    suggested: str  # what a model that did not train on it predicts
    score: float  # that model's probability that the label is wrong


@dataclass(frozen=True)
class Reporter(ABC):
    """Turns a task's scores and predictions into what people read."""

    classes: Sequence[str]

    @abstractmethod
    def say(self, scores: Any) -> None:
        """Print the metrics of each class."""

    @abstractmethod
    def charts(self, scores: Any) -> dict[str, np.ndarray]:
        """Images for TensorBoard, by name."""

    @abstractmethod
    def sections(self, scores: Any) -> list[Section]:
        """The report's sections on the scored images."""

    @abstractmethod
    def unlabeled_galleries(
        self, paths: Sequence[str], predictions: np.ndarray
    ) -> list[list[Gallery]]: ...

    @property
    def colour_key(self) -> Sequence[str]:
        """The classes, if thumbnails show masks."""
        return ()

    def mistakes(self, scores: Any) -> tuple[Sequence[str], Sequence[tuple]]:
        """The header and the rows of mistakes.csv, with the worst first."""
        wrong = [each for each in self.suspects(scores) if each.suggested != each.label]
        return ("path", "label", "predicted", "confidence"), wrong

    def typical_mistakes(self, scores: Any) -> list[tuple[str, str]]:
        """A path and a wrongly predicted class for each kind of mistake, the commonest first."""
        return []

    def suspects(self, scores: Any) -> list[SuspectLabel]:
        """Every scored label, the most likely to be wrong first."""
        return []


@dataclass(frozen=True)
class Task(ABC):
    """A task with its classes, and with a model's calibration.

    A model outputs "probabilities". What is stored and scored for an image are its "predictions":
    the same, except in segmentation, where they are reduced to pixel counts and a small mask.
    """

    classes: Sequence[str]

    metric: ClassVar[str]  # the main metric's key in files and in TensorBoard
    title: ClassVar[str]  # and its name in messages
    verdict_keys: ClassVar[tuple[str, ...]]  # what verdict.json always has, if only as null
    sample_size: ClassVar[int] = 2000  # training images whose embeddings a saved model keeps
    max_monitored: ClassVar[float] = np.inf  # images, or tiles, that are scored during training
    max_scored_for_student: ClassVar[float] = np.inf  # in the end. A larger set leaves it out.
    writer: ClassVar[type[Writer]] = Writer

    @classmethod
    @abstractmethod
    def from_description(cls, description: Mapping[str, Any]) -> Self: ...

    @property
    @abstractmethod
    def reporter(self) -> Reporter: ...

    @property
    def tiling(self) -> Tiling | None:
        """How a picture is cut up for the network, if its predictions are masks."""
        return None

    @abstractmethod
    def objective(self, cutmix: float = 0.0) -> Objective: ...

    # Scoring

    def predictions(
        self, batches: Iterable[np.ndarray], labels: np.ndarray, label_store: LabelStore
    ) -> np.ndarray:
        """From batches of probabilities, or of masks, for images with these label ids."""
        return np.concatenate(list(batches))

    @abstractmethod
    def scores(self, predictions: np.ndarray, truth: GroundTruth, is_test: bool = False) -> Scores:
        """`is_test` says that these images had no part in the calibration."""

    @abstractmethod
    def predicted_classes(self, predictions: np.ndarray) -> np.ndarray:
        """Class indices: each once for every image that it is predicted in."""

    def class_counts(self, predictions: np.ndarray) -> np.ndarray:
        """For each class, how many images or pixels it is predicted for."""
        return np.bincount(self.predicted_classes(predictions), minlength=len(self.classes))

    # Calibration

    def calibrated_on(self, held_out: Sequence[Any]) -> Self:
        """The same task, calibrated on the scores of images that the model did not train on."""
        return self

    @property
    def calibration(self) -> dict[str, Any]:
        """For result.json, and as arguments of `CalibratedOutput`."""
        return {}

    def calibrated(self, predictions: np.ndarray) -> np.ndarray:
        return predictions

    def limits(self) -> list[str]:
        """Warnings about what could not be calibrated."""
        return []

    # Inference

    def decisions(self, probabilities: np.ndarray) -> np.ndarray:
        """The predicted class of each image or pixel, or whether each tag is present."""
        return probabilities.argmax(-1)

    @abstractmethod
    def labels(self, probabilities: np.ndarray) -> tuple[list[str], float]:
        """For one image: the names of its predicted classes, and the confidence."""

    def text(self, names: Sequence[str]) -> str:
        """Those names as a table's cell."""
        return ";".join(names)

    def prediction(
        self, probabilities: np.ndarray, unfamiliar: bool, path: str | None, mask: Any = None
    ) -> Prediction:
        names, confidence = self.labels(probabilities)
        return Prediction(
            self.text(names), confidence, probabilities, bool(unfamiliar), path, names, mask
        )

    def uncertainty(self, probabilities: np.ndarray) -> np.ndarray:
        """For each image: 1 minus the margin between its two most probable classes."""
        second, best = np.moveaxis(np.sort(probabilities)[..., -2:], -1, 0)
        return 1 - (best - second).reshape(len(probabilities), -1).mean(1)

    def is_close_call(self, probabilities: np.ndarray) -> np.ndarray:
        """For each image, whether rounding errors in the network could change its answer."""
        return self.uncertainty(probabilities) > 1 - CLOSE_CALL

    # Exports

    def outputs(self, probabilities: tf.Tensor, side: int) -> Tensors:
        """What every export returns besides the probabilities, for images of this side."""
        return {}

    def with_names(self, outputs: Tensors) -> Tensors:
        """The SavedModel's outputs, which unlike those of other formats may hold strings."""
        return outputs

    def mask_file(self, mask: tf.Tensor) -> tf.Tensor:
        """For a task with a `tiling`: the bytes that the SavedModel returns for a picture."""
        raise NotImplementedError
