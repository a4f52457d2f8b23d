"""A pretrained backbone as a feature extractor, and the head that is trained on it."""

import contextlib
import json

import keras
import numpy as np

from mean_teacher_tf.backbones import hub, vit_weights
from mean_teacher_tf.backbones.hub_backbone import Encoder
from mean_teacher_tf.backbones.vit import Transformer
from mean_teacher_tf.base import archives
from mean_teacher_tf.base.cache import cache_dir
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.base.hashing import hex_digest
from mean_teacher_tf.heads.patch_decoder import (
    PIXEL_CHANNELS,
    PatchDecoder,
    PatchProjection,
    PatchTransformer,
)
from mean_teacher_tf.networks.spec import NetworkSpec
from mean_teacher_tf.networks.standardize import UnitParts
from mean_teacher_tf.recipes.paths import backbone_identity


def layers(spec: NetworkSpec) -> list[keras.Layer]:
    """The backbone and a linear head. On feature vectors, the head alone."""
    if spec.per_pixel:
        return _segmenter(spec)
    head = [
        keras.layers.Dropout(spec.dropout, dtype="float32"),
        keras.layers.Dense(
            spec.outputs, kernel_initializer="zeros", dtype="float32", name="logits"
        ),
    ]
    if len(spec.input_shape) == 1:
        return head
    encoder = load_encoder(spec.backbone, spec.input_shape[0], spec.mixed_features)
    encoder.train_only_last(spec.finetune_share)
    if spec.mixed_features:
        return [encoder, UnitParts(encoder.part_sizes, name="unit_parts"), *head]
    return [encoder, *head]


def _segmenter(spec: NetworkSpec) -> list[keras.Layer]:
    """The backbone and a decoder. On a grid of projected features, the decoder alone."""
    decoder = PatchDecoder(spec.classes, spec.l2_penalty, spec.dropout, name="logits")
    if spec.input_shape[-1] > PIXEL_CHANNELS:
        return [decoder]
    encoder = load_patch_encoder(spec.backbone, spec.input_shape[0])
    encoder.train_only_last(spec.finetune_share)
    return [encoder, PatchProjection(name="projection"), decoder]


def load_patch_encoder(preset: str, size: int) -> PatchTransformer:
    pooled = load_encoder(preset, size, mixed=True)
    if not isinstance(pooled, Transformer):
        raise UserError(f"--backbone={preset} cannot segment. Use a DINOv2 or a ViT.")
    if size % (patch := pooled.architecture.patch_size):
        raise UserError(
            f"--image_size={size} must be a multiple of the backbone's patch, {patch}, "
            f"such as {patch * round(size / patch)}."
        )
    encoder = PatchTransformer.from_config(pooled.get_config())
    encoder.set_weights(pooled.get_weights())
    return encoder


def load_encoder(preset: str, size: int, mixed: bool) -> Encoder | Transformer:
    """A backbone for images of `size` pixels, in the current precision.

    With `mixed` it gives several parts (see `pooling`), and otherwise its summary alone.
    """
    name = hex_digest(backbone_identity(preset).encode())
    converted = f"transformer-{name}-{size}.npz"
    if mixed:
        with contextlib.suppress(archives.Unreadable):
            return _from_arrays(cache_dir.load_archive(converted))

    backbone, scaling = hub.load(preset)
    with hub.failures_explained(f"--backbone={preset} cannot be used at --image_size={size}"):
        if mixed and vit_weights.is_convertible(backbone):
            arrays = _as_arrays(vit_weights.convert(backbone, size, scaling))
        else:
            leading_tokens = hub.leading_tokens(backbone, preset)
            backbone = hub.at_size(backbone, preset, size)
            return Encoder(
                backbone, *scaling, leading_tokens, mixed, dtype="float32", name="encoder"
            )
    cache_dir.save_archive(converted, arrays)  # later commands need no keras-hub or network
    return _from_arrays(arrays)


def _as_arrays(transformer: Transformer) -> archives.Arrays:
    config = transformer.get_config()
    settings = {name: config[name] for name in ("architecture", "scale", "offset")}
    weights = {str(number): array for number, array in enumerate(transformer.get_weights())}
    return weights | {"settings": np.array(json.dumps(settings))}


def _from_arrays(arrays: archives.Arrays) -> Transformer:
    transformer = Transformer(**json.loads(str(arrays["settings"])), name="encoder")
    transformer.set_weights([arrays[str(number)] for number in range(len(arrays) - 1)])
    return transformer
