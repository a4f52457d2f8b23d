"""A trained model, from pixels to calibrated predictions."""

import keras  # noqa: F401  (first, see `_register_layers` in the top-level package)

from mean_teacher_tf.inference import output  # noqa: F401
