"""Files with more than 8 bits a value. Sensors often fill only 10, 12 or 14 of their 16."""

import re
import sys

import numpy as np
from PIL import ExifTags, Image, ImageFile

from mean_teacher_tf.data.images import formats

FULL = 16
OUTLIERS = 0.001  # this fraction of an image, such as stuck pixels, may lie above its range
_DEEP_COLOUR = re.compile(r"[RGBAXLa]+;16[BLN]")  # Pillow's names for how a file holds its values


def _tiles(image: Image.Image) -> list[ImageFile._Tile]:
    """How the pixels lie in a file that is not yet loaded."""
    return getattr(image, "tile", [])


def _raw_mode(tile: ImageFile._Tile) -> str:
    return str(tile.args[0] if isinstance(tile.args, tuple) else tile.args)


class SixteenBitImage:
    """Reads all 16 bits of an open file's values, a band of rows at a time."""

    def __init__(self, path: str, image: Image.Image) -> None:
        self.path, self.image, self.low_bytes = path, image, None
        tags = getattr(image, "tag_v2", {})
        # Pillow inverts such files only if they have 8 bits or fewer.
        self.white_is_zero = tags.get(ExifTags.Base.PhotometricInterpretation) == 0
        self.stated_bits = _stated_bits(image)
        if image.mode in ("RGB", "RGBA") and not _raw_mode(_tiles(image)[0]).startswith("LA"):
            self.low_bytes = _low_bytes(path)

    @staticmethod
    def accepts(image: Image.Image) -> bool:
        """Whether a file that is not yet loaded has such values."""
        if image.mode.startswith("I;16") or (image.format, image.mode) == ("PPM", "I"):
            return True
        deep_colour = _tiles(image) and _DEEP_COLOUR.fullmatch(_raw_mode(_tiles(image)[0]))
        return bool(deep_colour) and image.mode in ("RGB", "RGBA")

    def _values(self, box: tuple[int, int, int, int]) -> np.ndarray:
        """uint16 [rows, columns, channels], without alpha."""
        values = np.asarray(self.image.crop(box)).astype(np.uint16)
        if values.ndim == 2:
            return values[..., None]
        low = 0 if self.low_bytes is None else np.asarray(self.low_bytes.crop(box))[..., :3]
        return values[..., :3] << 8 | low

    def bits_used(self, boxes: list[tuple[int, int, int, int]]) -> int:
        """How many bits its values need, or 0 if the file states its own range."""
        if self.stated_bits:
            return 0
        counts = sum(np.bincount(self._values(box).ravel(), minlength=2**FULL) for box in boxes)
        running = np.cumsum(counts)
        used = int(np.searchsorted(running, (1 - OUTLIERS) * running[-1])).bit_length()
        return max(used, _significant_bits(self.path), 8)

    def eight_bits(self, box: tuple[int, int, int, int], set_bits: int) -> Image.Image:
        values = self._values(box)
        levels = np.minimum(values >> ((self.stated_bits or set_bits) - 8), 255).astype(np.uint8)
        if self.white_is_zero:
            levels = 255 - levels
        if values.shape[-1] == 1:
            levels[values == self.image.info.get("transparency", -1)] = 255
            return Image.fromarray(levels[..., 0])
        band = Image.fromarray(levels)
        if self.image.mode == "RGBA":
            band.putalpha(self.image.crop(box).getchannel("A"))
        return band


def _stated_bits(image: Image.Image) -> int | None:
    if image.format == "PPM":  # Pillow stretches any smaller range that it states to 16 bits
        return FULL if any(tile.codec_name != "raw" for tile in _tiles(image)) else None
    tags = getattr(image, "tag_v2", {})
    bits = int(np.max(tags.get(ExifTags.Base.BitsPerSample, FULL)))
    largest = int(np.max(tags.get(ExifTags.Base.MaxSampleValue, 0)))
    return next((each for each in (bits, largest.bit_length()) if 8 < each < FULL), None)


def _significant_bits(path: str) -> int:
    """A PNG's sBIT chunk. Some writers stretch such values to 16 bits, so it is a lower bound."""
    with open(path, "rb") as file:
        header = file.read(4096).partition(b"IDAT")[0]
    chunk = re.search(rb"\0\0\0[\1-\4]sBIT([\1-\20])", header)
    return chunk[1][0] if chunk and header.startswith(b"\x89PNG") else 0


def _low_bytes(path: str) -> Image.Image:
    """Pillow keeps the high bytes of 16-bit colour. With the byte order swapped, the low ones."""
    other_order = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}

    def swapped(tile: ImageFile._Tile) -> ImageFile._Tile:
        mode = _raw_mode(tile)[:-1] + other_order[_raw_mode(tile)[-1]]
        return tile._replace(args=(mode, *tile.args[1:]) if isinstance(tile.args, tuple) else mode)

    with formats.opened(path) as image:
        image.tile = list(map(swapped, image.tile))
        image.load()
    return image
