"""One image file to pixels. `exporting/decode.py` does the same inside the exported graph."""

import collections
import os
import warnings
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, UnidentifiedImageError

pillow_heif.register_heif_opener()
# Pillow's own warnings are about metadata, or about a limit below the one that is enforced here.
warnings.filterwarnings("ignore", module=r"PIL\.")

MAX_PIXELS = 120_000_000
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff"}
    | {".heic", ".heif", ".hif"}
)
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "HEIF")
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


@dataclass(frozen=True)
class Frame:
    """How a picture of any proportions becomes an array."""

    shape: tuple[int, ...]  # height, width, channels
    framing: str = "crop"  # "stretch" keeps the whole picture, and "crop" its central square


class Unreadable(Exception):
    """The message says why."""


def read(path: str, frame: Frame) -> np.ndarray:
    """The upright picture, on white, as uint8."""
    shape = frame.shape
    try:
        with Image.open(path, formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Unreadable(_TOO_LARGE)
            # JPEG decodes several times faster at a fraction of its size.
            draft = image.draft(None, (2 * shape[1], 2 * shape[0]))
            image.load()
            square = fit(_flatten(image), frame, draft[1][2:] if draft else None)
            turn = _UPRIGHT.get(_orientation(image))
    except Image.DecompressionBombError:
        raise Unreadable(_TOO_LARGE) from None
    except UnidentifiedImageError:
        raise Unreadable("not a JPEG, PNG, WebP, BMP, GIF, TIFF or HEIC image") from None
    except Exception as error:  # a damaged file can make a decoder raise anything
        raise Unreadable(getattr(error, "strerror", None) or str(error).strip()) from error
    return np.asarray(square if turn is None else square.transpose(turn)).reshape(shape)


def fit(image: Image.Image, frame: Frame, extent: tuple[float, ...] | None = None) -> Image.Image:
    """Scale `image` into the frame. A reduced JPEG's `extent` is fractional."""
    width, height = extent or image.size
    box = (0.0, 0.0, float(width), float(height))
    if frame.framing == "crop":
        side = min(width, height)
        box = ((width - side) / 2, (height - side) / 2, (width + side) / 2, (height + side) / 2)
    rows, columns, channels = frame.shape
    square = image.resize((columns, rows), Image.Resampling.BILINEAR, box)
    return square.convert("RGB" if channels == 3 else "L")


def _flatten(image: Image.Image) -> Image.Image:
    """Eight-bit RGB, with anything transparent laid on white."""
    if image.mode in ("I", "F"):
        raise Unreadable("signed, 32-bit or floating-point pixels have no fixed range")
    if image.mode.startswith("I;16"):  # Pillow's own conversion clips these
        deep = np.asarray(image)
        grey = np.where(deep == image.info.get("transparency", -1), 255, deep >> 8)
        image = Image.fromarray(grey.astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _orientation(image: Image.Image) -> int:
    """The EXIF block's orientation. TIFF and HEIC are already upright once loaded."""
    exif = Image.Exif()
    try:
        exif.load(image.info.get("exif") or b"")
        return int(exif.get(ExifTags.Base.Orientation, 1))
    except Exception:  # a damaged EXIF block does not spoil the picture
        return 1


def read_all(paths: Iterable[str], frame: Frame) -> Iterator[np.ndarray | Unreadable]:
    """`read` each file, in order, on every core and only a little ahead of the consumer."""

    def attempt(path: str) -> np.ndarray | Unreadable:
        try:
            return read(path, frame)
        except Unreadable as problem:
            return problem

    workers = min(os.cpu_count() or 1, 16)
    ahead: collections.deque[Future] = collections.deque()
    with ThreadPoolExecutor(workers) as pool:
        for path in paths:
            ahead.append(pool.submit(attempt, path))
            if len(ahead) > 8 * workers:
                yield ahead.popleft().result()
        yield from (future.result() for future in ahead)
