"""What a backbone provides: an embedding, feature maps, and which of its weights train."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf

CELLS = 4  # dense features also hold each patch's pixels: all, or CELLS x CELLS averages of them
PIXEL_CHANNELS = CELLS * CELLS * 3
MIDDLE_DEPTHS = (1 / 2, 3 / 4)  # the intermediate layers that are used, as fractions of the depth
USUAL_BLOCKS = 12


@dataclass(frozen=True)
class BackboneSpec:
    name: str  # the value of --backbone
    image_size: int
    mixed: bool = True  # whether the whole embedding is wanted, or only its first part
    dense: bool = False  # whether features are wanted for each patch, or for the whole image
    all_pixels: bool = False  # whether those for a patch end in all of its pixels


class Backbone(keras.layers.Layer):
    """Maps pixels in [0, 255] to an embedding [images, size], or if `dense` to a grid of features.

    A subclass gives `feature_maps`, or only `embedding` if it cannot segment. Both take `images`,
    which are pixels * scale + offset, with one scale and one offset for each colour.
    """

    part_sizes: tuple[int, ...]  # of the embedding's parts
    stride: int | None = None  # pixels to a cell of the feature maps. Segmentation needs it.
    gains_from_xla = False

    def __init__(
        self,
        scale: Sequence[float] = (1 / 255,) * 3,
        offset: Sequence[float] = (0.0,) * 3,
        mixed: bool = True,
        dense: bool = False,
        all_pixels: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"name": "backbone"} | kwargs | {"autocast": False})
        self.scale, self.offset, self.mixed, self.dense = tuple(scale), tuple(offset), mixed, dense
        self.all_pixels = all_pixels

    @property
    def pixel_channels(self) -> int:
        """How many of the last channels of its dense features are pixels."""
        return 3 * (self.stride or 1) ** 2 if self.all_pixels else PIXEL_CHANNELS

    def members(self) -> Sequence[Backbone]:
        """The backbones that it is made of. Each one's features are cached on their own."""
        return [self]

    def feature_maps(self, images: tf.Tensor, precision: str, training: bool) -> list[tf.Tensor]:
        """Some layers' activations [images, rows, columns, channels], the last layer first."""
        raise NotImplementedError

    def embedding(self, images: tf.Tensor, precision: str, training: bool) -> list[tf.Tensor]:
        """Vectors [images, size], called parts. The first should describe the image best."""
        maps = self.feature_maps(images, precision, training)
        return [part for each in maps for part in mean_and_deviation(each)]

    def set_trainable_fraction(self, fraction: float) -> None:
        """Freeze all but this fraction of the weight arrays, counted from the output."""
        weights = self.trainable_weights
        for weight in weights[: len(weights) - max(1, round(fraction * len(weights)))]:
            weight.trainable = False

    def weights_by_depth(self) -> list[list[keras.Variable]]:
        """Each block's weights, from the output back. By default, equal shares count as blocks."""
        weights = self.weights[::-1]
        shares = np.array_split(range(len(weights)), USUAL_BLOCKS)
        return [[weights[i] for i in share] for share in shares]

    def drop_patches(self, rate: float) -> None:
        """In training, leave out this fraction of the patch tokens, if it can do without them."""

    def build(self, shape: tuple[int, ...]) -> None:
        parts = _traced(lambda images: self.embedding(images, "float32", False), shape)
        self.part_sizes = tuple(part.shape[-1] for part in parts[: None if self.mixed else 1])

    def call(self, pixels: tf.Tensor, training: bool = False) -> tf.Tensor:
        return self.encode(pixels, self.compute_dtype, training)

    def encode(self, pixels: tf.Tensor, precision: str, training: bool = False) -> tf.Tensor:
        pixels = tf.cast(pixels, tf.float32)
        images = pixels * self.scale + self.offset  # which also turns one grey channel into three
        if self.dense:
            maps = self.feature_maps(images, precision, training)
            by_patch = tf.nn.space_to_depth if self.all_pixels else _pixel_cells
            return tf.concat([*maps, by_patch(pixels, self.stride)], axis=3)
        return tf.concat(self.embedding(images, precision, training)[: len(self.part_sizes)], 1)

    def compute_output_shape(self, shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        if self.dense:
            return shape[0], *_traced(lambda x: self.encode(x, "float32"), shape).shape[1:]
        return shape[0], sum(self.part_sizes)

    def get_config(self) -> dict[str, Any]:
        own = {"scale": self.scale, "offset": self.offset, "mixed": self.mixed, "dense": self.dense}
        return super().get_config() | own | {"all_pixels": self.all_pixels}


def middle_blocks(depth: int) -> list[int]:
    """The blocks of a transformer, counted from 1, whose outputs are used besides the last."""
    return [max(1, round(fraction * depth)) for fraction in MIDDLE_DEPTHS]


def mean_and_deviation(activations: tf.Tensor) -> list[tf.Tensor]:
    """Each channel's mean and standard deviation over the patch tokens, or over a feature map."""
    axes = list(range(1, len(activations.shape) - 1))
    mean, variance = tf.nn.moments(tf.cast(activations, tf.float32), axes)
    return [mean, tf.sqrt(variance + 1e-12)]


def _pixel_cells(pixels: tf.Tensor, stride: Any) -> tf.Tensor:
    """Each patch's pixels, averaged into its cells by one matrix product."""
    along = np.repeat(np.eye(CELLS), stride, axis=0).reshape(stride, CELLS, CELLS).sum(1) / stride
    matrix = np.kron(np.kron(along, along), np.eye(3)).astype(np.float32)
    patches = tf.nn.space_to_depth(pixels, stride)
    cells = tf.matmul(tf.reshape(patches, [-1, patches.shape[-1]]), matrix)
    return tf.reshape(cells, [-1, *patches.shape[1:3], PIXEL_CHANNELS])


def _traced(function: Any, shape: tuple[int | None, ...]) -> Any:
    """Its symbolic outputs for RGB images of this height and width."""
    images = tf.TensorSpec((None, *shape[1:3], 3))
    return tf.function(function, autograph=False).get_concrete_function(images).structured_outputs
