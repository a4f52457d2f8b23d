"""Views of batches that hold a random crop for the student and another for the teacher."""

from dataclasses import dataclass

import tensorflow as tf

from mean_teacher_tf.augment.views import Augment, Role


@dataclass(frozen=True)
class AugmentOwnCrop(Augment):
    """Takes its role's crop out of [rows, 2, height, width, channels], or else plain images."""

    def __call__(self, inputs: tf.Tensor, seed: tf.Tensor, role: Role) -> tf.Tensor:
        if len(inputs.shape) == 5:
            inputs = inputs[:, ("student", "teacher").index(role)]
        return super().__call__(inputs, seed, role)
