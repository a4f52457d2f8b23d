"""The label store of segmentation, in which a label id stands for a mask."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from PIL import Image

from mean_teacher_tf.base import cache, parallel
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.base.hashing import digest, file_keys
from mean_teacher_tf.base.lazy_array import LazyArray
from mean_teacher_tf.data.images import decode
from mean_teacher_tf.data.labels import mask_files, mask_values
from mean_teacher_tf.data.labels.class_names import UNLABELED
from mean_teacher_tf.data.labels.mask_encoding import IGNORED, MaskEncoding
from mean_teacher_tf.data.labels.mask_files import MaskSummary
from mean_teacher_tf.data.labels.store import UNKNOWN, LabelStore
from mean_teacher_tf.data.records import Record
from mean_teacher_tf.recipes.schema import DataConfig


class MaskFile(NamedTuple):
    path: str
    orientation: int  # the EXIF orientation that makes it upright
    class_table: np.ndarray  # see `MaskEncoding.class_table`

    def read(self) -> Image.Image:
        """Class indices, upright and at the mask's own size."""
        indices = mask_files.read(self.path)
        return decode.upright(Image.fromarray(self.class_table[indices]), self.orientation)


@dataclass(frozen=True, eq=False, kw_only=True)
class MaskStore(LabelStore):
    encoding: MaskEncoding
    masks: LazyArray  # uint8 class indices or IGNORED, resized as the images are
    digests: np.ndarray
    files: Sequence[MaskFile]
    id_of: Mapping[str, int]  # by path. Equal masks share an id, so that duplicates can agree.

    task = "segmentation"

    @classmethod
    def from_records(
        cls, train: Sequence[Record], held_out: Sequence[Record], config: DataConfig
    ) -> Self:
        records, names_file = [*train, *held_out], _names_file(Path(config.dataset))
        encoding, classes = mask_values.infer(_summaries(records), names_file, config.ignore)
        return cls.restore({"classes": classes, "masks": vars(encoding)}, records, config.side)

    @classmethod
    def restore(cls, description: Mapping[str, Any], records: Sequence[Record], side: int) -> Self:
        encoding, summaries = MaskEncoding(**description["masks"]), _summaries(records)
        files = [
            MaskFile(path, orientation, encoding.class_table(path, summaries[path]))
            for path, orientation in _orientations(records, summaries).items()
        ]
        keys = [
            digest(repr((summaries[path].digest, orientation)).encode(), table.tobytes())
            for path, orientation, table in files
        ]

        def resized(i: int) -> np.ndarray:
            return np.asarray(files[i].read().resize((side, side), Image.Resampling.NEAREST))

        digests, store = np.array(keys, np.uint64), cache.Store("masks", (side, side), np.uint8)
        positions = store.fill(digests, lambda todo: parallel.in_order(resized, todo), "Masks")
        first_with: dict[int, int] = {}
        ids = {file.path: first_with.setdefault(keys[i], i) for i, file in enumerate(files)}
        classes, masks = tuple(description["classes"]), store.read(positions)[0]
        return cls(classes, encoding=encoding, masks=masks, digests=digests, files=files, id_of=ids)

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"masks": dataclasses.asdict(self.encoding)}

    def ids(self, records: Sequence[Record]) -> np.ndarray:
        return np.array([self.id_of.get(record.label, UNLABELED) for record in records], np.int32)

    def values(self, ids: np.ndarray) -> np.ndarray:
        values = np.full((len(ids), *self.masks.shape[1:]), UNKNOWN, np.int32)
        masks = self.masks[ids[ids != UNLABELED]].astype(np.int32)
        values[ids != UNLABELED] = np.where(masks == IGNORED, UNKNOWN, masks)
        return values

    def strata(self, ids: np.ndarray) -> np.ndarray:
        return np.minimum(ids, 0)

    def presence(self, ids: np.ndarray) -> np.ndarray:
        tables = np.array([self.files[i].class_table for i in ids]).reshape(-1, 256)
        present = np.zeros((len(ids), 256), bool)
        np.put_along_axis(present, tables.astype(int), True, axis=1)
        return present[:, : len(self.classes)]

    def name(self, label_id: int) -> str:
        return self.files[label_id].path

    def content(self, ids: np.ndarray) -> bytes:
        return np.append(self.digests, np.uint64(0))[ids].tobytes()


def _names_file(dataset: Path) -> Path | None:
    """classes.txt lies beside images/, or beside the train/ that holds that."""
    folders = [dataset, dataset / "train"]
    if dataset.name.casefold() in ("train", "training"):
        folders.append(dataset.parent)
    return next((file for each in folders for file in each.glob("[Cc]lasses.[Tt][Xx][Tt]")), None)


def _summaries(records: Sequence[Record]) -> dict[str, MaskSummary]:
    paths = np.array(sorted({record.label for record in records} - {""}), object)

    def compute(todo: np.ndarray) -> Iterator[np.ndarray]:
        return parallel.in_order(lambda path: mask_files.summarize(path).as_row(), paths[todo])

    store = cache.Store("mask-surveys", MaskSummary.ROW_SHAPE, np.int64)
    rows, _ = store.read(store.fill(file_keys(paths), compute, "Masks"))
    return dict(zip(paths, map(MaskSummary.from_row, rows[:]), strict=True))


def _orientations(
    records: Sequence[Record], summaries: Mapping[str, MaskSummary]
) -> dict[str, int]:
    """How to turn each mask. One that states no orientation of its own turns with its image.

    Some tools save the mask of a sideways photo upright instead, which its size gives away. If all
    the masks that can tell were saved like that, so were the others.
    """
    orientations, unsure, were_upright = {}, {}, []
    for record in (each for each in records if each.label):
        summary = summaries[record.label]
        try:
            with decode.opened(record.path) as image:
                stored, turn = image.size, decode.orientation(image)
        except decode.Unreadable:
            continue  # the image is skipped, and that is reported
        seen = decode.turned_size(stored, turn)
        if summary.orientation:
            turn = summary.orientation
        elif seen != stored:
            were_upright.append(summary.size == seen)
            turn = 1 if summary.size == seen else turn
        else:
            unsure[record.label] = 1
        if (size := decode.turned_size(summary.size, turn)) != seen:
            raise UserError(
                f"The mask {record.label} is {size[0]} x {size[1]}, and its image {record.path} is "
                f"{seen[0]} x {seen[1]}. They must be the same size."
            )
        orientations[record.label] = turn
    return orientations | unsure if were_upright and all(were_upright) else orientations
