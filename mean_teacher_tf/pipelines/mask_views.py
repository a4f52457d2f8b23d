"""Augmenting images together with their masks before a frozen backbone encodes them.

Cached features cannot be cropped, flipped or recoloured, so a fixed set of views is made first.
"""

import dataclasses

import numpy as np
import tensorflow as tf

from mean_teacher_tf.augment import colour, crop
from mean_teacher_tf.base.hashing import digest
from mean_teacher_tf.base.lazy_array import LazyArray, OnDemand
from mean_teacher_tf.data.dataset import Examples
from mean_teacher_tf.data.labels.masks import MaskStore

CROP = crop.RandomCrop((0.25, 1), uniform_side=True)
JITTER = 0.5


def with_views(labeled: Examples, views: int, side: int, flip: bool) -> Examples:
    """Each image, followed by its views. Their masks have this `side`."""
    store = labeled.label_store
    assert isinstance(store, MaskStore)
    source, view = np.divmod(np.arange(len(labeled) * (1 + views)), 1 + views)
    is_jittered = view % 4 >= 2  # half of the flipped views, and half of the others
    digests = labeled.digests[source]
    for i in np.flatnonzero(view):
        name = f"{'jittered' if is_jittered[i] else 'view'} {view[i]} {flip}"
        digests[i] = digest(digests[i].tobytes(), name.encode())

    def cropped(pixels: np.ndarray, i: int, size: int, is_mask: bool) -> np.ndarray:
        box = CROP.box(np.random.default_rng(digests[i])) if view[i] else (0, 0, 1, 1)
        pixels = crop.resized(pixels, box, size, is_mask)
        return pixels[:, ::-1] if flip and view[i] % 2 else pixels

    def image(i: int) -> np.ndarray:
        pixels = cropped(labeled.images[source[i]], i, labeled.images.shape[1], is_mask=False)
        if not is_jittered[i]:
            return pixels
        with tf.device("CPU"):  # every device then gives the same pixels for a digest
            seed = digests[[i]].view(np.int32)
            return np.round(colour.jitter(tf.cast(pixels[None], tf.float32), JITTER, seed)[0])

    masks = [
        cropped(store.masks[each], i, side, True) for i, each in enumerate(labeled.labels[source])
    ]
    store = dataclasses.replace(store, masks=LazyArray.of(np.array(masks)))
    shape = len(source), *labeled.images.shape[1:]
    images = LazyArray.of(OnDemand(shape, np.dtype(np.uint8), lambda ids: map(image, ids)))
    ids = np.arange(len(source), dtype=np.int32)
    return Examples.of(images, ids, digests, labeled.names[source], store)
