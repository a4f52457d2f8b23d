"""Semantic segmentation: each pixel has one class."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import tensorflow as tf

from mean_teacher_tf.data import masks
from mean_teacher_tf.data.legend import Legend
from mean_teacher_tf.data.mask_encoding import Encoding
from mean_teacher_tf.data.tables import Entry
from mean_teacher_tf.tasks.interface import Task, Tensors, Truth
from mean_teacher_tf.tasks.segmentation.enlarging import enlarged
from mean_teacher_tf.tasks.segmentation.objective import PixelObjective
from mean_teacher_tf.tasks.segmentation.presenter import MaskPresenter
from mean_teacher_tf.tasks.segmentation.scores import MaskScores, condensed


@dataclass(frozen=True)
class Segmentation(Task):
    """Its probabilities are [images, rows, columns, classes], on a grid coarser than the image."""

    encoding: Encoding

    metric, title = "miou", "mIoU"
    recorded = ("miou", "miou_low", "miou_high")
    sample_size = 200
    most_monitored = 32

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        return cls(record["classes"], Encoding(**record["masks"]))

    @property
    def presenter(self) -> MaskPresenter:
        return MaskPresenter(self.classes)

    def legend_of(self, entries: Sequence[Entry], side: int) -> masks.MaskLegend:
        return masks.read_as(entries, side, self.encoding)

    def objective(self, cutmix: float) -> PixelObjective:
        return PixelObjective(cutmix)

    def predictions(
        self, batches: Iterable[np.ndarray], labels: np.ndarray, legend: Legend
    ) -> np.ndarray:
        pairs = zip((grid for batch in batches for grid in batch), labels, strict=True)
        return np.stack([condensed(grid, number, legend) for grid, number in pairs])

    def scores(self, predictions: np.ndarray, truth: Truth, is_test: bool = False) -> MaskScores:
        return MaskScores(
            predictions, truth.labels, truth.legend, names=truth.names, groups=truth.groups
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
