"""The two sources of an image's mask: a file, or shapes. Both give upright class indices."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from mean_teacher_tf.base import cache, messages, parallel
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.base.hashing import digest, file_keys
from mean_teacher_tf.data import drawings
from mean_teacher_tf.data.images import decode
from mean_teacher_tf.data.labels import class_names, mask_files, mask_values, names_file
from mean_teacher_tf.data.labels.mask_encoding import IGNORED, MaskEncoding
from mean_teacher_tf.data.labels.mask_files import MaskSummary
from mean_teacher_tf.data.labels.store import unknown_class
from mean_teacher_tf.data.records import Record
from mean_teacher_tf.recipes.schema import DataConfig


class MaskFile(NamedTuple):
    path: str
    digest: int
    orientation: int  # the EXIF orientation that makes it upright
    class_table: np.ndarray  # see `MaskEncoding.class_table`
    as_instances: bool

    def read(self) -> Image.Image:
        """At the mask's own size."""
        indices = Image.fromarray(mask_files.read(self.path, self.as_instances))
        return decode.upright(indices.point(self.class_table.tolist()), self.orientation)


class DrawnMask(NamedTuple):
    path: str  # the record's label
    digest: int
    orientation: int
    class_table: np.ndarray  # the class of the background, and then of each layer
    size: tuple[int, int]
    layers: Sequence[drawings.Rle]

    def read(self) -> Image.Image:
        mask = np.full(self.size[::-1], self.class_table[0], np.uint8, order="F")
        for index, layer in zip(self.class_table[1:], self.layers, strict=True):
            mask[drawings.pixels(layer)] = index
        return decode.upright(Image.fromarray(np.ascontiguousarray(mask)), self.orientation)


def summaries(records: Sequence[Record], as_instances: bool) -> dict[str, MaskSummary]:
    """Of the masks that are files."""
    paths = np.array(sorted({each.label for each in records if not each.drawing} - {""}), object)

    def summarize(path: str) -> np.ndarray:
        return mask_files.summarize(path, as_instances).as_row()

    def compute(todo: np.ndarray) -> Iterator[np.ndarray]:
        return parallel.in_order(summarize, paths[todo])

    name = "instance-summaries" if as_instances else "mask-summaries"
    store = cache.Store(name, MaskSummary.ROW_SHAPE, np.int64)
    rows, _ = store.read(store.fill(file_keys(paths), compute, "Masks"))
    return dict(zip(paths, map(MaskSummary.from_row, rows[:]), strict=True))


def from_files(
    records: Sequence[Record], encoding: MaskEncoding, classes: Sequence[str] = ()
) -> list[MaskFile]:
    as_instances = encoding.kind == "instances"
    found, masks = summaries(records, as_instances), []
    tables = {} if as_instances else _by_own_names(found, encoding, classes)
    for path, orientation in _orientations(records, found).items():
        table = tables[path] if path in tables else encoding.class_table(path, found[path])
        key = digest(repr((found[path].digest, orientation)).encode(), table.tobytes())
        masks.append(MaskFile(path, key, orientation, table, as_instances))
    return masks


def _by_own_names(
    found: Mapping[str, MaskSummary], encoding: MaskEncoding, classes: Sequence[str]
) -> dict[str, np.ndarray]:
    """The class tables of masks whose own names file gives the classes other values."""
    index, tables = class_names.ClassIndex(classes), {}
    for file, paths in names_file.nearest(found).items():
        if file and names_file.contradicts(file, encoding, classes):
            with messages.listening(lambda event: None):
                own, names = mask_values.infer({p: found[p] for p in paths}, file, DataConfig())
            for path in paths:
                tables[path] = table = own.class_table(path, found[path])
                for value in np.flatnonzero(table != IGNORED):
                    if (number := index.get(name := names[table[value]])) is None:
                        raise unknown_class(path, name)
                    table[value] = number
    return tables


def from_drawings(records: Sequence[Record], classes: Sequence[str]) -> list[DrawnMask]:
    """What no shape covers has the class called background, or else the first class."""
    index, masks = class_names.ClassIndex(classes), []
    for record in records:
        if not (record.drawing and (header := _size_and_orientation(record.path))):
            continue
        stored, turn = header
        seen = decode.turned_size(stored, turn)
        size = record.drawing.size or seen
        if size not in (seen, stored):
            raise _other_size(record, size, seen)
        try:
            layers = record.drawing.layers(*size)
        except (ValueError, TypeError, OSError) as error:
            raise UserError(f"{record.label} cannot be drawn: {error}.") from None
        table = [background_of(classes)]
        for name, _ in layers:
            name = classes[1] if name == drawings.OBJECT and len(classes) == 2 else name
            number = table[0] if name == drawings.BACKGROUND else index.get(name or "")
            if (number := IGNORED if name is None else number) in (None, -1):
                raise unknown_class(record.label, str(name))
            table.append(number or 0)
        turn, regions = 1 if size == seen else turn, [region for _, region in layers]
        key = digest(repr((size, turn, table, regions)).encode())
        masks.append(DrawnMask(record.label, key, turn, np.array(table, np.uint8), size, regions))
    return masks


def _size_and_orientation(path: str) -> tuple[tuple[int, int], int] | None:
    try:
        with decode.opened(path) as image:
            return image.size, decode.orientation(image)
    except decode.Unreadable:
        return None  # the image is skipped, and that is reported


def _other_size(record: Record, size: tuple[int, int], seen: tuple[int, int]) -> UserError:
    return UserError(
        f"The mask {record.label} is {size[0]} x {size[1]}, and its image {record.path} is "
        f"{seen[0]} x {seen[1]}. They must be the same size."
    )


def _orientations(
    records: Sequence[Record], summaries: Mapping[str, MaskSummary]
) -> dict[str, int]:
    """How to turn each mask. One that states no orientation of its own turns with its image.

    Some tools save the mask of a sideways photo upright instead, which its size gives away. If all
    the masks that can tell were saved like that, so were the others.
    """
    orientations, unsure, were_upright = {}, {}, []
    for record in (each for each in records if each.label in summaries):
        if not (header := _size_and_orientation(record.path)):
            continue
        summary, (stored, turn) = summaries[record.label], header
        seen = decode.turned_size(stored, turn)
        if summary.orientation:
            turn = summary.orientation
        elif seen != stored:
            were_upright.append(summary.size == seen)
            turn = 1 if summary.size == seen else turn
        else:
            unsure[record.label] = 1
        if (size := decode.turned_size(summary.size, turn)) != seen:
            raise _other_size(record, size, seen)
        orientations[record.label] = turn
    return orientations | unsure if were_upright and all(were_upright) else orientations


def background_of(classes: Sequence[str]) -> int:
    """The class of the pixels that no shape covers: the one of that name, or else the first."""
    return class_names.ClassIndex(classes).get(drawings.BACKGROUND) or 0
