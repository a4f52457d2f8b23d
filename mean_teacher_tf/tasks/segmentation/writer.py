"""The folder of masks that the `predict` command writes."""

import os
from collections.abc import Iterable
from pathlib import Path

from mean_teacher_tf.base import atomic
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.readers.mask_folders import images_and_masks, relative_stem
from mean_teacher_tf.data.tables import table_io
from mean_teacher_tf.tasks.writer import HEADER, Prediction, Writer, row_of


class MaskWriter(Writer):
    """Each mask has its image's name and place in the tree, so the folder can serve as masks/."""

    def __post_init__(self) -> None:
        folder = self.output
        if self.with_probabilities:
            raise UserError("--probabilities is not for segmentation. Python's load gives them.")
        if folder.suffix.lower() == ".csv" or folder.is_file() or any(folder.glob("[!.]*")):
            raise UserError(f"--output={folder} must be a new or empty folder, for the masks.")
        root = Path(os.path.commonpath([os.path.dirname(path) for path in self.paths]))
        if self.source.is_dir():
            images, _ = images_and_masks(self.source) or (self.source, None)
            root = images if root.is_relative_to(images) else self.source
        self.file_of = {path: folder / f"{relative_stem(path, root)}.png" for path in self.paths}
        image_of: dict[str, str] = {}
        for path, file in self.file_of.items():
            if (other := image_of.setdefault(str(file).casefold(), path)) != path:
                raise UserError(f"{other} and {path} would have the same mask. Rename one.")

    def write(self, predictions: Iterable[Prediction]) -> list[bool]:
        table, rows, unfamiliar = self.output / "predictions.csv", [], []
        for each in predictions:
            with atomic.writing(self.file_of[str(each.path)]) as partial:
                self.task.encoding.save(each.mask, partial)
            rows.append(row_of(each, table))
            unfamiliar.append(each.unfamiliar)
        table_io.write(table, HEADER, rows)
        return unfamiliar
