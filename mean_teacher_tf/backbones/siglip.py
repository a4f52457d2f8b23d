"""The image half of SigLIP and SigLIP 2, from their Hugging Face files into our own transformer."""

import dataclasses
from typing import Any

import numpy as np

from mean_teacher_tf.backbones.interface import BackboneSpec
from mean_teacher_tf.backbones.vit import Architecture, PooledViT
from mean_teacher_tf.backbones.vit_weights import fill, resized_positions
from mean_teacher_tf.base.archives import Arrays

MODEL_TYPES = ("siglip", "siglip_vision_model")
PREFIX = "vision_model."  # of the image half's tensors
SCALING = {"scale": [2 / 255] * 3, "offset": [-1.0] * 3}
# What a config.json leaves out has these values.
DEFAULTS = {"num_attention_heads": 12, "layer_norm_eps": 1e-6, "hidden_act": "gelu_pytorch_tanh"}


def convert(tensors: Arrays, config: dict[str, Any], spec: BackboneSpec) -> PooledViT:
    """`tensors` have PyTorch's layout, and Hugging Face's names without PREFIX."""

    def linear(name: str) -> tuple[np.ndarray, np.ndarray]:
        return tensors[f"{name}.weight"].T, tensors[f"{name}.bias"]

    sizes = _architecture(tensors, DEFAULTS | config.get("vision_config", config), spec.image_size)
    vit = PooledViT(dataclasses.asdict(sizes), **SCALING, mixed=spec.mixed)
    kernel, bias = linear("embeddings.patch_embedding")
    positions = tensors["embeddings.position_embedding.weight"]
    vit.patch_kernel.assign(kernel.transpose(1, 0, 2, 3))
    vit.positions.assign(resized_positions(positions, sizes.grid, antialias=False) + bias)
    fill(vit.final_norm, *linear("post_layernorm"))
    for number, block in enumerate(vit.blocks):
        layer = f"encoder.layers.{number}"
        kernels, biases = zip(*(linear(f"{layer}.self_attn.{c}_proj") for c in "qkv"), strict=True)
        fill(block.named["query_key_value"], np.hstack(kernels), np.concatenate(biases))
        fill([block.named["attention_gain"], block.named["mlp_gain"]], 1.0, 1.0)
        for ours, theirs in {
            "attention_norm": "layer_norm1",
            "attention_output": "self_attn.out_proj",
            "mlp_norm": "layer_norm2",
            "expand": "mlp.fc1",
            "contract": "mlp.fc2",
        }.items():
            fill(block.named[ours], *linear(f"{layer}.{theirs}"))

    # The keys' bias changes no softmax. The values' bias moves into that of the output.
    pooling, by_head = vit.pooling.named, (sizes.heads, -1, sizes.width)
    to_query, to_key, to_value = np.split(tensors["head.attention.in_proj_weight"], 3)
    query_bias, _, value_bias = np.split(tensors["head.attention.in_proj_bias"], 3)
    query = (to_query @ tensors["head.probe"].ravel() + query_bias).reshape(sizes.heads, -1)
    scores = np.einsum("hd,hdw->wh", query, to_key.reshape(by_head)) / query.shape[1] ** 0.5
    fill([pooling["scores"], pooling["value"]], scores, to_value.reshape(by_head).swapaxes(1, 2))
    kernel, bias = linear("head.attention.out_proj")
    fill(pooling["attention_output"], kernel, bias + value_bias @ kernel)
    for ours, theirs in ("mlp_norm", "layernorm"), ("expand", "mlp.fc1"), ("contract", "mlp.fc2"):
        fill(pooling[ours], *linear(f"head.{theirs}"))
    return vit


def _architecture(tensors: Arrays, config: dict[str, Any], image_size: int) -> Architecture:
    width, _, patch_size, _ = tensors["embeddings.patch_embedding.weight"].shape
    if image_size < patch_size:
        raise ValueError(f"Its patches are {patch_size} pixels wide.")
    return Architecture(
        patch_size=patch_size,
        patches=(image_size // patch_size) ** 2,
        leading_tokens=0,
        depth=sum(name.endswith("layer_norm1.bias") for name in tensors),
        width=width,
        heads=config["num_attention_heads"],
        hidden_width=len(tensors["head.mlp.fc1.bias"]),
        gated=False,
        epsilon=config["layer_norm_eps"],
        tanh_gelu=config["hidden_act"] != "gelu",
    )
