"""Moving the weights of keras-hub's DINOv2 and ViT into our own transformer."""

import dataclasses
import json
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from mean_teacher_tf.backbones.vit import Architecture, Block, ViT
from mean_teacher_tf.base.archives import Arrays


def is_convertible(backbone: keras.Model) -> bool:
    family = type(backbone).__name__
    if family == "ViTBackbone":
        return backbone.use_class_token and len(set(backbone.patch_size)) == 1
    return family == "DINOV2Backbone"


def convert(backbone: keras.Model, size: int, scaling: dict[str, Any]) -> ViT:
    """The same network for images of `size` pixels."""
    from_family = _from_vit if type(backbone).__name__ == "ViTBackbone" else _from_dinov2
    return from_family(backbone, size, scaling)


def _from_dinov2(backbone: Any, size: int, scaling: dict[str, Any]) -> ViT:
    embeddings, layers = backbone.embeddings, backbone.encoder.layers
    gated = backbone.use_swiglu_ffn
    mlps = [
        (each.mlp.weights_in, each.mlp.weights_out) if gated else (each.mlp.fc1, each.mlp.fc2)
        for each in layers
    ]
    positions = embeddings.position_embeddings.numpy()[0]
    leading = [embeddings.cls_token.numpy()[0] + positions[:1]]
    if backbone.num_register_tokens:
        leading.append(embeddings.register_tokens.numpy()[0])
    ours = _without_blocks(
        backbone,
        size,
        scaling,
        projection=embeddings.patch_embeddings.projection,
        leading=np.concatenate(leading),
        positions=positions[1:],
        final_norm=backbone.layernorm,
        hidden_width=mlps[0][1].kernel.shape[0],
        gated=gated,
    )
    for block, layer, mlp in zip(ours.blocks, layers, mlps, strict=True):
        _fill_block(block, layer.norm1, layer.attention.attention, layer.norm2, *mlp)
        block.named["attention_gain"].assign(layer.layer_scale1.lambda1)
        block.named["mlp_gain"].assign(layer.layer_scale2.lambda1)
    return ours


def _from_vit(backbone: Any, size: int, scaling: dict[str, Any]) -> ViT:
    embeddings = backbone.get_layer("vit_patching_and_embedding")
    encoder = backbone.get_layer("vit_encoder")
    positions = embeddings.position_embedding.embeddings.numpy()
    ours = _without_blocks(
        backbone,
        size,
        scaling,
        projection=embeddings.patch_embedding,
        leading=embeddings.class_token.numpy()[0] + positions[:1],
        positions=positions[1:],
        final_norm=encoder.layer_norm,
        hidden_width=backbone.mlp_dim,
        gated=False,
    )
    for block, layer in zip(ours.blocks, encoder.encoder_layers, strict=True):
        mlp = layer.mlp.dense_1, layer.mlp.dense_2
        _fill_block(block, layer.layer_norm_1, layer.mha, layer.layer_norm_2, *mlp)
        for scale in (block.named["attention_gain"], block.named["mlp_gain"]):
            scale.assign(np.ones(scale.shape))
    return ours


def _without_blocks(
    backbone: Any,
    size: int,
    scaling: dict[str, Any],
    *,
    projection: keras.layers.Conv2D,
    leading: np.ndarray,
    positions: np.ndarray,
    final_norm: keras.layers.LayerNormalization,
    hidden_width: int,
    gated: bool,
) -> ViT:
    """A transformer of the right sizes, with all its weights but those of the blocks."""
    patch_size = projection.kernel.shape[0]
    grid = size // patch_size
    if not grid:
        raise ValueError(f"Its patches are {patch_size} pixels wide.")
    architecture = Architecture(
        patch_size=patch_size,
        patches=grid**2,
        leading_tokens=len(leading),
        depth=backbone.num_layers,
        width=backbone.hidden_dim,
        heads=backbone.num_heads,
        hidden_width=hidden_width,
        gated=gated,
        epsilon=final_norm.epsilon,
    )
    ours = ViT(dataclasses.asdict(architecture), **scaling, dtype="float32")
    antialias = getattr(backbone, "antialias_in_interpolation", False)
    ours.patch_kernel.assign(projection.kernel)
    ours.positions.assign(resized_positions(positions, grid, antialias) + _bias(projection))
    ours.leading.assign(leading)
    fill(ours.final_norm, final_norm.gamma, final_norm.beta)
    return ours


def _fill_block(
    block: Block, attention_norm: Any, attention: Any, mlp_norm: Any, expand: Any, contract: Any
) -> None:
    width = attention_norm.gamma.shape[0]
    projections = attention.query_dense, attention.key_dense, attention.value_dense
    kernels = [np.reshape(each.kernel, (width, width)) for each in projections]
    biases = [np.broadcast_to(np.ravel(_bias(each)), width) for each in projections]
    fill(block.named["attention_norm"], attention_norm.gamma, attention_norm.beta)
    fill(block.named["query_key_value"], np.hstack(kernels), np.concatenate(biases))
    output = attention.output_dense
    fill(block.named["attention_output"], np.reshape(output.kernel, (width, width)), _bias(output))
    fill(block.named["mlp_norm"], mlp_norm.gamma, mlp_norm.beta)
    fill(block.named["expand"], expand.kernel, _bias(expand))
    fill(block.named["contract"], contract.kernel, _bias(contract))


def _bias(layer: Any) -> np.ndarray:
    return np.zeros(1, np.float32) if layer.bias is None else layer.bias.numpy()


def fill(variables: list[keras.Variable], *values: Any) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.assign(np.broadcast_to(np.asarray(value), variable.shape))


def resized_positions(positions: np.ndarray, grid: int, antialias: bool) -> np.ndarray:
    """Position embeddings for another grid of patches, interpolated as PyTorch does it."""
    old_grid = round(len(positions) ** 0.5)
    square = positions.reshape(old_grid, old_grid, -1)
    if antialias:  # here TensorFlow and PyTorch agree
        resized = tf.image.resize(square, (grid, grid), "bicubic", antialias=True)
        return resized.numpy().reshape(grid**2, -1)
    # Otherwise PyTorch has the cubic kernel with a = -0.75, where TensorFlow has -0.5.
    a = -0.75
    centres = (np.arange(grid) + 0.5) * old_grid / grid - 0.5
    matrix = np.zeros((grid, old_grid))
    for shift in (-1, 0, 1, 2):
        source = np.floor(centres).astype(int) + shift
        d = np.abs(centres - source)
        near, far = (a + 2) * d**3 - (a + 3) * d**2 + 1, a * (d**3 - 5 * d**2 + 8 * d - 4)
        weights = np.where(d <= 1, near, far)
        np.add.at(matrix, (np.arange(grid), source.clip(0, old_grid - 1)), weights)
    return np.einsum("yi,xj,ijc->yxc", matrix, matrix, square, optimize=True).reshape(grid**2, -1)


def as_arrays(vit: ViT) -> Arrays:
    settings = {name: vit.get_config()[name] for name in ("architecture", "scale", "offset")}
    weights = {str(number): array for number, array in enumerate(vit.get_weights())}
    return weights | {"settings": np.array(json.dumps(settings))}


def from_arrays(arrays: Arrays) -> ViT:
    vit = ViT(**json.loads(str(arrays["settings"])))
    vit.set_weights([arrays[str(number)] for number in range(len(arrays) - 1)])
    return vit
