"""Segmentation inside the training step."""

from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from mean_teacher_tf import losses
from mean_teacher_tf.augment import cutmix
from mean_teacher_tf.augment.views import Augment, View
from mean_teacher_tf.tasks.objective import Objective

RARITY = 0.5  # a class with a quarter of another's pixels weighs 4 ** RARITY times as much a pixel
MIN_CLASS_FRACTION = 0.001  # of the pixels. A class with less weighs no more for that.


@dataclass(frozen=True)
class PixelObjective(Objective):
    cutmix: float = 0.0  # the share of the unlabelled rows that get a box from another row

    def labels_for(self, logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        """Each cell of the output takes the label at its centre."""
        for axis in (1, 2):
            cells, pixels = logits.shape[axis], labels.shape[axis]
            if cells != pixels:
                centres = ((np.arange(cells) + 0.5) * pixels / cells).astype(np.int32)
                labels = tf.gather(labels, centres, axis=axis)
        return labels

    def follow(self, labels: tf.Tensor, shared_view: View, seed: tf.Tensor) -> tf.Tensor:
        return shared_view.move(labels, seed) if isinstance(shared_view, Augment) else labels

    def mix(
        self, view: tf.Tensor, target: tf.Tensor, labeled: tf.Tensor, seed: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Labelled rows stay whole, since their masks are not mixed."""
        if not self.cutmix:
            return view, target
        return cutmix.mix(view, target, tf.where(labeled, 0.0, self.cutmix), seed)

    def loss(self, logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        """Small classes weigh more, so that they do not vanish. The mean weight is 1."""
        classes = logits.shape[-1]
        pixels = tf.math.unsorted_segment_sum(tf.ones_like(labels, tf.float32), labels, classes)
        shares = pixels / tf.maximum(tf.reduce_sum(pixels), 1.0)
        weights = (shares + MIN_CLASS_FRACTION) ** -RARITY
        weights /= tf.maximum(tf.reduce_sum(weights * shares), 1e-6)
        return losses.classification(logits, labels) * tf.gather(weights, tf.maximum(labels, 0))
