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

GREY = 0x010101  # times a grey level, this gives its colour
TRANSPARENT = 0xFF000000
UNUSED = -1
BLUR_ADVICE = "Save masks as PNG, and resize them only by nearest neighbour."
INSTANCE_ADVICE = "To learn objects against background, give --mask_values=instances."
LINES_SAMPLED = 512
MAX_RAMP_WIDTH = 3  # pixels
JPEG_NOISE = 24  # levels
_pixel_budget = parallel.Budget(30_000_000)


@dataclass(frozen=True)
class MaskSummary:
    """All that is needed of a mask to decide what the masks' values mean."""

    colours: np.ndarray  # for each of 256 indices, its colour or UNUSED
    is_solid: np.ndarray  # for each index, whether it fills some square of 3 by 3 pixels
    has_palette: bool
    size: tuple[int, int]  # width and height, as stored
    orientation: int  # its own, from EXIF; 0 if it states none
    digest: int  # a hash of its indices
    # Counted along rows and columns:
    borders: int  # changes of index
    jumps: int  # those between two wide areas, by more than 1
    ramps: int  # thin bands whose index lies between those on either side

    ROW_SHAPE = (2 * 256 + 8,)

    @property
    def indices(self) -> list[int]:
        return np.flatnonzero(self.colours != UNUSED).tolist()

    def as_row(self) -> np.ndarray:
        facts = [self.has_palette, *self.size, self.orientation, self.digest]
        facts += [self.borders, self.jumps, self.ramps]
        return np.concatenate([self.colours, self.is_solid, facts])

    @classmethod
    def from_row(cls, row: np.ndarray) -> MaskSummary:
        has_palette, width, height, *rest = row[512:].tolist()
        return cls(row[:256], row[256:512] > 0, bool(has_palette), (width, height), *rest)


def read(path: str, as_instances: bool = False) -> np.ndarray:
    """The mask as stored, with a uint8 index for each pixel. Instances all become 255."""
    with _opened(path) as image:
        return _indexed(path, image, as_instances)[0]


def summarize(path: str, as_instances: bool = False) -> MaskSummary:
    with _opened(path) as image:
        indices, colours = _indexed(path, image, as_instances)
        return MaskSummary(
            np.where(_occurring(indices), np.resize(colours, 256), UNUSED),
            _solid(indices),
            image.mode == "P" and not as_instances,
            image.size,
            decode.orientation(image, unstated=0),
            digest(repr(image.size).encode(), indices.tobytes()) // 2,  # it must fit an int64
            *(_border_counts(indices) + _border_counts(indices.T)).tolist(),
        )


def looks_like_a_mask(path: str) -> bool:
    """Whether it has few values, or mostly flat areas, as no photo does."""
    try:
        with decode.opened(path) as image:
            size = min(image.width, LINES_SAMPLED), min(image.height, LINES_SAMPLED)
            greys = np.asarray(image.resize(size, Image.Resampling.NEAREST).convert("F"))
            is_jpeg = image.format == "JPEG"
    except decode.Unreadable:
        return False
    if is_jpeg:
        return bool(np.mean((greys < JPEG_NOISE) | (greys > 255 - JPEG_NOISE)) > 0.9)
    return len(np.unique(greys)) <= 32 or bool(np.mean(greys[:, 1:] == greys[:, :-1]) > 0.8)


@contextmanager
def _opened(path: str) -> Iterator[Image.Image]:
    try:
        with (
            decode.opened(path) as image,
            _pixel_budget.borrowed(image.width * image.height),
            closing(image),
        ):
            yield image
    except decode.Unreadable as reason:
        raise UserError(f"The mask {path} cannot be read: {reason}.") from None


def _indexed(path: str, image: Image.Image, as_instances: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's index, and each index's colour."""
    greys = np.arange(256) * GREY
    if image.format in ("JPEG", "MPO"):
        return _two_valued(path, image)
    if as_instances:
        if "A" in image.getbands() and image.getextrema()[-1] == (0, 255):
            image = image.getchannel("A")
        values = np.asarray(image.convert("RGB") if len(image.getbands()) > 1 else image)
        return np.where(np.atleast_3d(values).any(-1), np.uint8(255), np.uint8(0)), greys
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
            raise _too_many(path, "values that are not whole numbers up to 255")
        return levels.astype(np.uint8), greys

    found = np.unique(np.concatenate([_distinct(band) for band in _colour_bands(image)]))
    if len(found) > 256:
        raise _too_many(path, f"{len(found):,} colours")
    bands = [np.searchsorted(found, band).astype(np.uint8) for band in _colour_bands(image)]
    return np.concatenate(bands), found.astype(np.int64)


def _too_many(path: str, what: str) -> UserError:
    return UserError(
        f"The mask {path} has {what}, so it is blurred or is an instance mask. {BLUR_ADVICE} "
        f"{INSTANCE_ADVICE}"
    )


def _colour_bands(image: Image.Image) -> Iterator[np.ndarray]:
    """Each pixel's colour, a few rows at a time."""
    rows = max(1, decode.PIXELS_PER_BAND // image.width)
    for top in range(0, image.height, rows):
        band = image.crop((0, top, image.width, min(top + rows, image.height))).convert("RGBA")
        pixels = np.frombuffer(band.tobytes("raw", "BGRA"), "<u4") ^ np.uint32(TRANSPARENT)
        yield np.minimum(pixels, np.uint32(TRANSPARENT)).reshape(band.height, -1)


def _distinct(colours: np.ndarray) -> np.ndarray:
    """Only the starts of runs are sorted, which is far quicker for flat areas."""
    flat = colours.ravel()
    return np.unique(np.append(flat[:1], flat[1:][flat[1:] != flat[:-1]]))


def _two_valued(path: str, image: Image.Image) -> tuple[np.ndarray, np.ndarray]:
    """A JPEG's noise can be taken out if it shows white, or one pure colour, on black."""
    pixels = np.asarray(image.convert("RGB"))
    is_object = np.maximum(np.maximum(pixels[..., 0], pixels[..., 1]), pixels[..., 2]) > 127
    some, on_object = pixels[::2, ::2].astype(np.int16), is_object[::2, ::2]
    colour = np.int16(255) * (
        some[on_object].mean(0) > 127 if on_object.any() else np.ones(3, bool)
    )
    is_off = np.abs(some - on_object[..., None] * colour).max(-1) > JPEG_NOISE
    if _solid(is_off.view(np.uint8))[1] or (some.any() and not is_object.any()):
        raise UserError(
            f"The mask {path} is a JPEG, which blurs any values but black and white. Save it as "
            "a PNG."
        )
    return is_object.view(np.uint8), np.array([0, colour @ [2**16, 2**8, 1]])


def _occurring(indices: np.ndarray) -> np.ndarray:
    return np.array(Image.fromarray(indices.reshape(1, -1)).histogram() or [0] * 256) > 0


def _solid(indices: np.ndarray) -> np.ndarray:
    middle = indices[:, 1:-1]
    in_a_row = (middle == indices[:, :-2]) & (middle == indices[:, 2:])
    centre = middle[1:-1]
    in_a_column = (centre == middle[:-2]) & (centre == middle[2:])
    return _occurring(centre[in_a_column & in_a_row[:-2] & in_a_row[1:-1] & in_a_row[2:]])


def _border_counts(indices: np.ndarray) -> np.ndarray:
    """The borders, jumps and ramps of `MaskSummary`, along a sample of the rows."""
    flat = indices[:: len(indices) // LINES_SAMPLED + 1].ravel()
    starts = np.flatnonzero(np.diff(flat.astype(np.int16), prepend=-1))
    is_thin = np.diff(starts, append=len(flat)) <= MAX_RAMP_WIDTH
    changes = np.diff(flat[starts].astype(int))
    jumps = (np.abs(changes) > 1) & ~is_thin[1:] & ~is_thin[:-1]
    ramps = is_thin[1:-1] & (changes[1:] * changes[:-1] > 0)
    return np.array([len(changes), jumps.sum(), ramps.sum()])
