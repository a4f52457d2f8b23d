"""LabelMe's JSON files, one for each image, beside it or in a folder of their own."""

import base64
import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data import drawings
from mean_teacher_tf.data.drawings import Drawing, Region, Shape
from mean_teacher_tf.data.images import scan
from mean_teacher_tf.data.labels import mask_pairs
from mean_teacher_tf.data.problems import Problem
from mean_teacher_tf.data.readers import annotated
from mean_teacher_tf.data.readers.interface import Reader, Source
from mean_teacher_tf.data.readers.loader import RecordLoader
from mean_teacher_tf.data.readers.mask_folders import image_folder
from mean_teacher_tf.data.records import Record

LINE_WIDTH = 10  # pixels, as in LabelMe's own masks
CIRCLE_CORNERS = 90
FILES_LOOKED_AT = 5
_SPECIAL_LABELS = {"__ignore__": None, "_background_": drawings.BACKGROUND}


class LabelMe(Reader):
    tasks = ("segmentation",)
    layout = "a folder with LabelMe files"

    def accepts(self, path: Path, loader: RecordLoader) -> bool:
        files = scan.sample(_json_folder(path, loader), (".json",))[:FILES_LOOKED_AT]
        return path.is_dir() and any(map(_is_labelme, files))

    def detect_task(self, paths: Sequence[Path], loader: RecordLoader) -> str:
        return annotated.task_of(paths, loader, "LabelMe files")

    def read(self, source: Source, loader: RecordLoader) -> list[Record]:
        folder = _json_folder(source.path, loader)
        files = list(filter(_is_labelme, scan.walk_files(folder, (".json",))))
        image_of: dict[str, str | None]
        if scan.sample(source.path):
            paths = loader.images_under(image_folder(source.path) or source.path)
            by_stem = {os.path.splitext(path)[0]: path for path in paths}
            image_of = {file: by_stem.get(os.path.splitext(file)[0]) for file in files}
        else:
            paths = list(map(_named_image, files))
            image_of = dict(zip(files, paths, strict=True))
        if apart := [file for file in files if image_of[file] is None]:
            pairs = mask_pairs.pair(paths, apart, (_common_folder(paths), _common_folder(apart)))
            image_of |= {file: image for image, file in pairs.items()}
        records, kinds = {path: Record(path) for path in paths}, set()
        for file, image in image_of.items():
            assert image is not None
            if records[image].label:
                raise UserError(
                    f"{image} has two LabelMe files, {records[image].label} and {file}."
                )
            with annotated.parsing(file, "LabelMe"):
                content = annotated.read_json(file)
                kinds |= {each.get("shape_type") for each in content["shapes"]}
                records[image] = Record(image, file, drawing=_drawing(content, file, loader))
        if kinds - {"point"} == {"rectangle"}:
            raise drawings.only_boxes(folder)
        return list(records.values())


def _json_folder(source: Path, loader: RecordLoader) -> Path:
    return (loader.masks_for(source) or [source])[0]


def _named_image(file: str) -> str:
    """For a folder without images, such as one that `predict --polygons` wrote."""
    with annotated.parsing(file, "LabelMe"):
        named = annotated.read_json(file)["imagePath"].replace("\\", "/")
    image = os.path.normpath(Path(file).parent.resolve() / named)
    if not os.path.isfile(image):
        raise UserError(f"{file} is for the image {image}, which does not exist.")
    return image


def _common_folder(paths: Sequence[str]) -> Path:
    return Path(os.path.commonpath([os.path.dirname(path) for path in paths] or ["/"]))


def _is_labelme(file: str) -> bool:
    """Its shapes come before the image that it may embed."""
    with open(file, "rb") as opened:
        return b'"shapes"' in opened.read(2**16)


def _drawing(content: dict[str, Any], file: str, loader: RecordLoader) -> Drawing:
    shapes = []
    for each in content["shapes"]:
        if region := _region(each):
            shapes.append(Shape(_SPECIAL_LABELS.get(each["label"], str(each["label"])), region))
        else:
            reason = f"its {each['shape_type']} covers no area"
            loader.problems.append(Problem(file, "label ignored", reason))
    has_size = content.get("imageWidth")
    size = (int(content["imageWidth"]), int(content["imageHeight"])) if has_size else None
    return Drawing(shapes, size=size, is_layered=True)


def _region(shape: dict[str, Any]) -> Region | None:
    kind, points = shape.get("shape_type") or "polygon", np.array(shape["points"], float)
    if kind == "rectangle" and len(points) == 2:
        return drawings.box(*points.ravel())
    if kind in ("polygon", "rectangle", "rotation", "oriented_rectangle"):
        return drawings.polygons([points])
    if kind == "circle":
        angles = np.linspace(0, 2 * np.pi, CIRCLE_CORNERS, endpoint=False)
        directions = np.stack([np.cos(angles), np.sin(angles)], axis=1)
        return drawings.polygons([points[0] + np.linalg.norm(points[1] - points[0]) * directions])

    def draw(width: int, height: int) -> Image.Image:
        canvas = Image.new("L", (width, height))
        if kind == "mask":
            patch = Image.open(io.BytesIO(base64.b64decode(shape["mask"])), formats=["PNG"])
            canvas.paste(patch.convert("L").point(bool), (int(points[0, 0]), int(points[0, 1])))
        else:
            ImageDraw.Draw(canvas).line(points.ravel().tolist(), 1, LINE_WIDTH)
        return canvas

    return drawings.bitmap(draw) if kind in ("mask", "line", "linestrip") else None
