"""Segmentation inside the training step."""

from dataclasses import dataclass

import tensorflow as tf

from mean_teacher_tf import losses
from mean_teacher_tf.augment import cutmix
from mean_teacher_tf.augment.views import Augment, View
from mean_teacher_tf.base.lazy_array import cell_centres
from mean_teacher_tf.tasks.objective import Objective

CLASS_WEIGHT_POWER = 0.5  # a pixel's weight is its class's frequency to the power of minus this
MIN_CLASS_FRACTION = 0.001  # of the pixels. It caps the weight of a rarer class.


@dataclass(frozen=True)
class PixelObjective(Objective):
    cutmix: float = 0.0  # the probability of CutMix on an unlabelled row

    def labels_for(self, logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        """Each cell of the output takes the label at its centre."""
        for axis in (1, 2):
            cells, pixels = logits.shape[axis], labels.shape[axis]
            if cells != pixels:
                labels = tf.gather(labels, cell_centres(pixels, cells), axis=axis)
        return labels

    def transform_labels(self, labels: tf.Tensor, shared_view: View, seed: tf.Tensor) -> tf.Tensor:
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
        fractions = pixels / tf.maximum(tf.reduce_sum(pixels), 1.0)
        weights = (fractions + MIN_CLASS_FRACTION) ** -CLASS_WEIGHT_POWER
        weights /= tf.maximum(tf.reduce_sum(weights * fractions), 1e-6)
        return losses.classification(logits, labels) * tf.gather(weights, tf.maximum(labels, 0))
