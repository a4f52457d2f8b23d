"""Loading the backbone that --backbone names."""

import dataclasses
from collections.abc import Callable

from mean_teacher_tf.backbones.combined import Combined
from mean_teacher_tf.backbones.interface import Backbone, BackboneSpec
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.recipes.paths import backbone_names
from mean_teacher_tf.recipes.registry import BACKBONES


def load_backbone(spec: BackboneSpec) -> Backbone:
    """A new copy, which computes in the current precision."""
    return combined(spec, _load_one)


def combined(spec: BackboneSpec, load_one: Callable[[BackboneSpec], Backbone]) -> Backbone:
    """One backbone of all that `spec` names."""
    first, *others = names = backbone_names(spec.name)
    if others and spec.dense:
        raise UserError(f"Segmentation takes one backbone, such as --backbone={first}.")
    members = [load_one(dataclasses.replace(spec, name=name)) for name in names]
    return Combined(members, mixed=spec.mixed) if others else members[0]


def _load_one(spec: BackboneSpec) -> Backbone:
    prefix = max(filter(spec.name.startswith, BACKBONES), key=len)
    backbone, size = BACKBONES[prefix].load()(spec), spec.image_size
    backbone.mixed, backbone.dense, backbone.all_pixels = spec.mixed, spec.dense, spec.all_pixels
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
