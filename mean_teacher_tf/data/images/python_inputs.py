"""The images in whatever a Python caller passes: paths, bytes, PIL images, arrays or lists."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from mean_teacher_tf.base.errors import UserError


def flatten(images: Any) -> Iterator[Path | bytes | Image.Image]:
    if isinstance(images, str | os.PathLike):
        yield Path(images).expanduser()
    elif isinstance(images, Image.Image):
        yield images
    elif isinstance(images, bytes | bytearray | memoryview):
        yield bytes(images)
    elif hasattr(images, "read"):
        yield from flatten(images.read())
    elif hasattr(images, "__array__") and np.asarray(images).dtype.kind not in "OUS":
        yield from _as_images(np.asarray(images))
    elif isinstance(images, Iterable):
        for each in images:
            yield from flatten(each)
    else:
        raise UserError(
            f"predict takes paths, bytes, images and arrays, not {type(images).__name__}."
        )


def _as_images(array: np.ndarray) -> Iterator[Image.Image]:
    if array.dtype != np.uint8:
        raise UserError(
            f"An array of pixels must be uint8, from 0 to 255, and this one is {array.dtype}. "
            "For values from 0 to 1, give (255 * x).round().astype('uint8')."
        )
    stack = array if array.ndim == 4 else np.atleast_3d(array)[None]
    if not 2 <= array.ndim <= 4 or stack.shape[-1] not in (1, 3, 4) or 0 in stack.shape[1:]:
        raise UserError(
            f"An array of shape {array.shape} is no image. It must be [height, width], or end in "
            "1, 3 or 4 channels."
        )
    return (Image.fromarray(each[..., 0] if each.shape[-1] == 1 else each) for each in stack)
