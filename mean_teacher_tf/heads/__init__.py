"""What is trained on a pretrained backbone's features."""

import keras  # noqa: F401  (first, see `_register_layers` in the top-level package)

from mean_teacher_tf.heads import patch_decoder  # noqa: F401
