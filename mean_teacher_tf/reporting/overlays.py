"""Masks and heatmaps, drawn over their images."""

import colorsys

import numpy as np
from PIL import Image

OPACITY, HEAT_OPACITY = 0.55, 0.7
FULL_HEAT = 1.5  # in log-odds. If no part of an image matters that much, all stay faint.
GOLDEN_TURN = 0.381966  # hues this far apart stay distinct however many there are


def colour(label: int) -> tuple[int, int, int]:
    hue, brightness = (0.6 + GOLDEN_TURN * label) % 1, (1.0, 0.95, 0.65)[label % 3]
    red, green, blue = (round(255 * each) for each in colorsys.hsv_to_rgb(hue, 0.85, brightness))
    return red, green, blue


def over(image: Image.Image, mask: np.ndarray) -> Image.Image:
    """The mask is stretched to the image. Where it is negative, the image stays as it is."""
    colours = [(*colour(label), round(255 * OPACITY)) for label in range(int(mask.max()) + 1)]
    layer = Image.fromarray(np.array([*colours, (0, 0, 0, 0)], np.uint8)[mask])
    layer = layer.resize(image.size, Image.Resampling.NEAREST)
    return Image.alpha_composite(image.convert("RGBA"), layer).convert("RGB")


def heat(pixels: np.ndarray, values: np.ndarray) -> Image.Image:
    """The image in grey, and from red to yellow where the values are highest."""
    strength = (values / max(values.max(), FULL_HEAT)).clip(0, 1)[..., None]
    glow = 255 * np.concatenate([np.ones_like(strength), strength**3, 0 * strength], -1)
    grey = pixels.mean(-1, keepdims=True)
    return Image.fromarray((grey + HEAT_OPACITY * strength * (glow - grey)).astype(np.uint8))
