"""One image file to pixels. `exporting/graph_decode.py` does the same in an export."""

import io
import math
import os
import re
import stat
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from mean_teacher_tf.base import parallel
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.images import bit_depth, formats, fourth_band
from mean_teacher_tf.data.images.preprocessing import Box, Preprocessing
from mean_teacher_tf.data.problems import Problem, Problems

MAX_PIXELS = 120_000_000
JPEG_ENDINGS = [filler * 4096 + b"\xff\xd9" for filler in (b"\x00", b"\xb7")]
PIXELS_PER_BAND = 2**21  # a large image is converted in bands, to keep few whole copies of it
_pixel_budget = parallel.Budget(64_000_000)  # pixels, over all threads
# The C library returns blocks this large to the system. Smaller ones would pile up per thread.
Image.core.set_block_size(64 * 2**20)

_TOO_LARGE = f"larger than the limit of {MAX_PIXELS // 10**6} megapixels"
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


# Given an upright image's width and height: the regions to crop, in fractions of those sides.
Boxes = Callable[[int, int], list[Box]]


class Unreadable(Exception):
    """The message says why."""


def read(path: str, preprocessing: Preprocessing) -> np.ndarray:
    """The upright image, on white, as uint8."""
    return read_regions(path, preprocessing)[0]


def read_regions(
    file: str | bytes, preprocessing: Preprocessing, boxes: Boxes | None = None
) -> np.ndarray:
    """`read` for a path or a file's contents, and for several regions of the image at once.

    Without `boxes`, the only region is the one that the framing keeps.
    """
    with _failures_explained():
        if isinstance(file, bytes):
            return _decode("", io.BytesIO(file), preprocessing, boxes)
        try:
            return _decode(file, file, preprocessing, boxes)
        except OSError as error:
            if "truncated" not in str(error) or not _is_jpeg(file):
                raise
        # If only the end marker is missing, any filler before a new one gives the same pixels.
        contents = Path(file).read_bytes()
        ended = [contents + ending for ending in JPEG_ENDINGS]
        first, second = (_decode(file, io.BytesIO(each), preprocessing) for each in ended)
        if not np.array_equal(first, second):
            raise Unreadable("the file is truncated")
        return _decode(file, io.BytesIO(ended[0]), preprocessing, boxes) if boxes else first


def read_in_memory(
    image: bytes | Image.Image, preprocessing: Preprocessing, boxes: Boxes | None = None
) -> np.ndarray:
    """`read_regions` for a file's bytes or a PIL image. Unless that is loaded, both read alike."""
    path = os.fsdecode(getattr(image, "filename", ""))
    try:
        if isinstance(image, bytes):
            with tempfile.TemporaryDirectory() as folder:  # 16-bit colour is read in two passes
                Path(folder, "image").write_bytes(image)
                return read_regions(os.path.join(folder, "image"), preprocessing, boxes)
        if getattr(image, "tile", None) and image.tell() == 0 and os.path.isfile(path):
            return read_regions(path, preprocessing, boxes)
        with _failures_explained():
            image.load()
            return _preprocessed("", image, preprocessing, None, _stored_fractions(image, boxes))
    except Unreadable as reason:
        raise UserError(f"The image cannot be read: {reason}.") from None


def read_all(
    paths: Iterable[str], preprocessing: Preprocessing
) -> Iterator[np.ndarray | Unreadable]:
    """`read` each file, in order."""

    def attempt(path: str) -> np.ndarray | Unreadable:
        try:
            return read(path, preprocessing)
        except Unreadable as problem:
            return Unreadable(str(problem))  # the original's traceback holds the whole image

    return parallel.in_order(attempt, paths)


def bits_used(path: str) -> int:
    """How many bits a 16-bit file's values need. It is 0 for any other file."""
    try:
        with opened(path) as image:
            if not bit_depth.SixteenBitImage.accepts(image):
                return 0
            with _pixel_budget.borrowed(image.width * image.height), closing(image):
                deep = bit_depth.SixteenBitImage(path, image)
                image.load()
                return deep.bits_used(_bands(image))
    except Unreadable:
        return 0  # reading it will say what is wrong


def unused_parts(path: str) -> tuple[bool, bool, bool]:
    """Whether it is a TIFF with more pages, with a fourth band, and with one unlike alpha."""
    if not path.lower().endswith((".tif", ".tiff")) and formats.has_suffix(path):
        return False, False, False
    try:
        with opened(path) as image, _pixel_budget.borrowed(image.width * image.height):
            has_pages = image.format == "TIFF" and getattr(image, "is_animated", False)
            has_band = fourth_band.is_in(image)
            return has_pages, has_band, has_band and not fourth_band.is_alpha(image, "auto")
    except Unreadable:
        return False, False, False


def decoding_problems(path: str, facts: Sequence[int], preprocessing: Preprocessing) -> Problems:
    """What decoding loses of a file, given its `bits_used` followed by its `unused_parts`."""
    (bits, more_pages, has_band, is_unlike_alpha), found = facts, []
    if more_pages:
        found.append(Problem(path, "first page only", "this TIFF has several"))
    if {"auto": is_unlike_alpha, "ignore": has_band}.get(preprocessing.fourth_band):
        reason = "only red, green and blue are read. For transparency, give --fourth_band=alpha"
        found.append(Problem(path, "band unused", reason))
    if bits > preprocessing.bits:
        reason = f"it uses {bits} bits, and the training images use {preprocessing.bits}"
        found.append(Problem(path, "too bright", reason))
    return found


def upright_size(source: str | bytes | Image.Image) -> tuple[int, int]:
    """The width and height of a file or a PIL image, after its EXIF orientation is applied."""
    source = formats.opened(io.BytesIO(source)) if isinstance(source, bytes) else source
    with opened(source) if isinstance(source, str) else nullcontext(source) as image:
        return turned_size(image.size, orientation(image))


def turned_size(size: tuple[int, int], exif_orientation: int) -> tuple[int, int]:
    return size[::-1] if 5 <= exif_orientation <= 8 else size


def upright(image: Image.Image, exif_orientation: int) -> Image.Image:
    turn = _UPRIGHT.get(exif_orientation)
    return image if turn is None else image.transpose(turn)


@contextmanager
def opened(path: str) -> Iterator[ImageFile.ImageFile]:
    """The file, with only its header read. Inside, any failure raises Unreadable."""
    with _failures_explained(), _open(path, path) as image:
        yield image


@contextmanager
def _failures_explained() -> Iterator[None]:
    """Anything that a damaged file makes a decoder raise becomes Unreadable."""
    try:
        yield
    except Unreadable, UserError, MemoryError:
        raise
    except Image.DecompressionBombError:
        raise Unreadable(_TOO_LARGE) from None
    except UnidentifiedImageError:
        raise Unreadable(f"not a {formats.IN_WORDS} image") from None
    except Exception as error:
        reason = getattr(error, "strerror", None) or str(error).strip()
        if re.search(r"out of memory|allocate memory|memory allocation|bad_alloc", reason, re.I):
            raise MemoryError(reason) from error
        raise Unreadable(reason) from error


def _open(path: str, source: str | io.BytesIO) -> ImageFile.ImageFile:
    if path and not stat.S_ISREG(os.stat(path).st_mode):  # opening a pipe would wait for ever
        raise Unreadable("not an ordinary file")
    if os.path.splitext(path)[1].lower() in formats.RAW_SUFFIXES:
        raise Unreadable("a camera's raw file, which must be developed first")
    image = formats.opened(source)
    if image.width * image.height > MAX_PIXELS:
        image.close()
        raise Unreadable(_TOO_LARGE)
    return image


def _is_jpeg(path: str) -> bool:
    with open(path, "rb") as file:
        return file.read(3) == b"\xff\xd8\xff"


def _decode(
    path: str, source: str | io.BytesIO, preprocessing: Preprocessing, boxes: Boxes | None = None
) -> np.ndarray:
    with _open(path, source) as image:
        whole, draft = image.width * image.height, None
        fractions = _stored_fractions(image, boxes)
        if preprocessing.decodes_reduced(image):
            thinnest = 1 if fractions is None else (fractions[:, 2:] - fractions[:, :2]).min()
            draft = image.draft(None, (math.ceil(2 * max(preprocessing.shape[:2]) / thinnest),) * 2)
        needed = whole if image.info.get("progressive") else image.width * image.height
        with _pixel_budget.borrowed(needed), closing(image):
            extent = draft[1][2:] if draft else None
            return _preprocessed(path, image, preprocessing, extent, fractions)


def _stored_fractions(image: Image.Image, boxes: Boxes | None) -> np.ndarray | None:
    """The boxes, which are on the upright image, as they lie on the stored one."""
    if boxes is None:
        return None
    turn, fractions = orientation(image), np.array(boxes(*upright_size(image)), float)
    for sides, flipping_turns in (([0, 2], (2, 3, 6, 7)), ([1, 3], (3, 4, 7, 8))):
        if turn in flipping_turns:
            fractions[:, sides] = 1 - fractions[:, sides[::-1]]
    return fractions[:, [1, 0, 3, 2]] if 5 <= turn <= 8 else fractions


def _preprocessed(
    path: str,
    image: Image.Image,
    preprocessing: Preprocessing,
    extent: tuple[float, ...] | None = None,
    fractions: np.ndarray | None = None,
) -> np.ndarray:
    """A reduced JPEG's `extent` is fractional. `fractions` are the boxes of the regions to crop."""
    flat = _flatten(path, image, preprocessing)
    extent = extent or flat.size  # loading may have turned the image
    sides = np.tile(extent, 2)
    boxes: Any = [preprocessing.box(*extent)] if fractions is None else fractions * sides
    turn = orientation(image)
    squares = (upright(preprocessing.resize(flat, tuple(box)), turn) for box in boxes)
    pixels = (np.atleast_3d(np.asarray(square)) for square in squares)
    return np.fromiter(pixels, np.dtype((np.uint8, preprocessing.shape)), len(boxes))


def _bands(image: Image.Image) -> list[tuple[int, int, int, int]]:
    rows = max(1, PIXELS_PER_BAND // image.width)
    tops = range(0, image.height, rows)
    return [(0, top, image.width, min(top + rows, image.height)) for top in tops]


def _flatten(path: str, image: Image.Image, preprocessing: Preprocessing) -> Image.Image:
    """Eight-bit RGB, with anything transparent laid on white."""
    is_deep = bit_depth.SixteenBitImage.accepts(image)
    deep = preprocessing.sixteen_bit_image(path, image) if is_deep else None
    if image.mode in ("I", "F") and not deep:
        raise Unreadable("signed, 32-bit or floating-point pixels have no fixed range")
    has_fourth_band = fourth_band.is_in(image)
    if has_fourth_band and fourth_band.is_premultiplied(image) and not deep:
        image = fourth_band.as_stored(image, preprocessing.fourth_band)
    formats.load(image)
    is_opaque = has_fourth_band and not fourth_band.is_alpha(image, preprocessing.fourth_band)
    if image.mode == "RGB" and not (deep or image.has_transparency_data):
        return image
    flat = Image.new("RGB", image.size)
    for box in _bands(image):
        band = deep.eight_bits(box, preprocessing.bits) if deep else image.crop(box)
        if band.has_transparency_data and not is_opaque:
            white = Image.new("RGBA", band.size, "white")
            band = Image.alpha_composite(white, band.convert("RGBA"))
        flat.paste(band.convert("RGB"), box)
    return flat


def orientation(image: Image.Image, unstated: int = 1) -> int:
    """The EXIF block's orientation. TIFF and HEIC are already upright once loaded."""
    exif = Image.Exif()
    try:
        exif.load(image.info.get("exif") or b"")
        return int(exif.get(ExifTags.Base.Orientation, unstated))
    except Exception:  # a damaged EXIF block does not spoil the image
        return unstated
