"""The legend of segmentation: each label number stands for a mask."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from mean_teacher_tf.base import cache, parallel
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.base.hashing import digest
from mean_teacher_tf.base.lazy_array import LazyArray
from mean_teacher_tf.data.dataset import UNLABELED
from mean_teacher_tf.data.images import cached, decode
from mean_teacher_tf.data.labels import mask_files, mask_values
from mean_teacher_tf.data.labels.mask_encoding import IGNORED, MaskEncoding
from mean_teacher_tf.data.labels.mask_files import MaskSummary
from mean_teacher_tf.data.labels.store import UNKNOWN, LabelStore
from mean_teacher_tf.data.records import Record


class MaskFile(NamedTuple):
    path: str
    orientation: int  # the EXIF orientation that makes it upright
    class_table: np.ndarray

    def read(self) -> Image.Image:
        """Upright class numbers, at the mask's own size."""
        indices = mask_files.read(self.path)
        return decode.upright(Image.fromarray(self.class_table[indices]), self.orientation)


@dataclass(frozen=True, eq=False)
class MaskStore(LabelStore):
    encoding: MaskEncoding
    masks: LazyArray  # uint8 class numbers or IGNORED, stretched as the images are
    digests: np.ndarray
    files: Sequence[MaskFile]
    number_of: Mapping[str, int]  # by path. Equal masks share one, so that copies can agree.

    task = "segmentation"
    is_one_class = False

    def numbers(self, records: Sequence[Record], classes: Sequence[str]) -> np.ndarray:
        return np.array(
            [self.number_of.get(record.label, UNLABELED) for record in records], np.int32
        )

    def values(self, numbers: np.ndarray) -> np.ndarray:
        values = np.full((len(numbers), *self.masks.shape[1:]), UNKNOWN, np.int32)
        masks = self.masks[numbers[numbers != UNLABELED]].astype(np.int32)
        values[numbers != UNLABELED] = np.where(masks == IGNORED, UNKNOWN, masks)
        return values

    def strata(self, numbers: np.ndarray) -> np.ndarray:
        return np.minimum(numbers, 0)

    def presence(self, numbers: np.ndarray, classes: int) -> np.ndarray:
        tables = np.array([self.files[number].class_table for number in numbers]).reshape(-1, 256)
        present = np.zeros((len(numbers), 256), bool)
        np.put_along_axis(present, tables.astype(int), True, axis=1)
        return present[:, :classes]

    def counts(self, numbers: np.ndarray, classes: int) -> np.ndarray:
        return self.presence(numbers[numbers != UNLABELED], classes).sum(0)

    def name(self, number: int, classes: Sequence[str]) -> str:
        return self.files[number].path

    def content(self, numbers: np.ndarray) -> bytes:
        return np.append(self.digests, np.uint64(0))[numbers].tobytes()

    def as_record(self) -> dict[str, Any]:
        return super().as_record() | {"masks": dataclasses.asdict(self.encoding)}


def read(
    records: Sequence[Record], side: int, names_file: Path | None, ignore: str
) -> tuple[MaskStore, tuple[str, ...]]:
    """The legend of these entries' masks, and the class names."""
    surveys = _surveys(records)
    encoding, names = mask_values.decide(surveys, names_file, ignore)
    return _legend(records, surveys, encoding, side), names


def read_as(records: Sequence[Record], side: int, encoding: MaskEncoding) -> MaskStore:
    """The legend of masks whose encoding a run has decided."""
    return _legend(records, _surveys(records), encoding, side)


def _surveys(records: Sequence[Record]) -> dict[str, MaskSummary]:
    paths = np.array(sorted({record.label for record in records} - {""}), object)

    def look(todo: np.ndarray) -> Iterator[np.ndarray]:
        return parallel.in_order(lambda path: mask_files.survey(path).as_row(), paths[todo])

    store = cache.Store("mask-surveys", MaskSummary.ROW_SHAPE, np.int64)
    keys = cached.keys_of(paths)
    rows, _ = store.read(store.fill(keys, look, "Masks"))
    return dict(zip(paths, map(MaskSummary.from_row, rows[:]), strict=True))


def _legend(
    records: Sequence[Record], surveys: Mapping[str, MaskSummary], encoding: MaskEncoding, side: int
) -> MaskStore:
    file_of = {
        path: MaskFile(path, orientation, encoding.class_table(path, surveys[path]))
        for path, orientation in _orientations(records, surveys).items()
    }
    paths = np.array(list(file_of), object)

    def stretched(path: str) -> np.ndarray:
        return np.asarray(file_of[path].read().resize((side, side), Image.Resampling.NEAREST))

    keys = [
        digest(repr((surveys[path].content, orientation)).encode(), table.tobytes())
        for path, orientation, table in file_of.values()
    ]
    digests, store = np.array(keys, np.uint64), cache.Store("masks", (side, side), np.uint8)
    positions = store.fill(digests, lambda todo: parallel.in_order(stretched, paths[todo]), "Masks")
    first_with: dict[int, int] = {}
    number_of = {path: first_with.setdefault(keys[i], i) for i, path in enumerate(paths)}
    return MaskStore(encoding, store.read(positions)[0], digests, [*file_of.values()], number_of)


def _orientations(records: Sequence[Record], surveys: Mapping[str, MaskSummary]) -> dict[str, int]:
    """How to turn each mask. One that states no orientation of its own turns with its image.

    Some tools save the mask of a sideways photo upright instead, which its size gives away. If all
    the masks that can tell were saved like that, so were the others.
    """
    orientations, unsure, were_upright = {}, {}, []
    for record in (each for each in records if each.label):
        survey = surveys[record.label]
        try:
            with decode.opened(record.path) as image:
                stored, turn = image.size, decode.orientation(image)
        except decode.Unreadable:
            continue  # the image is skipped, and that is reported
        seen = decode.turned_size(stored, turn)
        if survey.orientation:
            turn = survey.orientation
        elif seen != stored:
            were_upright.append(survey.size == seen)
            turn = 1 if survey.size == seen else turn
        else:
            unsure[record.label] = 1
        if (size := decode.turned_size(survey.size, turn)) != seen:
            raise UserError(
                f"The mask {record.label} is {size[0]} x {size[1]}, and its image {record.path} is "
                f"{seen[0]} x {seen[1]}. They must be the same size."
            )
        orientations[record.label] = turn
    return orientations | unsure if were_upright and all(were_upright) else orientations
