"""How an image of any size and bit depth becomes a model's square uint8 input."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from mean_teacher_tf.data.images import bit_depth

Box = tuple[float, float, float, float]  # left, top, right, bottom

# The side of each framing's centre crop, as a fraction of the image's shorter side.
CROP_FRACTION = {"crop": 1.0, "inset": 224 / 256}


@dataclass(frozen=True)
class Preprocessing:
    shape: tuple[int, ...]  # height, width, channels
    framing: str = "crop"  # see --framing
    bits: int = bit_depth.FULL  # how many bits the data set's 16-bit files use
    fourth_band: str = "auto"  # see --fourth_band

    @property
    def cache_key(self) -> str:
        return f"{self.framing}-{self.bits}-{self.fourth_band}"

    def box(self, width: float, height: float) -> Box:
        """The region of an image that is kept, in its own pixels. Tiles cover all of it."""
        if self.framing not in CROP_FRACTION:
            return 0.0, 0.0, float(width), float(height)
        side = min(width, height) * CROP_FRACTION[self.framing]
        return (width - side) / 2, (height - side) / 2, (width + side) / 2, (height + side) / 2

    def resize(self, image: Image.Image, box: Box | None = None) -> Image.Image:
        """The region in `box`, or else the one that is kept, at this shape."""
        rows, columns, channels = self.shape
        box = box or self.box(*image.size)
        square = image.resize((columns, rows), Image.Resampling.BILINEAR, box)
        return square.convert("RGB" if channels == 3 else "L")

    def resize_array(self, pixels: np.ndarray, is_transposed: bool = False) -> np.ndarray:
        pixels = pixels.swapaxes(0, 1) if is_transposed else pixels
        if pixels.shape == self.shape:
            return pixels
        image = Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)
        return np.asarray(self.resize(image)).reshape(self.shape)

    def decodes_reduced(self, image: Image.Image) -> bool:
        """A JPEG decodes several times faster at a fraction of its size."""
        return image.format in ("JPEG", "MPO")

    def sixteen_bit_image(self, path: str, image: Image.Image) -> bit_depth.SixteenBitImage:
        return bit_depth.SixteenBitImage(path, image)
