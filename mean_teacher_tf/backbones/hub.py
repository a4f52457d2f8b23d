"""Loading a keras-hub backbone and its pixel scaling, and knowing what its outputs mean."""

import contextlib
import json
import os
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import requests

from mean_teacher_tf.backbones import hugging_face, siglip, vit_weights
from mean_teacher_tf.backbones.hub_backbone import HubBackbone, keras_hub
from mean_teacher_tf.backbones.interface import Backbone, BackboneSpec
from mean_teacher_tf.base import archives
from mean_teacher_tf.base.cache import cache_dir
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.base.formatting import did_you_mean
from mean_teacher_tf.base.hashing import hex_digest
from mean_teacher_tf.recipes.paths import backbone_identity

PixelScaling = dict[str, Any]  # the `scale` and `offset` of a `Backbone`
_IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}


@contextlib.contextmanager
def _failures_explained(problem: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except requests.ConnectionError as error:
        advice = hugging_face.WITHOUT_A_NETWORK
        raise UserError(f"{problem}: its host cannot be reached. {advice}") from error
    except Exception as error:  # the hubs and their clients raise many kinds
        reason = str(error).strip().partition("\n")[0]
        raise UserError(f"{problem}: {reason}") from error


def load(spec: BackboneSpec) -> Backbone:
    """DINOv2 and ViT become our own `ViT`, which is cached, so later commands need no keras-hub."""
    name, size, wants_vit = spec.name, spec.image_size, spec.mixed or spec.dense
    cached = f"transformer-{hex_digest(backbone_identity(name).encode())}-{size}.npz"
    if wants_vit:
        with contextlib.suppress(archives.Unreadable):
            return vit_weights.from_arrays(cache_dir.load_archive(cached))
    with _failures_explained(f"--backbone={name} could not be loaded"):
        if siglip_backbone := _siglip(spec):
            return siglip_backbone
    model, scaling = load_preset(name)
    with _failures_explained(f"--backbone={name} cannot be used at --image_size={size}"):
        if not (wants_vit and vit_weights.is_convertible(model)):
            options = dict(scaling, leading_tokens=_leading_tokens(model, name), mixed=spec.mixed)
            return HubBackbone(_at_size(model, name, size), dtype="float32", **options)
        arrays = vit_weights.as_arrays(vit_weights.convert(model, size, scaling))
    cache_dir.save_archive(cached, arrays)
    return vit_weights.from_arrays(arrays)


def _siglip(spec: BackboneSpec) -> Backbone | None:
    """For a SigLIP in Hugging Face's format. The image half of a downloaded one is cached."""
    cached = f"siglip-{hex_digest(spec.name.encode())}.npz"
    try:
        tensors = cache_dir.load_archive(cached)
        return siglip.convert(tensors, json.loads(str(tensors["config"])), spec)
    except archives.Unreadable:
        config = hugging_face.read_json(spec.name, "config.json")
    if config.get("model_type") not in siglip.MODEL_TYPES:
        return None
    tensors = hugging_face.read_tensors(spec.name, siglip.PREFIX)
    if spec.name.startswith(hugging_face.SCHEME):
        cache_dir.save_archive(cached, tensors | {"config": np.array(json.dumps(config))})
    return siglip.convert(tensors, config, spec)


def load_preset(preset: str) -> tuple[keras.Model, PixelScaling]:
    """The backbone at its own image size. For CLIP and SigLIP it is the vision encoder."""
    with _failures_explained(f"--backbone={preset} could not be loaded"):
        _check_name(preset)
        backbone = _from_preset(keras_hub().models.Backbone, preset)
        if type(backbone).__name__ in ("CLIPBackbone", "SigLIPBackbone"):
            backbone = backbone.vision_encoder
        if len(backbone.inputs) != 1 or len(backbone.inputs[0].shape) != 4:
            raise _unsupported(preset, backbone)
        return backbone, _scaling(preset)


def _check_name(preset: str) -> None:
    known = keras_hub().models.Backbone.presets
    if "://" in preset or preset in known or os.path.exists(preset):
        return
    hint = did_you_mean(preset, known)
    if preset.count("/") == 1:
        hint = f" For a Hugging Face model, write {hugging_face.SCHEME}{preset}."
    raise UserError(f"--backbone={preset} is neither a folder nor a keras-hub preset.{hint}")


def _from_preset(kind: Any, preset: str, **options: Any) -> Any:
    with hugging_face.at_revision(preset) as name:
        return kind.from_preset(name, **options)


def _at_size(backbone: keras.Model, preset: str, size: int) -> keras.Model:
    """`backbone`, or the same preset loaded again for images of `size` pixels."""
    own_size = backbone.inputs[0].shape[1]
    if own_size in (None, size):
        return backbone
    try:
        resized = _from_preset(keras_hub().models.Backbone, preset, image_shape=(size, size, 3))
        if type(resized) is type(backbone):
            return resized
    except Exception:  # each family refuses another size in its own way
        pass
    raise UserError(f"--backbone={preset} needs --image_size={own_size}, not {size}.")


def _leading_tokens(backbone: keras.Model, preset: str) -> int:
    """How many tokens come before the patches. The first of them is the class token."""
    family = type(backbone).__name__
    if family in ("DINOV2Backbone", "DINOV3Backbone"):
        return 1 + backbone.num_register_tokens
    if family == "ViTBackbone":
        return int(backbone.use_class_token)
    known = {"DeiTBackbone": 2, "CLIPVisionEncoder": 1, "SwinTransformerBackbone": 0}
    gives_feature_maps = all(len(output.shape) == 4 for output in backbone.outputs)
    if family in known or family == "SigLIPVisionEncoder" or gives_feature_maps:
        return known.get(family, 0)
    raise _unsupported(preset, backbone)


def _unsupported(preset: str, backbone: keras.Model) -> UserError:
    return UserError(
        f"--backbone={preset} is a {type(backbone).__name__}, which is not supported. Use DINOv2, "
        "DINOv3, ViT, DeiT, Swin, CLIP, SigLIP or a convolutional image backbone."
    )


def _scaling(preset: str) -> PixelScaling:
    """As a keras-hub preset or a Hugging Face model states it, and otherwise ImageNet's."""
    with contextlib.suppress(FileNotFoundError):
        converter = _from_preset(keras_hub().layers.ImageConverter, preset)
        if converter is not None and converter.scale is not None:
            offset = 0.0 if converter.offset is None else converter.offset
            return _per_colour(converter.scale, offset)
    settings: dict[str, Any] = _IMAGENET | hugging_face.read_json(
        preset, "preprocessor_config.json"
    )
    rescale = settings.get("rescale_factor", 1 / 255) if settings.get("do_rescale", True) else 1.0
    if not settings.get("do_normalize", True):
        return _per_colour(rescale, 0.0)
    mean, deviation = np.array(settings["image_mean"]), np.array(settings["image_std"])
    return _per_colour(rescale / deviation, -mean / deviation)


def _per_colour(scale: Any, offset: Any) -> PixelScaling:
    scale, offset = (np.broadcast_to(each, 3).tolist() for each in (scale, offset))
    return {"scale": scale, "offset": offset}
