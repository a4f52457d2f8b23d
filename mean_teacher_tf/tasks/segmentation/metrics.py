"""Intersection over union, for each class and as the mean over classes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image
from sklearn.utils import gen_batches

from mean_teacher_tf.base.formatting import listed
from mean_teacher_tf.data.images.decode import PIXELS_PER_BAND
from mean_teacher_tf.data.labels.class_names import UNLABELED
from mean_teacher_tf.data.labels.mask_encoding import IGNORED
from mean_teacher_tf.data.labels.masks import MaskStore
from mean_teacher_tf.data.labels.store import LabelStore
from mean_teacher_tf.evaluation.bootstrap import BootstrapScores, mean_over_classes, ratio
from mean_teacher_tf.evaluation.metrics import Metric, is_lost

PREVIEW_SIDE = 128


def counts_and_preview(mask: np.ndarray, label_id: int, label_store: LabelStore) -> np.ndarray:
    """One image's record: a small mask to look at, and pixel counts if it has a label.

    The counts are, for each class, the pixels that are "right", "predicted" and "true".
    """
    classes, preview_size = len(label_store.classes), (PREVIEW_SIDE, PREVIEW_SIDE)
    counts = [(name, np.float64, (classes,)) for name in ("right", "predicted", "true")]
    record = np.zeros((), [*counts, ("preview", np.uint8, preview_size)])
    record["preview"] = Image.fromarray(mask).resize(preview_size, Image.Resampling.NEAREST)
    if label_id == UNLABELED:
        return record
    assert isinstance(label_store, MaskStore)
    truth, predicted = np.asarray(label_store.files[label_id].read()).ravel(), mask.ravel()
    found = np.zeros((IGNORED + 1) * classes)
    for part in gen_batches(len(truth), PIXELS_PER_BAND):
        pairs = truth[part].astype(np.intp) * classes + predicted[part]
        found += np.bincount(pairs, minlength=len(found))
    confusion = found.reshape(-1, classes)[:classes]
    record["right"] = confusion.diagonal()
    record["predicted"], record["true"] = confusion.sum(0), confusion.sum(1)
    return record


@dataclass(frozen=True)
class MaskScores(BootstrapScores):
    """Pixels are summed over all images, as is usual. Intervals are taken over the images."""

    predictions: np.ndarray  # from `counts_and_preview`
    labels: np.ndarray
    label_store: LabelStore

    def __len__(self) -> int:
        return len(self.labels)

    def _totals(self, counts: np.ndarray) -> list[np.ndarray]:
        return [counts @ self.predictions[name] for name in ("right", "predicted", "true")]

    def metric_by_class(self, counts: np.ndarray) -> np.ndarray:
        """IoU, for the classes that are in some mask or some prediction."""
        right, predicted, true = self._totals(counts)
        return ratio(right, predicted + true - right)

    def area(self, counts: np.ndarray) -> np.ndarray:
        true = self._totals(counts)[2]
        return true / np.maximum(true.sum(1, keepdims=True), 1)

    def by_image(self) -> np.ndarray:
        """Each image's own mIoU."""
        right, predicted, true = (self.predictions[name] for name in ("right", "predicted", "true"))
        return mean_over_classes(ratio(right, predicted + true - right))

    def metrics(self) -> list[Metric]:
        interval = self.interval(self.value, self.metric_samples, np.inf)
        return [Metric("miou", "mIoU", self.value, interval)]

    def class_warnings(self, classes: Sequence[str]) -> list[str]:
        names, iou = np.array(classes, object), self.by_class(self.metric_by_class)
        sentences = []
        trials = self.trials(self.predictions["true"] > 0)
        if len(lost := names[is_lost(self.by_class(self.recall), trials)]):
            sentences.append(
                f"The model has nearly lost {listed(lost)}. Draw more masks with that, or lower "
                "--tile_size if it is thin or small."
            )
        if len(unscored := names[np.isnan(iou)]):
            sentences.append(f"mIoU leaves out {listed(unscored)}: no mask or prediction has that.")
        return sentences
