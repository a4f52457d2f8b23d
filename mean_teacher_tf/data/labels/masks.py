"""The label store of segmentation, in which a label id stands for a mask."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL import Image

from mean_teacher_tf.base import cache, formatting, messages, parallel
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.base.lazy_array import LazyArray, evenly_spaced
from mean_teacher_tf.data.drawings import BACKGROUND, OBJECT
from mean_teacher_tf.data.labels import (
    class_names,
    mask_sources,
    mask_values,
    names_file,
    tile_size,
)
from mean_teacher_tf.data.labels.class_names import UNLABELED
from mean_teacher_tf.data.labels.mask_encoding import IGNORED, MaskEncoding
from mean_teacher_tf.data.labels.mask_sources import DrawnMask, MaskFile
from mean_teacher_tf.data.labels.store import UNKNOWN, LabelStore
from mean_teacher_tf.data.records import Record, split_named
from mean_teacher_tf.recipes.schema import DataConfig

MASKS_FOR_TILE_SIZE = 20


@dataclass(frozen=True, eq=False, kw_only=True)
class MaskStore(LabelStore):
    encoding: MaskEncoding
    masks: LazyArray  # uint8 class indices or IGNORED, resized as the images are
    digests: np.ndarray
    files: Sequence[MaskFile | DrawnMask]
    id_of: Mapping[str, int]  # by path. Equal masks share an id, so that duplicates can agree.
    tile_size: int | None = None  # see --tile_size. Without one, pictures are stretched.

    task = "segmentation"

    @classmethod
    def from_records(
        cls, train: Sequence[Record], held_out: Sequence[Record], config: DataConfig
    ) -> Self:
        """The masks of --dataset decide the classes. Other sources may be in another format."""
        records = [*train, *held_out]
        if next(record for record in train if record.label).drawing:
            classes = _drawn_classes(records)
            encoding = MaskEncoding.for_shapes(len(classes))
        elif config.mask_values == "instances":
            encoding, classes = MaskEncoding("instances", [0, 255]), (BACKGROUND, OBJECT)
        else:
            summaries = mask_sources.summaries(records, as_instances=False)
            file = names_file.find(_folders_with_names(Path(config.dataset), train))
            alike = {path: summaries[path] for path in _named_alike(list(summaries), file)}
            encoding, classes = mask_values.infer(alike, file, config)
        return cls.restore({"classes": classes, "masks": vars(encoding)}, records, config.side)

    @classmethod
    def restore(cls, description: Mapping[str, Any], records: Sequence[Record], side: int) -> Self:
        encoding, classes = MaskEncoding(**description["masks"]), tuple(description["classes"])
        files: list[MaskFile | DrawnMask] = [*mask_sources.from_files(records, encoding, classes)]
        files += mask_sources.from_drawings(records, classes)
        keys = [file.digest for file in files]

        def resized(i: int) -> np.ndarray:
            return np.asarray(files[i].read().resize((side, side), Image.Resampling.NEAREST))

        digests, store = np.array(keys, np.uint64), cache.Store("masks", (side, side), np.uint8)
        positions = store.fill(digests, lambda todo: parallel.in_order(resized, todo), "Masks")
        first_with: dict[int, int] = {}
        ids = {file.path: first_with.setdefault(keys[i], i) for i, file in enumerate(files)}
        masks = store.read(positions)[0]
        own: Any = {"masks": masks, "digests": digests, "files": files, "id_of": ids}
        return cls(classes, encoding=encoding, tile_size=description.get("tile_size"), **own)

    def fitted_to(self, ids: np.ndarray, config: DataConfig) -> Self:
        if config.framing != "tiles":
            return self
        masks = (self.files[ids[i]].read() for i in evenly_spaced(len(ids), MASKS_FOR_TILE_SIZE))
        size = config.tile_size or tile_size.choose(masks, len(self.classes), config.side)
        return dataclasses.replace(self, tile_size=size)

    def describe(self) -> dict[str, Any]:
        own = {"masks": dataclasses.asdict(self.encoding), "tile_size": self.tile_size}
        return super().describe() | own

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
        present = np.zeros((len(ids), 256), bool)
        for row, label_id in zip(present, ids, strict=True):
            row[self.files[label_id].class_table] = True
        return present[:, : len(self.classes)]

    def name(self, label_id: int) -> str:
        return self.files[label_id].path

    def content(self, ids: np.ndarray) -> bytes:
        return np.append(self.digests, np.uint64(0))[ids].tobytes()


def _drawn_classes(records: Sequence[Record]) -> tuple[str, ...]:
    """The background, and then the classes that some shape has, in their format's order."""
    drawn = [record.drawing for record in records if record.drawing]
    used = class_names.names(shape.class_name or "" for each in drawn for shape in each.shapes)
    listed = [BACKGROUND, *drawn[0].classes, *used]
    order = list(dict.fromkeys(map(class_names.key, listed)))
    by_key = {class_names.key(name): name for name in (BACKGROUND, *used)}
    classes = tuple(by_key[key] for key in order if key in by_key)
    if len(classes) >= IGNORED:
        raise UserError(f"The shapes have {len(classes)} classes, and the limit is {IGNORED - 1}.")
    messages.say("Masks", f"drawn from shapes, with the classes {formatting.listed(classes)}")
    return classes


def _named_alike(masks: list[str], file: Path | None) -> list[str]:
    """Without those that come with other names. They are matched to the classes by name."""
    if file is None:
        return masks
    entries, nearest = names_file.read(file), names_file.nearest(masks).items()
    alike = (paths for own, paths in nearest if not own or names_file.read(own) == entries)
    return sorted(itertools.chain(*alike)) or masks


def _folders_with_names(dataset: Path, train: Sequence[Record]) -> list[Path]:
    """The names file lies in the data set, in its train/, beside that, or with the masks."""
    root = dataset if dataset.is_dir() else dataset.parent
    masks = Path(next(record.label for record in train if record.label)).parent
    above = [root.parent] if split_named(root.name) else []
    inside = [folder for folder in masks.parents if root in folder.parents]
    return [root, *inside, *above, masks]
