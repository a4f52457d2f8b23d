"""A vision transformer in a few large operations. It runs DINOv2's and ViT's weights.

Compared with keras-hub's layers it is quicker to run, to trace and to load, it shows its middle
layers, and a model that is saved with it opens without keras-hub.
"""

import dataclasses
from dataclasses import dataclass
from typing import Any

import keras
import tensorflow as tf

from mean_teacher_tf.backbones.interface import MIDDLE_DEPTHS, mean_and_deviation, middle_blocks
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


class _Weighted(keras.layers.Layer):
    """Its weights start as zeros, since they are always loaded."""

    def zeros(self, name: str, *shape: int) -> keras.Variable:
        return self.add_weight(shape, "zeros", autocast=False, name=name)

    def new_dense(self, name: str, inputs: int, outputs: int) -> list[keras.Variable]:
        return [self.zeros(f"{name}_kernel", inputs, outputs), self.zeros(f"{name}_bias", outputs)]

    def new_norm(self, name: str, width: int) -> list[keras.Variable]:
        return [self.zeros(f"{name}_gain", width), self.zeros(f"{name}_bias", width)]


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


def _activate(hidden: tf.Tensor, gated: bool) -> tf.Tensor:
    if gated:
        gate, value = tf.split(hidden, 2, axis=-1)
        return gate * tf.sigmoid(gate) * value
    return 0.5 * hidden * (1 + tf.math.erf(hidden * 0.5**0.5))


@tf.function(autograph=False)
def _block(x: tf.Tensor, weights: dict[str, Any], sizes: Architecture, precision: str) -> tf.Tensor:
    """Attention and a perceptron. It is traced once for all blocks, which makes exporting quick.

    `x` is [images * tokens, width], so that each dense layer is one matrix product. Those are in
    `precision`, while `x` itself stays in float32.
    """
    normed = _norm(x, weights["attention_norm"], sizes.epsilon)
    attended = _attention(_dense(normed, weights["query_key_value"], precision), sizes)
    change = _dense(attended, weights["attention_output"], precision)
    x += tf.cast(change, tf.float32) * weights["attention_gain"]

    normed = _norm(x, weights["perceptron_norm"], sizes.epsilon)
    hidden = _activate(_dense(normed, weights["expand"], precision), sizes.gated)
    change = _dense(hidden, weights["contract"], precision)
    return x + tf.cast(change, tf.float32) * weights["perceptron_gain"]


class Block(_Weighted):
    """The weights of one block."""

    def __init__(self, sizes: Architecture, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        width, hidden = sizes.width, sizes.hidden_width
        self.named = {
            "attention_norm": self.new_norm("attention_norm", width),
            "query_key_value": self.new_dense("query_key_value", width, 3 * width),
            "attention_output": self.new_dense("attention_output", width, width),
            "attention_gain": self.zeros("attention_gain", width),
            "perceptron_norm": self.new_norm("perceptron_norm", width),
            "expand": self.new_dense("expand", width, 2 * hidden if sizes.gated else hidden),
            "contract": self.new_dense("contract", hidden, width),
            "perceptron_gain": self.zeros("perceptron_gain", width),
        }
        self.built = True

    def tensors(self) -> dict[str, Any]:
        return {
            name: [*map(tf.convert_to_tensor, value)]
            if isinstance(value, list)
            else tf.convert_to_tensor(value)
            for name, value in self.named.items()
        }


@register
class Transformer(_Weighted):
    """Pixels in [0, 255] to features: the class token, and patch statistics at three depths."""

    gains_from_xla, cached_as = True, "float32"

    def __init__(
        self, architecture: dict[str, Any], scale: list[float], offset: list[float], **kwargs: Any
    ) -> None:
        super().__init__(**kwargs | {"autocast": False})
        self.architecture = sizes = Architecture(**architecture)
        self.scale, self.offset = tuple(scale), tuple(offset)
        self.part_sizes = (sizes.width,) * (3 + 2 * len(MIDDLE_DEPTHS))
        patch = sizes.patch_size
        self.patch_kernel = self.zeros("patch_kernel", patch, patch, 3, sizes.width)
        self.positions = self.zeros("positions", sizes.patches, sizes.width)  # with the bias
        self.leading = self.zeros("leading_tokens", sizes.leading_tokens, sizes.width)
        self.final_norm = self.new_norm("final_norm", sizes.width)
        self.blocks = [Block(sizes, name=f"block{i + 1}") for i in range(sizes.depth)]
        self.built = True

    def call(self, pixels: tf.Tensor, training: bool = False) -> tf.Tensor:
        return self.encode(pixels, self.compute_dtype, training)

    def encode(self, pixels: tf.Tensor, precision: str, training: bool = False) -> tf.Tensor:
        sizes, after_block = self.architecture, self.run_blocks(pixels, precision, training)
        final = self.by_image(self.normed(after_block[-1]))
        middle = [self.by_image(after_block[number - 1]) for number in middle_blocks(sizes.depth)]
        parts = [final[:, 0]]
        for tokens in (final, *middle):
            parts += mean_and_deviation(tokens[:, sizes.leading_tokens :])
        return tf.concat(parts, axis=1)

    def run_blocks(self, pixels: tf.Tensor, precision: str, training: bool) -> list[tf.Tensor]:
        """The tokens after each block, as [images * tokens, width]."""
        tokens = [self._embed(pixels)]
        for block in self.blocks:
            # The gradient of a nested tf.function takes shapes from its outputs. XLA then treats
            # all its inputs as constants, and compiles again for every batch.
            run = _block.python_function if training and block.trainable else _block
            tokens.append(run(tokens[-1], block.tensors(), self.architecture, precision))
        return tokens[1:]

    def normed(self, tokens: tf.Tensor) -> tf.Tensor:
        return _norm(tokens, self.final_norm, self.architecture.epsilon)

    def by_image(self, tokens: tf.Tensor) -> tf.Tensor:
        sizes = self.architecture
        return tf.reshape(tokens, [-1, sizes.leading_tokens + sizes.patches, sizes.width])

    def _embed(self, pixels: tf.Tensor) -> tf.Tensor:
        sizes = self.architecture
        side = round(sizes.patches**0.5) * sizes.patch_size
        # Three scales also turn one grey channel into three.
        images = tf.cast(pixels[:, :side, :side], tf.float32) * self.scale + self.offset
        patches = tf.nn.space_to_depth(images, sizes.patch_size)
        kernel = tf.reshape(self.patch_kernel, [-1, sizes.width])
        patches = tf.matmul(tf.reshape(patches, [-1, kernel.shape[0]]), kernel)
        patches = tf.reshape(patches, [-1, sizes.patches, sizes.width]) + self.positions
        leading = tf.tile(self.leading[None], [tf.shape(pixels)[0], 1, 1])
        return tf.reshape(tf.concat([leading, patches], axis=1), [-1, sizes.width])

    def train_only_last(self, share: float) -> None:
        """Freeze all but this share of the blocks, and at least one."""
        frozen_blocks = len(self.blocks) - max(1, round(share * len(self.blocks)))
        for block in self.blocks[:frozen_blocks]:
            block.trainable = False
        for weight in (self.patch_kernel, self.positions, self.leading):
            weight.trainable = share == 1

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return shape[0], sum(self.part_sizes)

    def get_config(self) -> dict[str, Any]:
        scaling = {"scale": list(self.scale), "offset": list(self.offset)}
        return (
            super().get_config() | scaling | {"architecture": dataclasses.asdict(self.architecture)}
        )
