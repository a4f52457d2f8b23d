"""What the rest of the code may ask of a task."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import tensorflow as tf

from mean_teacher_tf.data.dataset import Examples
from mean_teacher_tf.data.labels.store import LabelStore
from mean_teacher_tf.data.records import Record
from mean_teacher_tf.evaluation.metrics import Scores
from mean_teacher_tf.tasks.objective import Objective

Tensors = dict[str, tf.Tensor]


class Truth(NamedTuple):
    """The labels of some images. They need no pixels."""

    names: Sequence[Any]
    labels: np.ndarray
    label_store: LabelStore
    groups: np.ndarray  # a number that near-duplicates share

    @classmethod
    def of(cls, examples: Examples) -> "Truth":
        return cls(list(examples.names), examples.labels, examples.label_store, examples.group_ids)


class SuspectLabel(NamedTuple):
    """A label, and how much a model that did not train on it doubts it."""

    path: str
    label: str
    suggested: str  # the model's own answer
    score: float  # from 0 to 1


@dataclass(frozen=True)
class Reporter(ABC):
    """Shows a task's results to people."""

    classes: Sequence[str]

    @abstractmethod
    def say(self, scores: Any) -> None:
        """A table on the terminal."""

    @abstractmethod
    def pictures(self, scores: Any) -> dict[str, np.ndarray]:
        """Images for TensorBoard, by name."""

    @abstractmethod
    def scored_sections(self, scores: Any, bits: int | None) -> list[str]:
        """A report's HTML on the scored images."""

    @abstractmethod
    def unlabeled_parts(
        self, paths: Sequence[str], predictions: np.ndarray, bits: int | None
    ) -> list[str]:
        """A report's HTML on the unlabelled images."""

    @abstractmethod
    def mistakes(self, scores: Any) -> tuple[Sequence[str], list[tuple]]:
        """The header and the rows of a table, with the worst first."""

    def suspects(self, scores: Any) -> list[SuspectLabel]:
        """Every label, the most doubtful first."""
        return []


@dataclass(frozen=True)
class Task(ABC):
    """A task with its classes, and with whatever has been calibrated for a model.

    A model gives "probabilities". What is kept of them for an image are its "predictions", which
    are the same unless that would be too much.
    """

    classes: Sequence[str]

    metric: ClassVar[str]  # the headline figure's name in files and in TensorBoard
    title: ClassVar[str]  # and its name for people
    recorded: ClassVar[tuple[str, ...]]  # what verdict.json always has, if only as null
    sample_size: ClassVar[int] = 2000  # training images that a saved model keeps a summary of
    max_monitored: ClassVar[float] = np.inf  # images that are scored during training

    @classmethod
    @abstractmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        """From the content of a run's run.json, and of its result.json if it has one."""

    @property
    @abstractmethod
    def reporter(self) -> Reporter: ...

    @abstractmethod
    def label_store_for(self, records: Sequence[Record], side: int) -> LabelStore:
        """How to read further labels for a model that exists."""

    # Training

    @abstractmethod
    def objective(self, cutmix: float) -> Objective: ...

    def probabilities(self, logits: tf.Tensor) -> tf.Tensor:
        """Before any calibration."""
        return getattr(tf.nn, self.objective(cutmix=0.0).activation)(logits)

    # Scoring

    def predictions(
        self, batches: Iterable[np.ndarray], labels: np.ndarray, label_store: LabelStore
    ) -> np.ndarray:
        """From batches of probabilities, for images that have these label numbers."""
        return np.concatenate(list(batches))

    @abstractmethod
    def scores(self, predictions: np.ndarray, truth: Truth, is_test: bool = False) -> Scores:
        """Only a test set has had no part in calibrating."""

    @abstractmethod
    def predicted_classes(self, predictions: np.ndarray) -> np.ndarray:
        """Each class once for every image that it is predicted in."""

    # Calibrating

    def calibrated_on(self, held_out: Sequence[Any]) -> Self:
        """The same task, calibrated on the scores of images that the model did not train on."""
        return self

    @property
    def calibration(self) -> dict[str, Any]:
        """For result.json, and for the saved model's last layer."""
        return {}

    def calibrated(self, predictions: np.ndarray) -> np.ndarray:
        """The saved model's predictions, from those of the teacher in training."""
        return predictions

    def limits(self) -> list[str]:
        """Sentences about what could not be calibrated."""
        return []

    # Answering

    def decisions(self, probabilities: np.ndarray) -> np.ndarray:
        """The option that is taken in each choice."""
        return probabilities.argmax(-1)

    @abstractmethod
    def answer(self, probabilities: np.ndarray) -> tuple[list[str], float]:
        """For one image: the classes that it is given, and how sure that is."""

    def mask(self, probabilities: np.ndarray, size: tuple[int, int]) -> np.ndarray | None:
        """For one image of this width and height: each pixel's class, if the task gives that."""
        return None

    def text(self, names: Sequence[str]) -> str:
        """Those classes as a table's cell has them."""
        return ";".join(names)

    def uncertainty(self, probabilities: np.ndarray) -> np.ndarray:
        """For each image: from 0 to 1, as its two best options draw level."""
        second, best = np.moveaxis(np.sort(probabilities)[..., -2:], -1, 0)
        return 1 - (best - second).reshape(len(probabilities), -1).mean(1)

    def outputs(self, probabilities: tf.Tensor, side: int) -> Tensors:
        """What every export returns beside the probabilities, for images of this side."""
        return {}

    def with_names(self, outputs: Tensors) -> Tensors:
        """The SavedModel's outputs, which unlike the other formats' may hold text."""
        return outputs

    def for_files(self, outputs: Tensors, sizes: Callable[[], tf.Tensor]) -> Tensors:
        """The SavedModel's outputs for image files, whose heights and widths `sizes` gives."""
        return outputs
