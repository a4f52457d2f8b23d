"""A vision transformer in a few large operations. It runs DINOv2's and ViT's weights.

Compared with keras-hub's layers it is quicker to run, to trace and to load, it shows its middle
layers, and a model that is saved with it opens without keras-hub.
"""

import dataclasses
from dataclasses import dataclass
from typing import Any

import keras
import tensorflow as tf

from mean_teacher_tf.networks.layers import register
from mean_teacher_tf.networks.pooling import MIDDLE_DEPTHS, mean_and_deviation, middle_blocks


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


def _dense(x: tf.Tensor, weights: list[keras.Variable], dtype: str) -> tf.Tensor:
    kernel, bias = (tf.cast(each, dtype) for each in weights)
    return tf.nn.bias_add(tf.matmul(tf.cast(x, dtype), kernel), bias)


def _norm(x: tf.Tensor, weights: list[keras.Variable], epsilon: float) -> tf.Tensor:
    gain, bias = weights
    centred = x - tf.reduce_mean(x, -1, keepdims=True)
    variance = tf.reduce_mean(tf.square(centred), -1, keepdims=True)
    return centred * tf.math.rsqrt(variance + epsilon) * gain + bias


class Block(_Weighted):
    """Attention and a perceptron. Matrix products may be in bfloat16; their sum stays float32."""

    def __init__(self, architecture: Architecture, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.architecture = architecture
        width, hidden = architecture.width, architecture.hidden_width
        self.attention_norm = self.new_norm("attention_norm", width)
        self.query_key_value = self.new_dense("query_key_value", width, 3 * width)
        self.attention_output = self.new_dense("attention_output", width, width)
        self.attention_scale = self.zeros("attention_gain", width)
        self.perceptron_norm = self.new_norm("perceptron_norm", width)
        self.expand = self.new_dense("expand", width, 2 * hidden if architecture.gated else hidden)
        self.contract = self.new_dense("contract", hidden, width)
        self.perceptron_scale = self.zeros("perceptron_gain", width)
        self.built = True

    def transform(self, x: tf.Tensor, dtype: str) -> tf.Tensor:
        """`x` is [images * tokens, width], so that each dense layer is one matrix product."""
        epsilon = self.architecture.epsilon
        attended = self._attend(_norm(x, self.attention_norm, epsilon), dtype)
        change = _dense(attended, self.attention_output, dtype)
        x += tf.cast(change, tf.float32) * self.attention_scale

        hidden = _dense(_norm(x, self.perceptron_norm, epsilon), self.expand, dtype)
        if self.architecture.gated:
            gate, value = tf.split(hidden, 2, axis=-1)
            hidden = gate * tf.sigmoid(gate) * value
        else:
            hidden = 0.5 * hidden * (1 + tf.math.erf(hidden * 0.5**0.5))  # GELU
        change = _dense(hidden, self.contract, dtype)
        return x + tf.cast(change, tf.float32) * self.perceptron_scale

    def _attend(self, x: tf.Tensor, dtype: str) -> tf.Tensor:
        width, heads = self.architecture.width, self.architecture.heads
        tokens = self.architecture.leading_tokens + self.architecture.patches
        projected = _dense(x, self.query_key_value, dtype)
        projected = tf.reshape(projected, [-1, tokens, 3, heads, width // heads])
        query, key, value = tf.unstack(tf.transpose(projected, [2, 0, 3, 1, 4]), 3)
        scores = tf.matmul(query * (width // heads) ** -0.5, key, transpose_b=True)
        mixed = tf.matmul(tf.nn.softmax(scores), value)  # [images, heads, tokens, width / heads]
        return tf.reshape(tf.transpose(mixed, [0, 2, 1, 3]), [-1, width])


@register
class Transformer(_Weighted):
    """Pixels in [0, 255] to features: the class token, and patch statistics at three depths."""

    gains_from_xla = True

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

    def call(self, pixels: tf.Tensor) -> tf.Tensor:
        return self.encode(pixels, self.compute_dtype)

    def encode(self, pixels: tf.Tensor, precision: str) -> tf.Tensor:
        sizes = self.architecture

        def by_image(x: tf.Tensor) -> tf.Tensor:
            return tf.reshape(x, [-1, sizes.leading_tokens + sizes.patches, sizes.width])

        x = self._embed(pixels)
        middle = []
        for number, block in enumerate(self.blocks, 1):
            x = block.transform(x, precision)
            for _ in range(middle_blocks(sizes.depth).count(number)):
                middle += mean_and_deviation(by_image(x)[:, sizes.leading_tokens :])
        x = by_image(_norm(x, self.final_norm, sizes.epsilon))
        final = [x[:, 0], *mean_and_deviation(x[:, sizes.leading_tokens :])]
        return tf.concat([*final, *middle], axis=1)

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
