"""Pretrained backbones: networks that map pixels to features."""

import keras  # first; see `mean_teacher_tf._register_layers`
