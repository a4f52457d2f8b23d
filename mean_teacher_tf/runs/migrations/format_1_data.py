"""The data of a format-1 run: its classes, its way of decoding, and the split that it recorded."""

import csv
import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from mean_teacher_tf.base import archives, messages
from mean_teacher_tf.data import leakage
from mean_teacher_tf.data.dataset import Examples, Splits
from mean_teacher_tf.data.images.bit_depth import SixteenBitImage
from mean_teacher_tf.data.images.preprocessing import Preprocessing
from mean_teacher_tf.data.labels.class_names import UNLABELED
from mean_teacher_tf.data.load import Unsplit
from mean_teacher_tf.data.tables import table_io
from mean_teacher_tf.recipes.schema import DataConfig


class Format1Preprocessing(Preprocessing):
    """Format 1 read a HEIC's preview and a TIFF's high bytes, and left EMNIST transposed."""

    cache_key = "format1"

    def resize_array(self, pixels: np.ndarray, is_transposed: bool = False) -> np.ndarray:
        return super().resize_array(pixels)

    def decodes_reduced(self, image: Image.Image) -> bool:
        return True

    def sixteen_bit_image(self, path: str, image: Image.Image) -> SixteenBitImage:
        deep = super().sixteen_bit_image(path, image)
        deep.stated_bits, deep.white_is_zero = None, False
        return deep


@dataclass(frozen=True)
class Format1Split:
    """A `data.load.RecordedSplit`."""

    classes: tuple[str, ...]
    digests: archives.Arrays  # those of digests.npz
    rows: list[list[str]]  # those of split.csv: name, role and label
    preprocessing: Preprocessing = Format1Preprocessing((), fourth_band="alpha")  # noqa: RUF009

    def restore(self, data: Unsplit, config: DataConfig) -> Splits:
        splits = data.without_leaks(data.splits())
        train, validation = splits.train, splits.validation
        if config.validation.isdecimal():
            held = self._labels(train, "validation", self.digests["held_out"]) != UNLABELED
            validation, train = train.take(held), train.take(~held & self._was_trained_on(train))
        if config.labels:
            train = train.relabeled(self._labels(train, "labeled", self.digests["labeled"]))
        splits = data.with_other_sources(
            dataclasses.replace(splits, train=train, validation=validation)
        )
        sets = self._restricted_to_recorded(splits)
        sets = leakage.group_near_duplicates(sets) if data.records else sets
        return dataclasses.replace(splits, **sets)  # type: ignore[arg-type]

    def _was_trained_on(self, examples: Examples) -> np.ndarray:
        trained_on = np.append(self.digests["labeled"], self.digests["unlabeled"])
        return np.isin(examples.digests, trained_on)

    def _labels(self, examples: Examples, role: str, digests: np.ndarray) -> np.ndarray:
        """Each example's label among the rows of this role, or UNLABELED.

        A file is matched by its pixels, since it may have moved. An image of a published data set
        is matched by its position too, since such a set may hold duplicates.
        """
        rows = [(name, self.classes.index(label)) for name, own, label in self.rows if own == role]
        label_of = dict(zip(digests.tolist(), (label for _, label in rows), strict=False))
        positions, labels = dict(rows), np.full(len(examples), UNLABELED)
        for i in np.flatnonzero(np.isin(examples.digests, digests[: len(rows)])):
            if isinstance(name := examples.names[i], str) or str(name) in positions:
                labels[i] = label_of[int(examples.digests[i])]
        return labels

    def _restricted_to_recorded(self, splits: Splits) -> leakage.Sources:
        """Without the images and labels that the run lacked, such as unreadable files."""
        train = splits.train.take(self._was_trained_on(splits.train))
        is_new = train.labeled & ~np.isin(train.digests, self.digests["labeled"])
        kept = {"train": train.relabeled(np.where(is_new, UNLABELED, train.labels))}
        for name, examples in splits.held_out.items():
            kept[name] = examples.take(np.isin(examples.digests, self.digests["held_out"]))
        images = sum(len(getattr(splits, name)) - len(examples) for name, examples in kept.items())
        if images or is_new.any():
            messages.warn(
                f"{images:,} images and {is_new.sum():,} labels that this run did not begin with "
                "are left out. A new --run_dir would use them."
            )
        return kept


def read(run: Path, description: dict[str, Any]) -> Format1Split | None:
    try:
        classes, digests = tuple(description["classes"]), archives.load(run / "digests.npz")
        rows = table_io.read_own(run / "split.csv")
        labels = [classes.index(label) for _, role, label in rows if role == "labeled"]
        if len(labels) == len(digests["labeled"]):
            return Format1Split(classes, digests, rows)
    except archives.Unreadable, OSError, ValueError, csv.Error:
        pass
    messages.warn(
        f"split.csv or digests.npz in {run} is damaged. The run can carry on only if splitting the "
        "data again gives the same split."
    )
    return None
