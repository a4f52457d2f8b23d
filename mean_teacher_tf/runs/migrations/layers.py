"""The teacher.keras of earlier formats.

Keras finds a layer's class, and its weights in the file, by the name that the class had then.
"""

from collections.abc import Iterator
from typing import Any

import keras

from mean_teacher_tf.backbones.hub_backbone import HubBackbone
from mean_teacher_tf.backbones.vit import ViT
from mean_teacher_tf.heads.linear import NormalizeParts
from mean_teacher_tf.heads.patch_decoder import PatchPCA
from mean_teacher_tf.inference.output import CalibratedOutput
from mean_teacher_tf.networks.layers import register


def _register_as(old_name: str, layer_class: Any, **defaults: Any) -> None:
    def from_config(cls: Any, config: dict[str, Any]) -> keras.Layer:
        activation = {"activation": "sigmoid"} if config.get("thresholds") else {}
        return layer_class.from_config.__func__(cls, defaults | activation | config)

    register(type(old_name, (layer_class,), {"from_config": classmethod(from_config)}))


_register_as("Answer", CalibratedOutput)
_register_as("Encoder", HubBackbone, mixed=False)
_register_as("PatchProjection", PatchPCA)
_register_as("PatchTransformer", ViT, dense=True, mixed=False)
_register_as("Transformer", ViT)
_register_as("UnitParts", NormalizeParts)


def current_layers(teacher: keras.Sequential) -> Iterator[keras.Layer]:
    """Earlier formats nested the network, and format 1 ended in a plain softmax."""
    is_nested = "logits" not in (layer.name for layer in teacher.layers)
    for layer in teacher.layers:
        if is_nested and isinstance(layer, keras.Sequential):
            yield from layer.layers
        elif is_nested and isinstance(layer, keras.layers.Softmax):
            yield CalibratedOutput()
        elif not (is_nested and isinstance(layer, keras.layers.Rescaling)):  # which scaled by 1
            yield layer
