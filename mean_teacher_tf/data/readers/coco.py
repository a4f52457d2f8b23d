"""COCO's JSON files, with polygons or run lengths. There may be one for each split."""

import collections
import fnmatch
import mmap
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mean_teacher_tf.base import messages
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data import drawings
from mean_teacher_tf.data.drawings import Drawing, Shape
from mean_teacher_tf.data.images import scan
from mean_teacher_tf.data.labels.mask_pairs import MASK_FOLDER
from mean_teacher_tf.data.readers import annotated
from mean_teacher_tf.data.readers.interface import Reader, Source
from mean_teacher_tf.data.readers.loader import RecordLoader
from mean_teacher_tf.data.records import Record, split_in
from mean_teacher_tf.data.tables import match_paths
from mean_teacher_tf.recipes.registry import DEFAULT_TASK

MAX_FILES = 20  # a folder with more JSON files has one for each image


class Coco(Reader):
    tasks = ("segmentation",)
    layout = "COCO annotations"

    def accepts(self, path: Path, loader: RecordLoader) -> bool:
        return bool(_files(path, loader))

    def detect_task(self, paths: Sequence[Path], loader: RecordLoader) -> str:
        """Class folders that come with boxes, or with no shapes at all, are for classification."""
        has_outlines = any(_has(f, b'"segmentation"') for p in paths for f in _files(p, loader))
        if not has_outlines and all(annotated.has_class_folders(path, loader) for path in paths):
            return DEFAULT_TASK
        return annotated.task_of(paths, loader, self.layout)

    def read(self, source: Source, loader: RecordLoader) -> list[Record]:
        records = []
        for split, file in _by_split(_files(source.path, loader)).items():
            with annotated.parsing(file, "COCO"):
                found = _records(file, _root(source.path), loader)
            records += [record.in_split(split) for record in found]
        if source.flag != "dataset":
            return records
        listed = {record.path for record in records}
        folders = {Path(each.path).parent for each in records if each.split in ("", "train")}
        inside = (scan.children(folder, [])[1] for folder in sorted(folders) if folder.is_dir())
        others = loader.without_annotations(source.path, [p for some in inside for p in some])
        return records + [Record(path) for path in others if os.path.realpath(path) not in listed]


def _root(source: Path) -> Path:
    """The folder under which the images lie."""
    if source.is_dir():
        return source
    return source.parent.parent if MASK_FOLDER.search(source.parent.name) else source.parent


def _files(source: Path, loader: RecordLoader) -> list[Path]:
    place, pattern = (source.is_dir() and loader.masks_for(source)) or (source, "*")
    if not place.is_dir():
        return [place] if place.suffix.lower() == ".json" and _is_coco(place) else []
    folders = [place, *(f for f in scan.subfolders(place) if MASK_FOLDER.search(f.name))]
    found = (scan.files_in(folder, (".json",)) for folder in folders)
    files = (Path(file) for some in found if len(some) <= MAX_FILES for file in some)
    return [file for file in files if fnmatch.fnmatch(file.name, pattern) and _is_coco(file)]


def _is_coco(file: Path) -> bool:
    return _has(file, b'"file_name"') and _has(file, b'"categories"')


def _has(file: Path, text: bytes) -> bool:
    if not (file.is_file() and file.stat().st_size):
        return False
    with open(file, "rb") as opened, mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return data.find(text) >= 0


def _by_split(files: list[Path]) -> dict[str, Path]:
    if len(files) == 1:
        return {"": files[0]}
    by_split: dict[str, Path] = {}
    for file in files:
        if (other := by_split.setdefault(split_in(file.stem) or "train", file)) != file:
            raise UserError(
                f"The annotations could be {other} or {file}. Give --masks, with a file or with a "
                "pattern such as 'annotations/instances_*.json'."
            )
    return by_split


def _records(file: Path, root: Path, loader: RecordLoader) -> list[Record]:
    content = annotated.read_json(file)
    names = {each["id"]: str(each["name"]) for each in content["categories"]}
    images = {each["id"]: each for each in content["images"]}
    if len(images) < len(content["images"]):
        raise ValueError("two images have the same id")
    shapes = collections.defaultdict(list)
    for each in content.get("annotations", ()):
        for field, known in (("category_id", names), ("image_id", images)):
            if each[field] not in known:
                raise ValueError(f"an annotation has the unknown {field} {each[field]}")
        shapes[each["image_id"]].append(_shape(each, names[each["category_id"]]))
    if shapes and not any(shape.class_name for some in shapes.values() for shape in some):
        raise drawings.only_boxes(file)

    # A tool lists the images that nobody has got to yet, just like those with nothing in them.
    empty = len(images) - len(shapes)
    are_background = empty <= len(shapes)
    if empty and shapes:
        meaning = "all background" if are_background else "unlabelled, since most have none"
        messages.say("COCO", f"{file.name}: {empty:,} images without an annotation are {meaning}")
    written = {number: str(each["file_name"]) for number, each in enumerate(images.values(), 1)}
    paths = match_paths.locate(file, written, [root, *loader.search_folders], unit="image")
    classes, records = tuple(names.values()), []
    for path, (image_id, image) in zip(paths.values(), images.items(), strict=True):
        size = (int(image["width"]), int(image["height"])) if image.get("width") else None
        drawing = Drawing(shapes.get(image_id, ()), classes, size)
        labeled = Record(path, f"{file} ({image['file_name']})", drawing=drawing)
        records.append(labeled if drawing.shapes or are_background else Record(path))
    return records


def _shape(annotation: dict[str, Any], name: str) -> Shape:
    outline = annotation.get("segmentation")
    if isinstance(outline, dict):
        return Shape(name, drawings.run_lengths(outline["counts"], outline["size"]))
    if outline and any(outline):
        is_nested = isinstance(outline[0], list)
        return Shape(name, drawings.polygons(outline if is_nested else [outline]))
    left, top, width, height = annotation["bbox"]
    return Shape(None, drawings.box(left, top, left + width, top + height))
