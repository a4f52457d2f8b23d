"""Masks that are given as polygons or run lengths. pycocotools turns them into pixels."""

import itertools
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from pycocotools import mask as coco_mask

from mean_teacher_tf.base.errors import UserError

BACKGROUND = "background"  # the class of the pixels that no shape covers
OBJECT = "object"  # the class of shapes or instances that have no other name
MAX_COORDINATE = 100_000
Rle = Any  # COCO's compressed run lengths: a dict of "size" and "counts"
Region = Callable[[int, int], Rle]  # from the image's width and height. It may raise ValueError.


class Shape(NamedTuple):
    """An object. One that has only a box has no class: its pixels are ignored."""

    class_name: str | None
    region: Region


@dataclass(frozen=True, eq=False)
class Drawing:
    shapes: Sequence[Shape]
    classes: Sequence[str] = ()  # all that its format lists, in that order
    size: tuple[int, int] | None = None  # the width and height that its format states
    is_layered: bool = False  # whether later shapes cover earlier ones, or else smaller ones do

    def layers(self, width: int, height: int) -> list[tuple[str | None, Rle]]:
        """Class names and their regions, from the bottom up."""
        layers = [(name, region(width, height)) for name, region in self.shapes]
        if not self.is_layered:
            layers.sort(key=lambda layer: (layer[0] is not None, -int(coco_mask.area(layer[1]))))
        runs = itertools.groupby(layers, lambda layer: layer[0])
        return [(name, coco_mask.merge([rle for _, rle in run])) for name, run in runs]


def pixels(rle: Rle) -> np.ndarray:
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # about NumPy 2
        return coco_mask.decode(rle).view(bool)


def polygons(outlines: Sequence[Any], in_fractions: bool = False) -> Region:
    """Each outline is x and y in turn, in pixels or in fractions of the image's sides."""

    def region(width: int, height: int) -> Rle:
        scale = (width, height) if in_fractions else 1
        points = [np.array(outline, float).reshape(-1, 2) * scale for outline in outlines]
        if not all((np.abs(each) < MAX_COORDINATE).all() for each in points):
            raise ValueError("a polygon has a point far outside the image")
        if flat := [each.ravel().tolist() for each in points if len(each) > 2]:
            return coco_mask.merge(coco_mask.frPyObjects(flat, height, width))
        return run_lengths([width * height])(width, height)

    return region


def box(left: float, top: float, right: float, bottom: float, in_fractions: bool = False) -> Region:
    return polygons([[left, top, right, top, right, bottom, left, bottom]], in_fractions)


def run_lengths(counts: str | Sequence[int], size: Sequence[int] = ()) -> Region:
    """COCO's: the lengths of background and object in turn, down the columns, or those packed."""

    def region(width: int, height: int) -> Rle:
        rle: Rle = {"size": [height, width], "counts": counts}
        if size and list(size) != rle["size"]:
            raise ValueError(f"its run lengths are not for {width} x {height} pixels")
        if isinstance(counts, str):
            pixels(rle)  # this refuses runs that pass the image's end
            return rle
        if min(counts, default=0) < 0 or sum(counts) != width * height:
            raise ValueError(f"its run lengths do not fit {width} x {height} pixels")
        return coco_mask.frPyObjects(rle, height, width)

    return region


def bitmap(draw: Callable[[int, int], Any]) -> Region:
    """`draw` gives an array or an image, which is not 0 on the object."""
    return lambda width, height: coco_mask.encode(np.asfortranarray(draw(width, height), np.uint8))


def only_boxes(file: object) -> UserError:
    return UserError(
        f"{file} has only bounding boxes. Segmentation needs polygons or masks, and object "
        "detection is not supported."
    )
