"""A trained model, from pixels to calibrated predictions."""

import keras  # first; see `mean_teacher_tf._register_layers`
