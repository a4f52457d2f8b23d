"""Reading one mask file, before it is known what its values mean.

A colour is one number: 0xRRGGBB, with how transparent it is in the byte above.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

import numpy as np
from PIL import Image

from mean_teacher_tf.base import parallel
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.base.hashing import digest
from mean_teacher_tf.data.images import decode

MAX_PIXELS = 30_000_000
GREY = 0x010101  # times a grey level, this gives its colour
TRANSPARENT = 0xFF000000
UNUSED = -1
BLUR_ADVICE = (
    "It was probably blurred by resizing, or saved as a JPEG. Save it as a PNG, and resize it "
    "only by nearest neighbour."
)
_pixel_budget = parallel.Budget(MAX_PIXELS)


@dataclass(frozen=True)
class MaskSummary:
    """All that is needed of a mask to decide what the masks' values mean."""

    colours: np.ndarray  # for each of 256 indices, its colour or UNUSED
    is_solid: np.ndarray  # for each index, whether it fills some square of 3 by 3 pixels
    has_palette: bool
    size: tuple[int, int]  # width and height, as stored
    orientation: int  # its own, from EXIF; 0 if it states none
    digest: int  # a hash of its indices

    ROW_SHAPE = (2 * 256 + 5,)

    @property
    def indices(self) -> list[int]:
        return np.flatnonzero(self.colours != UNUSED).tolist()

    def as_row(self) -> np.ndarray:
        facts = [self.has_palette, *self.size, self.orientation, self.digest]
        return np.concatenate([self.colours, self.is_solid, facts])

    @classmethod
    def from_row(cls, row: np.ndarray) -> "MaskSummary":
        has_palette, width, height, *rest = row[512:].tolist()
        return cls(row[:256], row[256:512] > 0, bool(has_palette), (width, height), *rest)


def read(path: str) -> np.ndarray:
    """The mask as stored, with a uint8 index for each pixel."""
    with _opened(path) as image:
        return _indexed(path, image)[0]


def summarize(path: str) -> MaskSummary:
    with _opened(path) as image:
        indices, colours = _indexed(path, image)
        return MaskSummary(
            np.where(_occurring(indices), np.resize(colours, 256), UNUSED),
            _solid(indices),
            image.mode == "P",
            image.size,
            decode.orientation(image, unstated=0),
            digest(repr(image.size).encode(), indices.tobytes()) // 2,  # it must fit an int64
        )


@contextmanager
def _opened(path: str) -> Iterator[Image.Image]:
    try:
        with decode.opened(path) as image:
            _check(path, image)
            with _pixel_budget.borrowed(image.width * image.height), closing(image):
                yield image
    except decode.Unreadable as reason:
        raise UserError(f"The mask {path} cannot be read: {reason}.") from None


def _check(path: str, image: Image.Image) -> None:
    if image.format in ("JPEG", "MPO"):
        raise UserError(f"The mask {path} is a JPEG, which blurs its values. Save it as a PNG.")
    if image.width * image.height > MAX_PIXELS:
        raise UserError(
            f"The mask {path} is larger than the limit of {MAX_PIXELS // 10**6} megapixels. "
            "Cut it and its image into tiles."
        )


def _indexed(path: str, image: Image.Image) -> tuple[np.ndarray, np.ndarray]:
    greys = np.arange(256) * GREY
    if image.mode == "P":
        palette = np.zeros((256, 3), np.int64)
        listed = np.reshape(image.getpalette() or [], (-1, 3))
        palette[: len(listed)] = listed
        return np.asarray(image), palette @ [2**16, 2**8, 1]
    if image.mode in ("1", "L"):
        return np.asarray(image.convert("L")), greys
    if image.mode.startswith(("I", "F")):
        levels = np.asarray(image)
        if levels.max() > 255 and not (levels % 257).any():  # 8 bits that were stretched to 16
            levels = levels // 257
        if levels.min() < 0 or levels.max() > 255 or (levels % 1).any():
            raise UserError(f"The mask {path} has values that are not whole numbers up to 255.")
        return levels.astype(np.uint8), greys

    red, green, blue, alpha = np.moveaxis(np.asarray(image.convert("RGBA")), -1, 0)
    pixels = np.stack([blue, green, red, 255 - alpha], axis=-1).view("<u4")[..., 0]
    pixels[alpha == 0] = TRANSPARENT
    colours = np.unique(pixels)
    if len(colours) > 256:
        raise UserError(f"The mask {path} has {len(colours):,} colours. {BLUR_ADVICE}")
    return np.searchsorted(colours, pixels).astype(np.uint8), colours.astype(np.int64)


def _occurring(indices: np.ndarray) -> np.ndarray:
    found = np.zeros(256, bool)
    found[indices] = True
    return found


def _solid(indices: np.ndarray) -> np.ndarray:
    middle = indices[:, 1:-1]
    in_a_row = (middle == indices[:, :-2]) & (middle == indices[:, 2:])
    centre = middle[1:-1]
    in_a_column = (centre == middle[:-2]) & (centre == middle[2:])
    return _occurring(centre[in_a_column & in_a_row[:-2] & in_a_row[1:-1] & in_a_row[2:]])
