"""Semantic segmentation: each pixel has one class."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import tensorflow as tf

from mean_teacher_tf.data.labels import masks
from mean_teacher_tf.data.labels.mask_encoding import MaskEncoding
from mean_teacher_tf.data.labels.store import LabelStore
from mean_teacher_tf.data.records import Record
from mean_teacher_tf.tasks.interface import Task, Tensors, Truth
from mean_teacher_tf.tasks.segmentation.metrics import MaskScores, condensed
from mean_teacher_tf.tasks.segmentation.objective import PixelObjective
from mean_teacher_tf.tasks.segmentation.report import MaskReporter
from mean_teacher_tf.tasks.segmentation.upsample import enlarged


@dataclass(frozen=True)
class Segmentation(Task):
    """Its probabilities are [images, rows, columns, classes], on a grid coarser than the image."""

    encoding: MaskEncoding

    metric, title = "miou", "mIoU"
    recorded = ("miou", "miou_low", "miou_high")
    sample_size = 200
    max_monitored = 32

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        return cls(record["classes"], MaskEncoding(**record["masks"]))

    @property
    def reporter(self) -> MaskReporter:
        return MaskReporter(self.classes)

    def label_store_for(self, records: Sequence[Record], side: int) -> masks.MaskStore:
        return masks.read_as(records, side, self.encoding)

    def objective(self, cutmix: float) -> PixelObjective:
        return PixelObjective(cutmix)

    def predictions(
        self, batches: Iterable[np.ndarray], labels: np.ndarray, label_store: LabelStore
    ) -> np.ndarray:
        pairs = zip((grid for batch in batches for grid in batch), labels, strict=True)
        return np.stack([condensed(grid, number, label_store) for grid, number in pairs])

    def scores(self, predictions: np.ndarray, truth: Truth, is_test: bool = False) -> MaskScores:
        return MaskScores(
            predictions, truth.labels, truth.label_store, names=truth.names, groups=truth.groups
        )

    def predicted_classes(self, predictions: np.ndarray) -> np.ndarray:
        return np.concatenate([np.unique(mask) for mask in predictions["preview"]])

    def answer(self, probabilities: np.ndarray) -> tuple[list[str], float]:
        """It is as sure as its average pixel."""
        names = [self.classes[i] for i in np.unique(probabilities.argmax(-1))]
        return names, float(probabilities.max(-1).mean())

    def mask(self, probabilities: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        return enlarged(probabilities, size[::-1]).numpy()

    def outputs(self, probabilities: tf.Tensor, side: int) -> Tensors:
        return {"mask": tf.argmax(tf.image.resize(probabilities, (side, side)), -1, tf.int32)}

    def for_files(self, outputs: Tensors, sizes: Callable[[], tf.Tensor]) -> Tensors:
        """A PNG for each file. TF Serving sends it as base64, since its name ends in _bytes."""

        def png(image: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
            mask = tf.cast(enlarged(*image), tf.int32)
            return tf.io.encode_png(tf.gather(self.encoding.levels(), mask))

        images = outputs["probabilities"], sizes()
        files = tf.map_fn(png, images, fn_output_signature=tf.string, parallel_iterations=1)
        return {"mask_bytes": files, "unfamiliar": outputs["unfamiliar"]}
