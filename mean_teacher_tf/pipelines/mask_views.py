"""More labelled images from a few: crops, mirror images and other colours, each with its mask.

A frozen backbone's features cannot be cropped or recoloured, so these are made beforehand.
"""

import dataclasses

import numpy as np
from PIL import Image, ImageEnhance

from mean_teacher_tf.base.hashing import digest
from mean_teacher_tf.base.lazy_array import LazyArray, OnDemand
from mean_teacher_tf.data.dataset import Examples
from mean_teacher_tf.data.labels.masks import MaskStore

SMALLEST_CROP = 0.5  # of the side
COLOUR_CHANGE = 0.5  # of brightness, contrast and saturation
HUE_CHANGE = 25  # out of 256


def with_views(labeled: Examples, views: int, side: int, flip: bool) -> Examples:
    """Each image, followed by its views. Their masks have this `side`."""
    label_store = labeled.label_store
    assert isinstance(label_store, MaskStore)
    source, view = np.divmod(np.arange(len(labeled) * (1 + views)), 1 + views)
    keys = [
        digest(labeled.digests[i].tobytes(), f"view {number} {flip}".encode()) if number else whole
        for i, number, whole in zip(source, view, labeled.digests[source].tolist(), strict=True)
    ]

    def moved(pixels: np.ndarray, i: int, size: int, how: Image.Resampling) -> Image.Image:
        image, random = Image.fromarray(pixels), np.random.default_rng(keys[i])
        length = image.width * (random.uniform(SMALLEST_CROP, 1) if view[i] else 1)
        left, top = random.uniform(0, image.width - length, 2)
        image = image.resize((size, size), how, (left, top, left + length, top + length))
        return image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if flip and view[i] % 2 else image

    def picture(i: int) -> np.ndarray:
        pixels = labeled.images[source[i]]
        image = moved(pixels, i, len(pixels), Image.Resampling.BICUBIC)
        is_recoloured = view[i] % 4 >= 2  # half of the mirrored views, and half of the others
        return np.asarray(_recoloured(image, keys[i]) if is_recoloured else image)

    masks = [
        np.asarray(moved(label_store.masks[number], i, side, Image.Resampling.NEAREST))
        for i, number in enumerate(labeled.labels[source])
    ]
    shape = len(source), *labeled.images.shape[1:]
    images = LazyArray.of(OnDemand(shape, np.dtype(np.uint8), lambda ids: map(picture, ids)))
    numbers = np.arange(len(source), dtype=np.int32)
    examples = Examples.of(images, numbers, np.array(keys, np.uint64), labeled.names[source])
    small = dataclasses.replace(label_store, masks=LazyArray.of(np.array(masks)))
    return dataclasses.replace(examples, label_store=small)


def _recoloured(image: Image.Image, key: int) -> Image.Image:
    random = np.random.default_rng([key, 1])
    for enhancer in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color):
        image = enhancer(image).enhance(1 + random.uniform(-COLOUR_CHANGE, COLOUR_CHANGE))
    hue, saturation, value = image.convert("HSV").split()
    turn = int(random.integers(-HUE_CHANGE, HUE_CHANGE + 1))
    turned = hue.point(lambda level: (level + turn) % 256)
    return Image.merge("HSV", [turned, saturation, value]).convert("RGB")
