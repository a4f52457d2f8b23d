"""The random resized crop. It runs on the host, where an image is still at its original size."""

import math
from dataclasses import dataclass

import numpy as np
from PIL import Image

Box = tuple[float, float, float, float]  # left, top, right, bottom, as fractions of the sides
MAX_CROP_RATIO = 4 / 3  # of a training crop's longer side to its shorter
ATTEMPTS = 10  # to draw a crop that fits into the image


@dataclass(frozen=True)
class RandomCrop:
    scale: tuple[float, float]  # the range of its area, as a fraction of the image's
    max_ratio: float = 1.0  # of its longer side to its shorter. The logarithm is uniform.
    uniform_side: bool = False  # whether the area's square root is uniform, or the area itself

    def box(self, random: np.random.Generator, aspect: float = 1.0) -> Box:
        """For an image that is `aspect` times as wide as it is high."""
        power = 2 if self.uniform_side else 1
        for _ in range(ATTEMPTS):
            area = random.uniform(*(each ** (1 / power) for each in self.scale)) ** power
            ratio = self.max_ratio ** random.uniform(-1, 1) if self.max_ratio > 1 else 1.0
            width = math.sqrt(area * ratio / aspect)
            height = area / width
            if width <= 1 and height <= 1:
                break
        else:  # as much of a long image as the ratio allows
            width, height = min(1.0, self.max_ratio / aspect), min(1.0, self.max_ratio * aspect)
        left, top = random.uniform(0, 1 - width), random.uniform(0, 1 - height)
        return left, top, min(left + width, 1.0), min(top + height, 1.0)


def resized(pixels: np.ndarray, box: Box, side: int, is_mask: bool = False) -> np.ndarray:
    """The region in `box` of a square image or mask, resized to this side."""
    method = Image.Resampling.NEAREST if is_mask else Image.Resampling.BICUBIC
    region = tuple(np.multiply(box, len(pixels)))
    image = Image.fromarray(pixels.squeeze()).resize((side, side), method, region)
    return np.asarray(image).reshape(side, side, *pixels.shape[2:])
