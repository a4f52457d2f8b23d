"""Running a frozen backbone once per picture, and keeping its features on disk."""

import functools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Self

import numpy as np
import tensorflow as tf
from PIL import Image

from mean_teacher_tf.backbones import loading
from mean_teacher_tf.backbones.hub_backbone import Encoder
from mean_teacher_tf.backbones.vit import Transformer
from mean_teacher_tf.base import cache
from mean_teacher_tf.base.hashing import digest, hex_digest
from mean_teacher_tf.base.lazy_array import LazyArray
from mean_teacher_tf.data.dataset import Examples
from mean_teacher_tf.engine import devices
from mean_teacher_tf.recipes.config import Config
from mean_teacher_tf.recipes.paths import backbone_identity

CPU_BATCH, GPU_BATCH = 4, 64
CHUNK_BYTES = 2**25  # of features that wait in memory to be written
MIN_IMAGES_FOR_XLA = 100  # images: XLA takes a few seconds to compile a transformer


@dataclass(frozen=True)
class FeatureCache:
    backbone: str
    mixed: bool
    precision: str
    flip: bool  # whether crops are mirrored at random
    per_patch: bool = False

    @classmethod
    def from_config(cls, config: Config) -> Self:
        precision = devices.native_precision() if config.precision == "auto" else config.precision
        mixed = config.features == "mixed"
        return cls(config.backbone, mixed, precision, config.flip, config.per_pixel)

    def encoder(self, size: int) -> Encoder | Transformer:
        content = backbone_identity(self.backbone)
        return _shared_encoder(self.backbone, content, size, self.mixed, self.per_patch)

    def shape(self, size: int) -> tuple[int, ...]:
        """Of one image's features."""
        return self.encoder(size).compute_output_shape((1,))[1:]

    def read(
        self, examples: Examples, crops: int = 0, encoder: Encoder | Transformer | None = None
    ) -> LazyArray:
        """Features [count, 1 + crops, ...] of each whole image, and of random crops of it.

        A saved teacher brings its own `encoder`, so that the backbone need not be at hand.
        """
        views = 1 + crops
        encoder = encoder or self.encoder(examples.images.shape[1])
        names = [b"plain"] + [f"crop {view} {self.flip}".encode() for view in range(1, views)]
        keys = np.array(
            [digest(image.tobytes(), name) for image in examples.digests for name in names],
            np.uint64,
        )

        def read_pixels(positions: np.ndarray) -> np.ndarray:
            pixels = examples.images[positions // views]
            for i in np.flatnonzero(positions % views):
                pixels[i] = _crop(pixels[i], np.random.default_rng(keys[positions[i]]), self.flip)
            return pixels

        def compute(todo: np.ndarray) -> Iterator[np.ndarray]:
            return encode_all(encoder, self.precision, todo, read_pixels)

        name = hex_digest(repr((_weights_hash(encoder), self.mixed, self.precision)).encode())
        shape = encoder.compute_output_shape((1,))[1:]
        store = cache.Store(f"features-{name}", shape, np.dtype(encoder.cached_as).type)
        chunk = min(256, 1 + CHUNK_BYTES // store.row_bytes)
        return store.read(store.fill(keys, compute, "Features", chunk).reshape(-1, views))[0]


@functools.lru_cache(maxsize=2)
def _weights_hash(encoder: Encoder | Transformer) -> str:
    """It names the encoder's features, whether the encoder came from a hub or from a run."""
    arrays = [[*encoder.scale, *encoder.offset], *encoder.get_weights()]
    return hex_digest(repr(sorted(digest(np.asarray(each).tobytes()) for each in arrays)).encode())


@functools.lru_cache(maxsize=1)
def _shared_encoder(
    backbone: str, content: str, size: int, mixed: bool, per_patch: bool
) -> Encoder | Transformer:
    """A frozen encoder never changes, so a run and its twin share one, while `content` stays."""
    if per_patch:
        return loading.load_patch_encoder(backbone, size)
    return loading.load_encoder(backbone, size, mixed)


def encode_all(
    encoder: Encoder | Transformer,
    precision: str,
    positions: np.ndarray,
    read_pixels: Callable[[np.ndarray], np.ndarray],
) -> Iterator[np.ndarray]:
    """Each image's features. The next batch is read while this one is encoded."""
    on_gpu = bool(tf.config.list_logical_devices("GPU"))
    size = GPU_BATCH if on_gpu else CPU_BATCH
    # XLA fuses all that lies between the matrix products. A CPU's bfloat16 needs oneDNN's kernels.
    xla_pays = encoder.gains_from_xla and (on_gpu or precision == "float32")
    encode = _traced(encoder, precision, xla_pays and len(positions) >= MIN_IMAGES_FOR_XLA)
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(read_pixels, positions[:size])
        for start in range(0, len(positions), size):
            pixels = coming.result()
            coming = reader.submit(read_pixels, positions[start + size : start + 2 * size])
            full_batch = np.resize(pixels, (size, *pixels.shape[1:]))  # one shape, one trace
            yield from encode(full_batch).numpy()[: len(pixels)]


@functools.lru_cache(maxsize=2)
def _traced(encoder: Encoder | Transformer, precision: str, xla: bool) -> Callable:
    return tf.function(
        lambda pixels: encoder.encode(pixels, precision), jit_compile=xla, autograph=False
    )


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
