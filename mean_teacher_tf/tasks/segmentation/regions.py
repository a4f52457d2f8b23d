"""The connected regions of a mask: their areas, their number and their outlines."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import contourpy
import numpy as np
import shapely
from PIL import Image
from scipy import ndimage

from mean_teacher_tf.data.labels.mask_sources import background_of

TOLERANCE = 0.75  # how far, in pixels, a polygon may stray from its region's border
WITH_CORNERS = np.ones((3, 3), bool)  # pixels that touch at a corner are connected
LABELME_VERSION, LABELME_BACKGROUND = "5.2.1", "_background_"


def areas_and_counts(mask: np.ndarray, classes: int) -> Iterator[tuple[int, int]]:
    """For each class, its pixels and its regions."""
    for index, area in enumerate(Image.fromarray(mask).histogram()[:classes]):
        yield area, ndimage.label(mask == index, WITH_CORNERS)[1] if area else 0


def as_labelme(mask: np.ndarray, classes: Sequence[str], image_path: str) -> str:
    """A LabelMe file. The class named background is that, or else the first one.

    Its polygons cannot have holes. So each covers its holes, and what lies in those comes later.
    """
    background = background_of(classes)
    outlines = [
        (LABELME_BACKGROUND if index == background else classes[index], outline)
        for index in np.flatnonzero(Image.fromarray(mask).histogram()).tolist()
        for outline in _outlines(mask == index, is_background=index == background)
    ]
    outlines.sort(key=lambda each: -each[1].area)
    shapes: list[dict[str, Any]] = [
        {"label": name, "points": _corners(outline), "shape_type": "polygon"}
        | {"group_id": None, "flags": {}}
        for name, outline in outlines
    ]
    height, width = mask.shape
    content: dict[str, Any] = {"version": LABELME_VERSION, "flags": {}, "shapes": shapes}
    image = {"imagePath": image_path, "imageData": None, "imageHeight": height, "imageWidth": width}
    return json.dumps(content | image) + "\n"


def _outlines(is_class: np.ndarray, is_background: bool) -> Iterator[shapely.Polygon]:
    """The background needs one only where other classes enclose it."""
    numbered, _ = ndimage.label(is_class, None if is_background else WITH_CORNERS)
    height, width = is_class.shape
    for number, (rows, columns) in enumerate(ndimage.find_objects(numbered), 1):
        is_at_edge = 0 in (rows.start, columns.start, height - rows.stop, width - columns.stop)
        if not (is_background and is_at_edge):
            region = np.pad(numbered[rows, columns] == number, 1)
            # Just under a half, a contour joins the pixels that touch at a corner.
            lines: Any = contourpy.contour_generator(z=region, line_type="Separate").lines(0.499)
            corner = columns.start - 0.5, rows.start - 0.5
            yield max((shapely.Polygon(line + corner) for line in lines), key=shapely.area)


def _corners(outline: shapely.Polygon) -> list[list[float]]:
    tolerance = min(TOLERANCE, outline.area / outline.length / 2)  # a thin region must stay whole
    return shapely.get_coordinates(outline.simplify(tolerance))[:-1].round(1).tolist()
