"""Networks that are trained from scratch. Each maps standardised inputs to logits."""

import keras  # first; see `mean_teacher_tf._register_layers`
