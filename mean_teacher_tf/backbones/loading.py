"""Loading the backbone that --backbone names."""

from mean_teacher_tf.backbones.interface import Backbone, BackboneSpec
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.recipes.registry import BACKBONES


def load_backbone(spec: BackboneSpec) -> Backbone:
    """A new copy, which computes in the current precision."""
    prefix = max(filter(spec.name.startswith, BACKBONES), key=len)
    backbone, size = BACKBONES[prefix].load()(spec), spec.image_size
    backbone.mixed, backbone.dense = spec.mixed, spec.dense
    if spec.dense and not backbone.stride:
        raise UserError(f"--backbone={spec.name} cannot segment. Use a DINOv2 or a ViT.")
    if spec.dense and size % (stride := backbone.stride):
        raise UserError(
            f"--image_size={size} must be a multiple of the backbone's patch size, {stride}, "
            f"such as {stride * round(size / stride)}."
        )
    if not backbone.built:
        backbone.build((None, size, size, 3))
    return backbone
