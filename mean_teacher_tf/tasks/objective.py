"""The part of a task that runs inside the training step."""

import tensorflow as tf

from mean_teacher_tf import losses
from mean_teacher_tf.augment.views import View


class Objective:
    """This is classification's. The other tasks override what differs.

    To the step, every task is one softmax for each image, for each of its tags, or for each of its
    pixels. So logits are [rows, ..., options] and labels are [rows, ...], and every
    loss and method works along the last axis.
    """

    activation = "softmax"  # by Keras's name: what turns a network's outputs into probabilities

    def as_logits(self, outputs: tf.Tensor) -> tf.Tensor:
        """A network's outputs as such logits."""
        return outputs

    def labels_for(self, logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        """One label for each softmax in `logits`."""
        return labels

    def transform_labels(self, labels: tf.Tensor, shared_view: View, seed: tf.Tensor) -> tf.Tensor:
        """The labels of the images that `shared_view` makes with this seed."""
        return labels

    def mix(
        self, view: tf.Tensor, target: tf.Tensor, labeled: tf.Tensor, seed: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The student's view and its target's logits, after any mixing of rows."""
        return view, target

    def loss(self, logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        """The supervised loss of each softmax. It is 0 where the label is -1."""
        return losses.classification(logits, labels)
