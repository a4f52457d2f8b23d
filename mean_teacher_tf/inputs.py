"""What a recipe's network is fed: standardised pixels, or a frozen backbone's cached features."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass

import keras
import numpy as np
import tensorflow as tf
from PIL import Image

from mean_teacher_tf import atomic, augment
from mean_teacher_tf.config import Config
from mean_teacher_tf.data import cache
from mean_teacher_tf.data.examples import Examples, Rows, digest, hex_digest, spread
from mean_teacher_tf.networks import pretrained
from mean_teacher_tf.networks.standardize import STANDARDIZERS, ZCA

MOST_FOR_STATISTICS = 50_000


@dataclass(frozen=True)
class Inputs:
    config: Config
    pixel_shape: tuple[int, ...]
    train: Rows  # what batches are drawn from
    standardize: keras.Layer
    view: augment.Augment | augment.PickFeatures

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one input to the network."""
        return self.train.shape[-1:] if self.config.frozen else self.pixel_shape

    def mirrored_view(self) -> augment.View:
        """`view` with its weights copied into the current strategy: XLA reads only local ones."""
        layer = type(self.standardize).from_config(self.standardize.get_config())
        layer.build((None, *self.shape))
        layer.set_weights(self.standardize.get_weights())
        return dataclasses.replace(self.view, standardize=layer)

    def plain(self, examples: Examples) -> Rows:
        """`examples` as they go into `standardize`, without augmentation."""
        return plain_features(self.config, examples) if self.config.frozen else examples.images

    def classifier(self, network: keras.Model) -> keras.Sequential:
        """One model from pixels to probabilities: the one that is saved and served."""
        encoder = [_encoder(self.config, self.pixel_shape)] if self.config.frozen else []
        return keras.Sequential(
            [
                keras.Input(self.pixel_shape, dtype="uint8"),
                *encoder,
                self.standardize,
                network,
                keras.layers.Softmax(),
            ],
            name="teacher",
        )


def prepare(config: Config, train: Examples) -> Inputs:
    pixel_shape = train.images.shape[1:]
    if config.frozen:
        rows = _features(config, train, 1 + config.feature_views)
        layer = _fitted("channel", Rows(rows.parts, rows.index[:, 0]), train.digests)
        return Inputs(config, pixel_shape, rows, layer, augment.PickFeatures(config.noise, layer))

    if config.finetune:  # the backbone standardises pixels in its own way
        layer = keras.layers.Rescaling(1.0, dtype="float32")
    else:
        layer = _fitted(config.standardize, train.images, train.digests)
    view = augment.Augment(
        flip=config.flip and not config.shared_flip,
        shift=config.shift,
        rotate=config.rotate,
        zoom=config.zoom,
        noise=config.noise,
        strong=config.strong_augment,
        standardize=layer,
    )
    return Inputs(config, pixel_shape, train.images, layer, view)


def _fitted(kind: str, rows: Rows, digests: np.ndarray) -> keras.Layer:
    layer = STANDARDIZERS[kind](name="standardize")
    layer.build((None, *rows.shape[1:]))
    values = int(np.prod(rows.shape[1:]))
    # Means need far fewer images than a covariance does.
    most = MOST_FOR_STATISTICS if isinstance(layer, ZCA) else max(256, 2**24 // values)
    sample = spread(len(rows), most)
    batches = rows.take(sample).batches(max(1, 2**23 // values))
    if isinstance(layer, ZCA):  # slow to fit, so it is cached
        file = cache.folder() / f"{kind}-{hex_digest(digests[sample].tobytes())}.npz"
        if not file.exists():
            layer.adapt(batches)
            with atomic.writing(file) as partial:
                np.savez(partial, *layer.get_weights())
        with np.load(file) as arrays:
            layer.set_weights(list(arrays.values()))
    elif layer.weights:
        layer.adapt(batches)
    return layer


def _encoder(config: Config, pixel_shape: tuple[int, ...]) -> pretrained.Encoder:
    return pretrained.frozen_encoder(config.backbone, pixel_shape[0])


def plain_features(config: Config, examples: Examples) -> Rows:
    """The frozen backbone's features of each image: [count, size]."""
    rows = _features(config, examples, 1)
    return Rows(rows.parts, rows.index[:, 0])


def _features(config: Config, examples: Examples, views: int) -> Rows:
    """Features [count, views, size] of the plain image and its crops, computed once per picture."""
    shape = examples.images.shape[1:]
    encoder = _encoder(config, shape)
    names = [b"plain"] + [f"crop {view} {config.flip}".encode() for view in range(1, views)]
    keys = np.array([digest(d.tobytes(), n) for d in examples.digests for n in names], np.uint64)

    def compute(todo: np.ndarray) -> Iterator[np.ndarray]:
        signature = [tf.TensorSpec((None, *shape), tf.uint8)]
        encode = tf.function(encoder, input_signature=signature, autograph=False)
        for start in range(0, len(todo), 16):
            some = todo[start : start + 16]
            pixels = examples.images[some // views]
            for i in np.flatnonzero(some % views):
                pixels[i] = _crop(pixels[i], np.random.default_rng(keys[some[i]]), config.flip)
            yield from encode(pixels).numpy()

    size = encoder.compute_output_shape((1, *shape))[-1]
    store = cache.Store(f"features-{pretrained.identity(config.backbone)}", (size,), np.float32)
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
