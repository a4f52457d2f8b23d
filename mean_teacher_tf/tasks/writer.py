"""What `predict` writes: a table of labels, or a folder of masks."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from mean_teacher_tf.base import atomic, overwrite
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.images import decode, formats
from mean_teacher_tf.data.tables import table_io
from mean_teacher_tf.recipes.paths import images_and_masks

if TYPE_CHECKING:
    from mean_teacher_tf.tasks.interface import Task
    from mean_teacher_tf.workflows.predict import Answers

HEADER = ("path", "label", "confidence", "unfamiliar")


class LabelTable:
    def __init__(self, file: Path, with_probabilities: bool) -> None:
        overwrite.check(file, "output")
        self.file, self.with_probabilities = file, with_probabilities

    def write(self, task: "Task", batches: Iterable["Answers"]) -> list[bool]:
        """It returns whether each image is unfamiliar."""
        header, rows = list(HEADER), []
        if self.with_probabilities:
            header += [f"{c} probability" if c.casefold() in HEADER else c for c in task.classes]
        for batch in batches:
            for path, _, row, unfamiliar in zip(*batch, strict=True):
                names, confidence = task.answer(row)
                cell, label = table_io.path_cell(path, self.file), task.text(names)
                figures = [round(float(value), 6) for value in row] * self.with_probabilities
                rows.append([cell, label, round(confidence, 6), int(unfamiliar), *figures])
        overwrite.check(self.file, "output")  # again, since that took a while
        table_io.write(self.file, header, rows)
        overwrite.record(self.file)
        return [bool(row[3]) for row in rows]


class MaskFolder:
    """Each mask has its image's name and place in the tree, so the folder can serve as masks/."""

    def __init__(self, folder: Path, source: Path, paths: Sequence[str]) -> None:
        if folder.suffix.lower() == ".csv" or folder.is_file() or any(folder.glob("[!.]*")):
            raise UserError(f"--output={folder} must be a new or empty folder, for the masks.")
        root = os.path.commonpath([os.path.dirname(path) for path in paths])
        if source.is_dir():
            images, _ = images_and_masks(source) or (source, None)
            root = str(images if Path(root).is_relative_to(images) else source)
        self.folder, self.file_of = folder, {}
        image_of: dict[str, str] = {}
        for path in paths:
            below = os.path.relpath(path, root)
            name = os.path.splitext(below)[0] if formats.has_suffix(below) else below
            if (other := image_of.setdefault(name.casefold(), path)) != path:
                raise UserError(f"{other} and {path} would have the same mask. Rename one.")
            self.file_of[path] = folder / f"{name}.png"

    def write(self, task: "Task", batches: Iterable["Answers"]) -> list[bool]:
        """It returns whether each image is unfamiliar."""
        from mean_teacher_tf.tasks.segmentation import Segmentation

        assert isinstance(task, Segmentation)
        table, rows = self.folder / "predictions.csv", []
        for batch in batches:
            for path, _, grid, unfamiliar in zip(*batch, strict=True):
                with atomic.writing(self.file_of[path]) as partial:
                    task.encoding.save(task.mask(grid, decode.upright_size(path)), partial)
                names, confidence = task.answer(grid)
                cell, label = table_io.path_cell(path, table), task.text(names)
                rows.append([cell, label, round(confidence, 6), int(unfamiliar)])
        table_io.write(table, HEADER, rows)
        return [bool(row[3]) for row in rows]
