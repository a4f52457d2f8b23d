"""Which image formats are read, and opening a file as one of them."""

import os
import warnings
from typing import Any, BinaryIO

from PIL import Image, ImageFile

# Pillow's own warnings are about metadata, or about a limit below the one that we enforce.
warnings.filterwarnings("ignore", module=r"PIL\.")

IN_WORDS = "JPEG, PNG, WebP, AVIF, HEIC, TIFF, BMP, GIF or PNM"
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "AVIF", "HEIF", "PPM")
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff"}
    | {".heic", ".heif", ".hif", ".avif", ".pnm", ".ppm", ".pgm", ".pbm"}
)
# Many cameras' raw files pass for a TIFF, of which only a small preview would be read.
RAW_SUFFIXES = frozenset({".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf", ".rw2", ".pef"})
# Image formats that are not read. Such files are reported.
UNREAD_SUFFIXES = RAW_SUFFIXES | {".jxl", ".jp2", ".j2k", ".svg", ".psd", ".dcm", ".exr", ".hdr"}
UNREAD_SUFFIXES |= {".tga", ".pcx", ".dds", ".fits", ".raw"}
_HEIF_BRANDS = b"heic heix heim heis hevc hevx hevm hevs mif1 msf1".split()


def _is_heif(start: bytes) -> bool:
    return start[4:8] == b"ftyp" and start[8:12] in _HEIF_BRANDS


def _open_heif(*arguments: Any) -> ImageFile.ImageFile:
    """pillow-heif's wheels bundle a GPL codec, so it is loaded only for a file that needs it."""
    from pillow_heif import HeifImageFile

    return HeifImageFile(*arguments)


Image.register_open("HEIF", _open_heif, _is_heif)


def has_suffix(name: str) -> bool:
    return os.path.splitext(name)[1].lower() in SUFFIXES


def opened(source: str | BinaryIO) -> ImageFile.ImageFile:
    """The image, of which only the header has been read."""
    return Image.open(source, formats=_FORMATS)


def load(image: Image.Image) -> None:
    """Decode it. Pillow's WebP decoder holds two more copies, which are freed first."""
    if image.format == "WEBP" and not getattr(image, "is_animated", False):
        allocate = image.load_prepare  # type: ignore[attr-defined]
        vars(image)["load_prepare"] = lambda: (vars(image).pop("_decoder", None), allocate())
    try:
        image.load()
    finally:
        vars(image).pop("load_prepare", None)


def is_recognised(path: str) -> bool:
    try:
        opened(path).close()
    except Image.DecompressionBombError, PermissionError:
        return True  # reading it will say what is wrong
    except OSError, ValueError, RuntimeError:
        return False
    return True
