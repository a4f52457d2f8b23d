"""Semantic segmentation: each pixel has one class."""

import dataclasses
import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import tensorflow as tf
from PIL import Image

from mean_teacher_tf.data.labels.mask_encoding import MaskEncoding, upright_png_chunk
from mean_teacher_tf.data.labels.store import LabelStore
from mean_teacher_tf.tasks.interface import GroundTruth, Task, Tensors
from mean_teacher_tf.tasks.segmentation.metrics import MaskScores, counts_and_preview
from mean_teacher_tf.tasks.segmentation.objective import PixelObjective
from mean_teacher_tf.tasks.segmentation.report import MaskReporter
from mean_teacher_tf.tasks.segmentation.writer import MaskWriter
from mean_teacher_tf.tasks.tiling import Tiling
from mean_teacher_tf.tasks.writer import Prediction

PNG_HEADER_BYTES = 33  # its signature and its first chunk


@dataclass(frozen=True)
class Segmentation(Task):
    """Its probabilities are [images, rows, columns, classes]."""

    encoding: MaskEncoding
    tile_size: int | None

    metric, title = "miou", "mIoU"
    verdict_keys = ("miou", "miou_low", "miou_high")
    sample_size = 200
    max_monitored, max_scored_for_student = 48, 100
    writer = MaskWriter

    @classmethod
    def from_description(cls, description: Mapping[str, Any]) -> Self:
        encoding = MaskEncoding(**description["masks"])
        return cls(description["classes"], encoding, description["tile_size"])

    @property
    def tiling(self) -> Tiling:
        return Tiling(self.tile_size)

    @property
    def reporter(self) -> MaskReporter:
        return MaskReporter(self.classes)

    def objective(self, cutmix: float = 0.0) -> PixelObjective:
        return PixelObjective(cutmix)

    def predictions(
        self, batches: Iterable[np.ndarray], labels: np.ndarray, label_store: LabelStore
    ) -> np.ndarray:
        pairs = zip((mask for batch in batches for mask in batch), labels, strict=True)
        return np.stack([counts_and_preview(mask, number, label_store) for mask, number in pairs])

    def scores(
        self, predictions: np.ndarray, truth: GroundTruth, is_test: bool = False
    ) -> MaskScores:
        return MaskScores(
            predictions, truth.labels, truth.label_store, names=truth.names, groups=truth.groups
        )

    def predicted_classes(self, predictions: np.ndarray) -> np.ndarray:
        return np.concatenate([np.unique(mask) for mask in predictions["preview"]])

    def class_counts(self, predictions: np.ndarray) -> np.ndarray:
        return np.bincount(predictions["preview"].ravel(), minlength=len(self.classes))

    def labels(self, probabilities: np.ndarray) -> tuple[list[str], float]:
        """The confidence is the mean over the pixels."""
        names = [self.classes[i] for i in np.unique(probabilities.argmax(-1))]
        return names, float(probabilities.max(-1).mean())

    def prediction(
        self, probabilities: np.ndarray, unfamiliar: bool, path: str | None, mask: Any = None
    ) -> Prediction:
        """With tiles it names the mask's classes, since a small region falls through the grid."""
        coarse = super().prediction(probabilities, unfamiliar, path, mask)
        if not self.tile_size:
            return coarse
        names = list(itertools.compress(self.classes, Image.fromarray(mask).histogram()))
        return dataclasses.replace(coarse, label=self.text(names), labels=names)

    def outputs(self, probabilities: tf.Tensor, side: int) -> Tensors:
        return {"mask": tf.argmax(tf.image.resize(probabilities, (side, side)), -1, tf.int32)}

    def mask_file(self, mask: tf.Tensor) -> tf.Tensor:
        """A PNG, as `predict` writes it."""
        file = tf.io.encode_png(tf.gather(self.encoding.levels(), tf.cast(mask, tf.int32)))
        header = tf.strings.substr(file, 0, PNG_HEADER_BYTES)
        rest = tf.strings.substr(file, PNG_HEADER_BYTES, 2**31 - 1)
        return tf.strings.join([header, upright_png_chunk(), rest])
