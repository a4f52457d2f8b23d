"""YOLO's polygons: a text file for each image, and a data.yaml with the names and the splits."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data import drawings
from mean_teacher_tf.data.drawings import Drawing, Shape
from mean_teacher_tf.data.images import scan
from mean_teacher_tf.data.labels import names_file
from mean_teacher_tf.data.readers import annotated
from mean_teacher_tf.data.readers.interface import Reader, Source
from mean_teacher_tf.data.readers.loader import RecordLoader
from mean_teacher_tf.data.records import Record, split_named
from mean_teacher_tf.recipes.registry import DEFAULT_TASK

_YAML = (".yaml", ".yml")
_LINE = re.compile(rb"\s*\d+(\.0*)?([ \t]+-?[01](\.\d*)?(e-?\d+)?){4,}\s", re.IGNORECASE)
MAX_FRACTION = 1.5  # a point may lie a little outside its image
IMAGES_LOOKED_AT = 200


class Yolo(Reader):
    tasks = ("segmentation",)
    layout = "YOLO polygons"

    def accepts(self, path: Path, loader: RecordLoader) -> bool:
        if not path.is_dir():
            return path.suffix.lower() in _YAML
        if loader.options.masks and not _given_folder(path, loader):
            return False
        given = _given_folder(path, loader)
        images = scan.sample(path)
        files = (
            _label_file(each, given) for each in images[:: len(images) // IMAGES_LOOKED_AT + 1]
        )
        return any(file and _LINE.match(file.read_bytes() + b"\n") for file in files)

    def detect_task(self, paths: Sequence[Path], loader: RecordLoader) -> str:
        """Class folders often come with a box for each image."""
        are_classes = all(annotated.has_class_folders(path, loader) for path in paths)
        return DEFAULT_TASK if are_classes and not _settings_file(paths[0]) else self.tasks[0]

    def read(self, source: Source, loader: RecordLoader) -> list[Record]:
        root = source.path if source.path.is_dir() else source.path.parent
        file = _settings_file(source.path)
        with annotated.parsing(file, "YOLO's settings"):
            settings = _settings(file) if file else {}
            names, is_whole = _names(settings, root), file and file.parent == root
            if (
                is_whole
                and (stated := Path(os.path.normpath(root / settings.get("path", "")))).is_dir()
            ):
                root = stated
            splits = _listed_splits(settings, root) if is_whole else {}
        given, records = _given_folder(root, loader), []
        for path in loader.images_under(root):
            if loader.has_other_role(Path(path).parent, root):
                continue
            record = Record(path)
            if labels := _label_file(path, given):
                drawing = Drawing(_shapes(labels, names), tuple(names.values()))
                record = Record(path, str(labels), drawing=drawing)
            records.append(record.in_split(_split(Path(path), root, splits)))
        shapes = [shape for each in records if each.drawing for shape in each.drawing.shapes]
        if "kpt_shape" in settings or (shapes and not any(each.class_name for each in shapes)):
            raise drawings.only_boxes(source.path)
        return records


def _given_folder(source: Path, loader: RecordLoader) -> Path | None:
    folder, _ = loader.masks_for(source) or (None, "")
    return folder if folder and scan.sample(folder, (".txt",)) and not scan.sample(folder) else None


def _label_file(image: str, given: Path | None) -> Path | None:
    """It lies where the image does but in labels/ for images/, or else beside it."""
    beside = Path(os.path.splitext(image)[0] + ".txt")
    places = [beside]
    for folder in beside.parents:
        if folder.name.casefold() in ("images", "image"):
            below = beside.relative_to(folder)
            places = [folder.with_name(name) / below for name in ("labels", "Labels")] + places
            places = [given / below, *places] if given else places
            break
    return next(filter(Path.is_file, [*places, *([given / beside.name] if given else [])]), None)


def _settings_file(source: Path) -> Path | None:
    """For one split, such as test/ or images/test, it lies further up."""
    if not source.is_dir():
        return source
    is_part = split_named(source.name) or source.name.casefold() == "images"
    for folder in [source, *(source.parents[:2] if is_part else ())]:
        files = map(Path, scan.files_in(folder, _YAML))
        found = [file for file in files if re.search(rb"(?m)^\W*names\W", file.read_bytes())]
        if len(found) > 1:
            raise UserError(
                f"The classes could be in {found[0]} or {found[1]}. Give one as --dataset."
            )
        if found:
            return found[0]
    return None


def _settings(file: Path) -> dict[str, Any]:
    try:  # this loader makes only text, lists and dicts, so a class may be called "no"
        return dict(yaml.load(file.read_bytes(), yaml.BaseLoader))
    except yaml.YAMLError as error:
        raise ValueError(" ".join(str(error).split())) from None


def _names(settings: dict[str, Any], root: Path) -> dict[int, str]:
    names = settings.get("names")
    if not names and (file := names_file.find([root, root / "labels"])):
        names = [entry.name for entry in names_file.read(file)]
    pairs = names.items() if isinstance(names, dict) else enumerate(names or ())
    return {int(number): str(name) for number, name in pairs}


def _listed_splits(settings: dict[str, Any], root: Path) -> dict[Path, str]:
    """By folder or image. Settings may give one folder for two splits, and training then wins."""
    splits: dict[Path, str] = {}
    by_split = {split_named(key): entries for key, entries in settings.items()}
    for split in ("test", "validation", "train"):
        entries = by_split.get(split) or []
        for entry in [entries] if isinstance(entries, str) else entries:
            place = _below(root, entry)
            if place and place.suffix == ".txt":
                lines = place.read_text("utf-8-sig", "surrogateescape").splitlines()
                splits |= {path: split for line in lines if (path := _below(root, line))}
            elif place:
                splits[place] = split
    return splits


def _below(root: Path, written: str) -> Path | None:
    """The longest end of the path that exists under `root`: settings come from other machines."""
    parts = [part for part in re.split(r"[/\\]", written.strip()) if part.strip(".")]
    return next(filter(Path.exists, (root.joinpath(*parts[i:]) for i in range(len(parts)))), None)


def _split(image: Path, root: Path, listed: dict[Path, str]) -> str:
    named = filter(None, map(split_named, image.relative_to(root).parts[:-1]))
    return next(
        (listed[each] for each in (image, *image.parents) if each in listed), next(named, "")
    )


def _shapes(file: Path, names: dict[int, str]) -> list[Shape]:
    shapes = []
    for number, line in enumerate(file.read_text("utf-8-sig", "replace").splitlines(), 1):
        with annotated.parsing(f"{file}, line {number},", "YOLO"):
            if values := list(map(float, line.split())):
                shapes.append(_shape(int(values[0]), values[1:], names))
    return shapes


def _shape(index: int, values: list[float], names: dict[int, str]) -> Shape:
    if names and index not in names:
        raise ValueError(f"the class {index} has no name")
    values = values[: len(values) // 2 * 2]  # a prediction ends with its confidence
    if len(values) < 4 or not max(map(abs, values)) <= MAX_FRACTION:
        raise ValueError("it needs a class, and then points as fractions of the image's sides")
    if len(values) > 4:
        return Shape(names.get(index, str(index)), drawings.polygons([values], in_fractions=True))
    x, y, width, height = values
    corners = x - width / 2, y - height / 2, x + width / 2, y + height / 2
    return Shape(None, drawings.box(*corners, in_fractions=True))
