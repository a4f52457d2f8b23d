"""A whole picture's mask, from an ONNX or LiteRT export that takes one tile at a time."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from preprocessing import opened, pixels, turned

Outputs = dict[str, np.ndarray]
Model = Callable[[np.ndarray], Outputs]  # from a batch of images


def outputs_for(path: str | Path, settings: dict[str, Any], model: Model) -> Outputs:
    """The model's outputs for one file. With tiles, they are "mask" and "unfamiliar"."""
    if settings["framing"] != "tiles":
        return model(pixels(path, settings)[None])
    image, _, orientation = opened(path, settings, reduced=False)
    image, side = turned(image, orientation), settings["width"]
    size = min(settings["tile_size"], max(min(image.size), max(image.size) // 32))
    width, height = min(size, image.width), min(size, image.height)
    tent = np.minimum(np.arange(side) + 0.5, side - 0.5 - np.arange(side))
    blended, flags = None, []
    for top in _starts(image.height, height):
        for left in _starts(image.width, width):
            box = left, top, left + width, top + height
            tile = image.resize((side, side), Image.Resampling.BILINEAR, box)
            outputs = model(np.asarray(tile)[None])
            by_class = outputs["probabilities"][0].transpose(2, 0, 1)
            planes = np.array([_resized(plane, (side, side)) for plane in by_class])
            if blended is None:
                rows, columns = image.height * side / height, image.width * side / width
                blended = np.zeros((len(planes), round(rows), round(columns)), np.float32)
            row = min(round(top * side / height), blended.shape[1] - side)
            column = min(round(left * side / width), blended.shape[2] - side)
            blended[:, row : row + side, column : column + side] += planes * np.outer(tent, tent)
            flags.append(outputs["unfamiliar"][0])
    assert blended is not None
    mask = np.argmax([_resized(plane, image.size) for plane in blended], axis=0)
    return {"mask": mask[None], "unfamiliar": np.array([np.mean(flags) > 0.5])}


def _starts(length: int, tile: int) -> list[int]:
    """As few tiles as overlap by a sixth, evenly spaced from one end to the other."""
    gaps = math.ceil((length - tile) / (tile - tile // 6))
    return [int(i * (length - tile) / max(gaps, 1) + 0.5) for i in range(gaps + 1)]


def _resized(plane: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return np.asarray(Image.fromarray(plane).resize(size, Image.Resampling.BILINEAR))
