"""Running a frozen backbone once for each image, and keeping its features on disk."""

import functools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import tensorflow as tf

from mean_teacher_tf.augment import crop
from mean_teacher_tf.backbones.interface import Backbone, BackboneSpec
from mean_teacher_tf.backbones.loading import combined, load_backbone
from mean_teacher_tf.base import cache
from mean_teacher_tf.base.hashing import digest, hex_digest
from mean_teacher_tf.base.lazy_array import LazyArray, OnDemand
from mean_teacher_tf.data.dataset import Examples
from mean_teacher_tf.engine import devices
from mean_teacher_tf.recipes.paths import backbone_identity, backbone_names
from mean_teacher_tf.recipes.schema import ModelConfig

BACKBONES_KEPT = 3  # in memory: a pair, and each of its two
CPU_BATCH, GPU_BATCH = 4, 64
CHUNK_BYTES = 2**25  # of features that wait in memory to be written
MIN_IMAGES_FOR_XLA = 100  # it takes a few seconds to compile a transformer
CROP = crop.RandomCrop((0.35, 0.9))


def backbone_spec(model: ModelConfig, image_size: int, dense: bool) -> BackboneSpec:
    mixed, all_pixels = model.features == "mixed", model.decoder == "pixels"
    return BackboneSpec(model.backbone, image_size, mixed, dense, all_pixels)


def shared_backbone(spec: BackboneSpec) -> Backbone:
    """A frozen backbone never changes, so a run and its baseline share one copy."""
    return _loaded(spec, backbone_identity(spec.name))


@functools.lru_cache(maxsize=BACKBONES_KEPT)
def _loaded(spec: BackboneSpec, identity: str) -> Backbone:
    is_one = len(backbone_names(spec.name)) == 1
    return load_backbone(spec) if is_one else combined(spec, shared_backbone)


def read(
    backbone: Backbone, examples: Examples, precision: str, crops: int = 0, flip: bool = False
) -> LazyArray:
    """Features [images, 1 + crops, ...] of each whole image, and of random crops of it."""
    parts = [_read_one(each, examples, precision, crops, flip) for each in backbone.members()]
    if len(parts) == 1:
        return parts[0]
    rows = [LazyArray(each.parts, each.index.ravel()) for each in parts]
    shape = len(rows[0]), sum(backbone.part_sizes)
    joined = OnDemand(shape, rows[0].dtype, lambda ids: np.hstack([each[ids] for each in rows]))
    return LazyArray((joined,), np.arange(shape[0]).reshape(parts[0].index.shape))


def _read_one(
    backbone: Backbone, examples: Examples, precision: str, crops: int, flip: bool
) -> LazyArray:
    precision = devices.native_precision() if precision == "auto" else precision
    views = 1 + crops
    names = [b"plain"] + [f"crop {view} {flip}".encode() for view in range(1, views)]
    keys = np.array(
        [digest(each.tobytes(), name) for each in examples.digests for name in names], np.uint64
    )

    def read_pixels(positions: np.ndarray) -> np.ndarray:
        pixels = examples.images[positions // views]
        for i in np.flatnonzero(positions % views):
            random = np.random.default_rng(keys[positions[i]])
            cropped = crop.resized(pixels[i], CROP.box(random), len(pixels[i]))
            pixels[i] = cropped[:, ::-1] if flip and random.random() < 0.5 else cropped
        return pixels

    weights, shape = _weights_digest_and_shape(backbone, examples.images.shape[1:])
    name = hex_digest(repr((weights, backbone.mixed, precision)).encode())
    store = cache.Store(f"features-{name}", shape, np.float16 if backbone.dense else np.float32)
    chunk = min(256, 1 + CHUNK_BYTES // store.row_bytes)
    positions = store.fill(
        keys, lambda todo: encode_all(backbone, precision, todo, read_pixels), "Features", chunk
    )
    return store.read(positions.reshape(-1, views))[0]


@functools.lru_cache(maxsize=BACKBONES_KEPT)
def _weights_digest_and_shape(backbone: Backbone, pixel_shape: tuple) -> tuple[str, tuple]:
    """The digest is the same whether the backbone came from a hub or from a saved run."""
    weights = backbone.get_weights() or [type(backbone).__name__]
    arrays = [[*backbone.scale, *backbone.offset], *weights]
    digests = sorted(digest(np.asarray(each).tobytes()) for each in arrays)
    return hex_digest(repr(digests).encode()), backbone.compute_output_shape((1, *pixel_shape))[1:]


def encode_all(
    backbone: Backbone,
    precision: str,
    positions: np.ndarray,
    read_pixels: Callable[[np.ndarray], np.ndarray],
) -> Iterator[np.ndarray]:
    """Each image's features. The next batch is read while this one is encoded."""
    on_gpu = bool(tf.config.list_logical_devices("GPU"))
    size = GPU_BATCH if on_gpu else CPU_BATCH
    # XLA fuses all that lies between the matrix products. A CPU's bfloat16 needs oneDNN's kernels.
    xla_is_faster = backbone.gains_from_xla and (on_gpu or precision == "float32")
    encode = _traced(backbone, precision, xla_is_faster and len(positions) >= MIN_IMAGES_FOR_XLA)
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(read_pixels, positions[:size])
        for start in range(0, len(positions), size):
            pixels = coming.result()
            coming = reader.submit(read_pixels, positions[start + size : start + 2 * size])
            full_batch = np.resize(pixels, (size, *pixels.shape[1:]))  # one shape, one trace
            yield from encode(full_batch).numpy()[: len(pixels)]


@functools.lru_cache(maxsize=2 * BACKBONES_KEPT)
def _traced(backbone: Backbone, precision: str, xla: bool) -> Callable:
    return tf.function(lambda x: backbone.encode(x, precision), jit_compile=xla, autograph=False)
