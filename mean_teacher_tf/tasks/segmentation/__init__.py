"""Semantic segmentation: each pixel has one class."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import tensorflow as tf

from mean_teacher_tf.data.labels.mask_encoding import MaskEncoding, upright_png_chunk
from mean_teacher_tf.data.labels.store import LabelStore
from mean_teacher_tf.tasks.interface import GroundTruth, Task, Tensors
from mean_teacher_tf.tasks.segmentation.metrics import MaskScores, counts_and_preview
from mean_teacher_tf.tasks.segmentation.objective import PixelObjective
from mean_teacher_tf.tasks.segmentation.report import MaskReporter
from mean_teacher_tf.tasks.segmentation.upsample import upsampled_argmax
from mean_teacher_tf.tasks.segmentation.writer import MaskWriter

PNG_HEADER_BYTES = 33  # its signature and its first chunk


@dataclass(frozen=True)
class Segmentation(Task):
    """Its probabilities are [images, rows, columns, classes], on a grid coarser than the image."""

    encoding: MaskEncoding

    metric, title = "miou", "mIoU"
    verdict_keys = ("miou", "miou_low", "miou_high")
    sample_size = 200
    max_monitored = 32
    writer = MaskWriter

    @classmethod
    def from_description(cls, description: Mapping[str, Any]) -> Self:
        return cls(description["classes"], MaskEncoding(**description["masks"]))

    @property
    def reporter(self) -> MaskReporter:
        return MaskReporter(self.classes)

    def objective(self, cutmix: float = 0.0) -> PixelObjective:
        return PixelObjective(cutmix)

    def predictions(
        self, batches: Iterable[np.ndarray], labels: np.ndarray, label_store: LabelStore
    ) -> np.ndarray:
        pairs = zip((grid for batch in batches for grid in batch), labels, strict=True)
        return np.stack([counts_and_preview(grid, number, label_store) for grid, number in pairs])

    def scores(
        self, predictions: np.ndarray, truth: GroundTruth, is_test: bool = False
    ) -> MaskScores:
        return MaskScores(
            predictions, truth.labels, truth.label_store, names=truth.names, groups=truth.groups
        )

    def predicted_classes(self, predictions: np.ndarray) -> np.ndarray:
        return np.concatenate([np.unique(mask) for mask in predictions["preview"]])

    def labels(self, probabilities: np.ndarray) -> tuple[list[str], float]:
        """The confidence is the mean over the pixels."""
        names = [self.classes[i] for i in np.unique(probabilities.argmax(-1))]
        return names, float(probabilities.max(-1).mean())

    def mask(self, probabilities: np.ndarray, size: Callable[[], tuple[int, int]]) -> np.ndarray:
        return upsampled_argmax(probabilities, size()[::-1]).numpy()

    def outputs(self, probabilities: tf.Tensor, side: int) -> Tensors:
        return {"mask": tf.argmax(tf.image.resize(probabilities, (side, side)), -1, tf.int32)}

    def for_files(self, outputs: Tensors, sizes: Callable[[], tf.Tensor]) -> Tensors:
        """A PNG for each file. TF Serving sends it as base64, since its name ends in _bytes."""

        def png(image: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
            mask = tf.cast(upsampled_argmax(*image), tf.int32)
            file = tf.io.encode_png(tf.gather(self.encoding.levels(), mask))
            header = tf.strings.substr(file, 0, PNG_HEADER_BYTES)
            rest = tf.strings.substr(file, PNG_HEADER_BYTES, 2**31 - 1)
            return tf.strings.join([header, upright_png_chunk(), rest])

        images = outputs["probabilities"], sizes()
        files = tf.map_fn(png, images, fn_output_signature=tf.string, parallel_iterations=1)
        return {"mask_bytes": files, "unfamiliar": outputs["unfamiliar"]}
