"""Networks that are trained from scratch. Each maps standardised inputs to logits."""

import keras  # noqa: F401  (first, see `_register_layers` in the top-level package)

from mean_teacher_tf.networks import residual, resnext, speednet, standardize  # noqa: F401
