"""Pretrained backbones: networks that map pixels to features."""

import keras  # noqa: F401  (first, see `_register_layers` in the top-level package)

from mean_teacher_tf.backbones import hub_backbone, vit  # noqa: F401
