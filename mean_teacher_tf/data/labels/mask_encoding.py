"""How a data set's masks encode their classes: as greys, palette indices or colours."""

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, PngImagePlugin

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.labels.mask_files import GREY, TRANSPARENT, MaskSummary

IGNORED = 255  # the class number of a pixel that is neither trained on nor scored


@dataclass(frozen=True)
class MaskEncoding:
    kind: str  # "grey", "palette", "colour", or "instances", in which all but 0 is read as 255
    values: Sequence[int]  # for each class: its grey level, palette index or colour
    ignored: Sequence[int] = ()
    palette: Sequence[int] = ()  # 256 colours, for that kind

    @classmethod
    def for_shapes(cls, count: int) -> MaskEncoding:
        """Class indices, with the colours that Pascal VOC gives them."""
        bits = (np.arange(256)[:, None, None] >> (3 * np.arange(3)[:, None] + np.arange(3))) & 1
        colours = (bits << (7 - np.arange(3))[:, None]).sum(1) @ [2**16, 2**8, 1]
        return cls("palette", list(range(count)), [IGNORED], colours.tolist())

    def class_table(self, path: str, summary: MaskSummary) -> np.ndarray:
        """For each index of this file, its class number."""
        class_of = {value: i for i, value in enumerate(self.values)}
        class_of |= dict.fromkeys(self.ignored, IGNORED)
        table = np.full(256, IGNORED, np.uint8)
        for index in summary.indices:
            value = self.value_of(index, int(summary.colours[index]), summary.has_palette)
            if value not in class_of:
                shown = self.value_text(value)
                raise UserError(f"The mask {path} has the value {shown}, which is no known class.")
            table[index] = class_of[value]
        return table

    def value_of(self, index: int, colour: int, has_palette: bool) -> int:
        if self.kind == "palette" and has_palette and self.palette[index] == colour:
            return index
        if self.kind == "palette" and (has_palette or not is_grey(colour)):
            return self.palette.index(colour) if colour in self.palette else colour
        return colour // GREY if self.kind != "colour" and is_grey(colour) else colour

    def levels(self) -> np.ndarray:
        """uint8 [classes, channels]: how each class is written. A palette's indices are greys."""
        values = np.array(self.values)[:, None]
        if self.kind != "colour":
            return values.astype(np.uint8)
        rgba = (values >> [16, 8, 0, 24] & 255) ^ [0, 0, 0, 255]
        return rgba[:, : 4 if (rgba[:, 3] < 255).any() else 3].astype(np.uint8)

    def save(self, mask: np.ndarray, path: Path) -> None:
        """Write class indices in this encoding, as a PNG whose EXIF says that it is upright."""
        levels = self.levels()
        image = Image.fromarray(levels[mask, 0] if levels.shape[1] == 1 else levels[mask])
        if self.kind == "palette":
            image.putpalette((np.array(self.palette)[:, None] >> [16, 8, 0] & 255).ravel().tolist())
        image.save(path, "PNG", exif=_upright_exif())

    def value_text(self, value: int) -> str:
        if self.kind != "colour" and value <= 255:
            return str(value)
        return "transparent" if value == TRANSPARENT else f"#{value:06x}"

    def parse_value(self, text: str) -> int:
        """From 128, "128,0,0", #800000 or transparent."""
        if text.isdecimal():
            return int(text) * (GREY if self.kind == "colour" else 1)
        if text == "transparent" or text.startswith("#"):
            colour = TRANSPARENT if text == "transparent" else int(text[1:], 16)
        else:
            red, green, blue = map(int, re.findall(r"\d+", text))
            colour = red << 16 | green << 8 | blue
        return self.value_of(0, colour, has_palette=True)


def is_grey(colour: int) -> bool:
    return colour < 2**24 and colour % GREY == 0


def _upright_exif() -> Image.Exif:
    """A mask that states no orientation would be turned along with its image."""
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 1
    return exif


def upright_png_chunk() -> bytes:
    chunk = io.BytesIO()
    PngImagePlugin.putchunk(chunk, b"eXIf", _upright_exif().tobytes().removeprefix(b"Exif\0\0"))
    return chunk.getvalue()
