"""The folder of masks that the `predict` command writes."""

import itertools
import os
from collections.abc import Iterable
from pathlib import Path

from mean_teacher_tf.base import atomic
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.base.hashing import hex_digest
from mean_teacher_tf.data.labels.mask_pairs import relative_stem
from mean_teacher_tf.data.readers.mask_folders import PREDICTIONS, image_folder
from mean_teacher_tf.data.tables import table_io
from mean_teacher_tf.tasks.segmentation import regions
from mean_teacher_tf.tasks.writer import HEADER, Prediction, Writer, row_of


class MaskWriter(Writer):
    """Each mask has its image's name and place in the tree, so the folder can serve as masks/."""

    def __post_init__(self) -> None:
        folder = self.output
        if self.with_probabilities:
            raise UserError("--probabilities is not for segmentation. Python's load gives them.")
        # Until the last mask is written, this marks the folder as that of these very images.
        self.marker = folder / f".unfinished-{hex_digest(*map(os.fsencode, self.paths))}"
        is_taken = any(folder.glob("[!.]*")) and not self.marker.exists()
        if folder.suffix.lower() == ".csv" or folder.is_file() or is_taken:
            raise UserError(f"--output={folder} must be a new or empty folder, for the masks.")
        root = Path(os.path.commonpath([os.path.dirname(path) for path in self.paths]))
        if self.source.is_dir():
            images = image_folder(self.source) or self.source
            root = images if root.is_relative_to(images) else self.source
        suffix = ".json" if self.as_polygons else ".png"
        self.file_of = {path: folder / (relative_stem(path, root) + suffix) for path in self.paths}
        image_of: dict[str, str] = {}
        for path, file in self.file_of.items():
            if (other := image_of.setdefault(str(file).casefold(), path)) != path:
                raise UserError(f"{other} and {path} would have the same mask. Rename one.")

    def write(self, predictions: Iterable[Prediction]) -> list[bool]:
        table, rows, unfamiliar = self.output / PREDICTIONS, [], []
        atomic.write_text(self.marker, "")
        for each in predictions:
            self._write_mask(each, self.file_of[str(each.path)])
            measures = regions.areas_and_counts(each.mask, len(self.task.classes))
            rows.append([*row_of(each, table), *itertools.chain(*measures)])
            unfamiliar.append(each.unfamiliar)
        columns = (f"{name} {what}" for name in self.task.classes for what in ("pixels", "regions"))
        table_io.write(table, [*HEADER, *columns], rows)
        for folder in {self.output, *(file.parent for file in self.file_of.values())}:
            atomic.clear_partials(folder)
        self.marker.unlink()
        return unfamiliar

    def _write_mask(self, prediction: Prediction, file: Path) -> None:
        if self.as_polygons:
            image = os.path.relpath(os.path.realpath(str(prediction.path)), file.parent.resolve())
            atomic.write_text(file, regions.as_labelme(prediction.mask, self.task.classes, image))
        else:
            with atomic.writing(file) as partial:
                self.task.encoding.save(prediction.mask, partial)
