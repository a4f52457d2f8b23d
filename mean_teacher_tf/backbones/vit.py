"""A vision transformer in a few large operations. It runs the weights of DINOv2, ViT and SigLIP.

Compared with keras-hub's layers it is quicker to run, to trace and to load, it shows its middle
layers, and a model that is saved with it opens without keras-hub.
"""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any

import keras
import tensorflow as tf

from mean_teacher_tf.backbones.interface import (
    MIDDLE_DEPTHS,
    Backbone,
    mean_and_deviation,
    middle_blocks,
)
from mean_teacher_tf.networks.layers import register


@dataclass(frozen=True)
class Architecture:
    patch_size: int
    patches: int
    leading_tokens: int  # the class token, and any registers after it
    depth: int
    width: int
    heads: int
    hidden_width: int
    gated: bool  # SwiGLU in place of GELU
    epsilon: float
    tanh_gelu: bool = False  # the approximation of GELU that SigLIP was trained with

    @property
    def grid(self) -> int:
        return round(self.patches**0.5)


def _zeros(layer: keras.Layer, name: str, *shape: int) -> keras.Variable:
    """Weights need no random initialisation, since they are always loaded."""
    return layer.add_weight(shape, "zeros", autocast=False, name=name)


def _dense_weights(layer: keras.Layer, name: str, inputs: int, outputs: int) -> list[Any]:
    kernel = _zeros(layer, f"{name}_kernel", inputs, outputs)
    return [kernel, _zeros(layer, f"{name}_bias", outputs)]


def _norm_weights(layer: keras.Layer, name: str, width: int) -> list[keras.Variable]:
    return [_zeros(layer, f"{name}_gain", width), _zeros(layer, f"{name}_bias", width)]


def _dense(x: tf.Tensor, weights: list[tf.Tensor], precision: str) -> tf.Tensor:
    kernel, bias = (tf.cast(each, precision) for each in weights)
    return tf.nn.bias_add(tf.matmul(tf.cast(x, precision), kernel), bias)


def _norm(x: tf.Tensor, weights: list[tf.Tensor], epsilon: float) -> tf.Tensor:
    gain, bias = weights
    centred = x - tf.reduce_mean(x, -1, keepdims=True)
    variance = tf.reduce_mean(tf.square(centred), -1, keepdims=True)
    return centred * tf.math.rsqrt(variance + epsilon) * gain + bias


def _attention(projected: tf.Tensor, sizes: Architecture) -> tf.Tensor:
    tokens, head_width = sizes.leading_tokens + sizes.patches, sizes.width // sizes.heads
    projected = tf.reshape(projected, [-1, tokens, 3, sizes.heads, head_width])
    query, key, value = tf.unstack(tf.transpose(projected, [2, 0, 3, 1, 4]), 3)
    scores = tf.matmul(query * head_width**-0.5, key, transpose_b=True)
    mixed = tf.matmul(tf.nn.softmax(scores), value)  # [images, heads, tokens, head width]
    return tf.reshape(tf.transpose(mixed, [0, 2, 1, 3]), [-1, sizes.width])


def _activate(hidden: tf.Tensor, sizes: Architecture) -> tf.Tensor:
    if sizes.gated:
        gate, value = tf.split(hidden, 2, axis=-1)
        return gate * tf.sigmoid(gate) * value
    if sizes.tanh_gelu:
        inner = (2 / math.pi) ** 0.5 * hidden * (1 + 0.044715 * hidden * hidden)
        return 0.5 * hidden * (1 + tf.tanh(inner))
    return 0.5 * hidden * (1 + tf.math.erf(hidden * 0.5**0.5))


@tf.function(autograph=False)
def _block(x: tf.Tensor, weights: dict[str, Any], sizes: Architecture, precision: str) -> tf.Tensor:
    """Attention and an MLP. It is traced once for all blocks, which makes exporting quick.

    `x` is [images * tokens, width], so that each dense layer is one matrix product. Those are in
    `precision`, while `x` itself stays in float32.
    """
    normed = _norm(x, weights["attention_norm"], sizes.epsilon)
    attended = _attention(_dense(normed, weights["query_key_value"], precision), sizes)
    change = _dense(attended, weights["attention_output"], precision)
    x += tf.cast(change, tf.float32) * weights["attention_gain"]

    normed = _norm(x, weights["mlp_norm"], sizes.epsilon)
    hidden = _activate(_dense(normed, weights["expand"], precision), sizes)
    change = _dense(hidden, weights["contract"], precision)
    return x + tf.cast(change, tf.float32) * weights["mlp_gain"]


class Block(keras.layers.Layer):
    """The weights of one transformer block."""

    def __init__(self, sizes: Architecture, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        width, hidden = sizes.width, sizes.hidden_width
        self.named = {
            "attention_norm": _norm_weights(self, "attention_norm", width),
            "query_key_value": _dense_weights(self, "query_key_value", width, 3 * width),
            "attention_output": _dense_weights(self, "attention_output", width, width),
            "attention_gain": _zeros(self, "attention_gain", width),
            "mlp_norm": _norm_weights(self, "mlp_norm", width),
            "expand": _dense_weights(self, "expand", width, 2 * hidden if sizes.gated else hidden),
            "contract": _dense_weights(self, "contract", hidden, width),
            "mlp_gain": _zeros(self, "mlp_gain", width),
        }
        self.built = True

    def tensors(self) -> dict[str, Any]:
        convert = tf.convert_to_tensor
        return {
            name: [*map(convert, w)] if isinstance(w, list) else convert(w)
            for name, w in self.named.items()
        }


@register
class ViT(Backbone):
    """Its embedding is the class token, and the patch tokens' statistics at three depths."""

    gains_from_xla = True
    patch_dropout = 0.0

    def __init__(self, architecture: dict[str, Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.architecture = sizes = Architecture(**architecture)
        self.stride = patch = sizes.patch_size
        self.part_sizes = (sizes.width,) * (3 + 2 * len(MIDDLE_DEPTHS) if self.mixed else 1)
        self.patch_kernel = _zeros(self, "patch_kernel", patch, patch, 3, sizes.width)
        self.positions = _zeros(self, "positions", sizes.patches, sizes.width)  # with the bias
        if sizes.leading_tokens:
            self.leading = _zeros(self, "leading_tokens", sizes.leading_tokens, sizes.width)
        self.final_norm = _norm_weights(self, "final_norm", sizes.width)
        self.blocks = [Block(sizes, name=f"block{i + 1}") for i in range(sizes.depth)]
        self.built = True

    def feature_maps(self, images: tf.Tensor, precision: str, training: bool) -> list[tf.Tensor]:
        sizes = self.architecture
        normed = map(self._normed, self._tokens(images, precision, training))
        grid_shape = -1, sizes.grid, sizes.grid, sizes.width
        return [tf.reshape(each[:, sizes.leading_tokens :], grid_shape) for each in normed]

    def embedding(self, images: tf.Tensor, precision: str, training: bool) -> list[tf.Tensor]:
        last, *middle = self._tokens(images, precision, training)
        final = self._normed(last)
        parts = [self.summary(final)]
        for tokens in (final, *middle):
            parts += mean_and_deviation(tokens[:, self.architecture.leading_tokens :])
        return parts

    def summary(self, tokens: tf.Tensor) -> tf.Tensor:
        """One vector for each image, from its last tokens [images, tokens, width]."""
        return tokens[:, 0]

    def set_trainable_fraction(self, fraction: float) -> None:
        """Freeze all but this fraction of the blocks, and at least one."""
        frozen_blocks = len(self.blocks) - max(1, round(fraction * len(self.blocks)))
        for block in self.blocks[:frozen_blocks]:
            block.trainable = False
        for weight in self.weights_by_depth()[-1]:
            weight.trainable = fraction == 1

    def weights_by_depth(self) -> list[list[keras.Variable]]:
        first = [
            w for w in self.weights if w.name in ("patch_kernel", "positions", "leading_tokens")
        ]
        earlier = [first, *(block.weights for block in self.blocks[:-1])]
        taken = {id(weight) for weights in earlier for weight in weights}
        return [[weight for weight in self.weights if id(weight) not in taken], *earlier[::-1]]

    def drop_patches(self, rate: float) -> None:
        if rate:
            self.patch_dropout, self.seed_generator = rate, keras.random.SeedGenerator()

    def _tokens(self, images: tf.Tensor, precision: str, training: bool) -> list[tf.Tensor]:
        """The tokens [images, tokens, width] after the last block, and after the middle ones."""
        patches = self._embed_patches(images)
        if training and self.patch_dropout:
            patches = self._random_subset(patches)
        sizes = dataclasses.replace(self.architecture, patches=patches.shape[1])
        if sizes.leading_tokens:
            leading = tf.tile(self.leading[None], [tf.shape(images)[0], 1, 1])
            patches = tf.concat([leading, patches], axis=1)
        tokens = [tf.reshape(patches, [-1, sizes.width])]
        for block in self.blocks:
            # The gradient of a nested tf.function takes shapes from its outputs. XLA then treats
            # all its inputs as constants, and compiles again for every batch.
            run = _block.python_function if training and block.trainable else _block
            tokens.append(run(tokens[-1], block.tensors(), sizes, precision))
        numbers = sizes.depth, *middle_blocks(sizes.depth)
        return [tf.reshape(tokens[number], [-1, *patches.shape[1:]]) for number in numbers]

    def _random_subset(self, patches: tf.Tensor) -> tf.Tensor:
        """The same number from each image, so that XLA knows every shape."""
        count = max(1, round((1 - self.patch_dropout) * patches.shape[1]))
        draws = keras.random.uniform(
            tf.shape(patches)[:2], dtype="float32", seed=self.seed_generator
        )
        return tf.gather(patches, tf.math.top_k(draws, count).indices, batch_dims=1)

    def _normed(self, tokens: tf.Tensor) -> tf.Tensor:
        return _norm(tokens, self.final_norm, self.architecture.epsilon)

    def _embed_patches(self, images: tf.Tensor) -> tf.Tensor:
        sizes = self.architecture
        side = sizes.grid * sizes.patch_size
        patches = tf.nn.space_to_depth(images[:, :side, :side], sizes.patch_size)
        kernel = tf.reshape(self.patch_kernel, [-1, sizes.width])
        patches = tf.matmul(tf.reshape(patches, [-1, kernel.shape[0]]), kernel)
        return tf.reshape(patches, [-1, sizes.patches, sizes.width]) + self.positions

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"architecture": dataclasses.asdict(self.architecture)}


@register
class PooledViT(ViT):
    """SigLIP has no class token. One more block sums the patches up, with a single learnt query."""

    def __init__(self, architecture: dict[str, Any], **kwargs: Any) -> None:
        super().__init__(architecture, **kwargs)
        self.pooling = _Pooling(self.architecture, name="pooling")

    def summary(self, tokens: tf.Tensor) -> tf.Tensor:
        sizes, weights = self.architecture, self.pooling.named
        scores = tf.matmul(tf.reshape(tokens, [-1, sizes.width]), weights["scores"])
        scores = tf.transpose(tf.reshape(scores, [-1, tokens.shape[1], sizes.heads]), [0, 2, 1])
        by_head = tf.transpose(tf.matmul(tf.nn.softmax(scores), tokens), [1, 0, 2])
        values = tf.transpose(tf.matmul(by_head, weights["value"]), [1, 0, 2])
        x = _dense(tf.reshape(values, [-1, sizes.width]), weights["attention_output"], "float32")
        hidden = _dense(_norm(x, weights["mlp_norm"], sizes.epsilon), weights["expand"], "float32")
        return x + _dense(_activate(hidden, sizes), weights["contract"], "float32")


class _Pooling(keras.layers.Layer):
    """The query is constant, so it and the keys' projection are one small matrix, `scores`."""

    def __init__(self, sizes: Architecture, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        width, hidden = sizes.width, sizes.hidden_width
        self.named: dict[str, Any] = {
            "scores": _zeros(self, "scores", width, sizes.heads),
            "value": _zeros(self, "value", sizes.heads, width, width // sizes.heads),
            "attention_output": _dense_weights(self, "attention_output", width, width),
            "mlp_norm": _norm_weights(self, "mlp_norm", width),
            "expand": _dense_weights(self, "expand", width, hidden),
            "contract": _dense_weights(self, "contract", hidden, width),
        }
        self.built = True
