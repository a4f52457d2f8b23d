"""What is trained on a pretrained backbone's features."""

import keras  # first; see `mean_teacher_tf._register_layers`
