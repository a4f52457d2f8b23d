"""A frozen backbone encodes each image once, and the network is a head on those features."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import keras
import numpy as np
import tensorflow as tf
from PIL import Image

from mean_teacher_tf.base.hashing import digest, hex_digest
from mean_teacher_tf.data import cache
from mean_teacher_tf.data.examples import Examples, Rows
from mean_teacher_tf.networks import pretrained
from mean_teacher_tf.pipelines.interface import Inputs, Pipeline
from mean_teacher_tf.pipelines.statistics import fitted_standardizer
from mean_teacher_tf.recipes.config import Config
from mean_teacher_tf.recipes.paths import backbone_identity
from mean_teacher_tf.views.features import PickFeatures


@dataclass(frozen=True)
class FrozenFeatures(Pipeline):
    backbone: str
    crops: int
    flip: bool
    noise: float

    trains_quickly = True

    @classmethod
    def from_config(cls, config: Config) -> Self:
        return cls(config.backbone, config.feature_views, config.flip, config.noise)

    def prepare(self, train: Examples) -> Inputs:
        rows = self._features(train, 1 + self.crops)
        layer = fitted_standardizer("channel", self.plain(train), train.digests)
        return Inputs(rows, rows.shape[-1:], layer, PickFeatures(self.noise, layer))

    def plain(self, examples: Examples) -> Rows:
        rows = self._features(examples, 1)
        return Rows(rows.parts, rows.index[:, 0])

    def content_vectors(self, examples: Examples) -> Rows:
        return self.plain(examples)

    def embed(self, examples: Examples, teacher: keras.Sequential) -> tuple[np.ndarray, np.ndarray]:
        _encoder, standardize, head, _softmax = teacher.layers
        features = self.plain(examples)[:]
        return features, np.asarray(head(standardize(features)))

    def front_end(self, pixel_shape: tuple[int, ...]) -> list[keras.Layer]:
        return [pretrained.frozen_encoder(self.backbone, pixel_shape[0])]

    def _features(self, examples: Examples, views: int) -> Rows:
        """Features [count, views, size] of the plain image and its crops, computed once."""
        shape = examples.images.shape[1:]
        (encoder,) = self.front_end(shape)
        names = [b"plain"] + [f"crop {view} {self.flip}".encode() for view in range(1, views)]
        keys = np.array(
            [digest(d.tobytes(), n) for d in examples.digests for n in names], np.uint64
        )

        def compute(todo: np.ndarray) -> Iterator[np.ndarray]:
            signature = [tf.TensorSpec((None, *shape), tf.uint8)]
            encode = tf.function(encoder, input_signature=signature, autograph=False)
            for start in range(0, len(todo), 16):
                some = todo[start : start + 16]
                pixels = examples.images[some // views]
                for i in np.flatnonzero(some % views):
                    pixels[i] = _crop(pixels[i], np.random.default_rng(keys[some[i]]), self.flip)
                yield from encode(pixels).numpy()

        size = encoder.compute_output_shape((1, *shape))[-1]
        name = hex_digest(backbone_identity(self.backbone).encode())
        store = cache.Store(f"features-{name}", (size,), np.float32)
        return store.read(store.fill(keys, compute, "Features").reshape(-1, views))[0]


def _crop(pixels: np.ndarray, random: np.random.Generator, flip: bool) -> np.ndarray:
    """A random square of 35% to 90% of the area, scaled back to the full size."""
    size = len(pixels)
    side = size * np.sqrt(random.uniform(0.35, 0.9))
    left, top = random.uniform(0, size - side, 2)
    image = Image.fromarray(pixels.squeeze()).resize(
        (size, size), Image.Resampling.BICUBIC, (left, top, left + side, top + side)
    )
    cropped = np.asarray(image).reshape(pixels.shape)
    return cropped[:, ::-1] if flip and random.random() < 0.5 else cropped
