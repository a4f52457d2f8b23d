"""Masks in the same folders as their images, such as X_mask.png beside X.jpg."""

from collections.abc import Sequence
from pathlib import Path

from mean_teacher_tf.data.images import scan
from mean_teacher_tf.data.labels import mask_pairs
from mean_teacher_tf.data.readers import annotated
from mean_teacher_tf.data.readers.interface import Reader, Source
from mean_teacher_tf.data.readers.loader import RecordLoader
from mean_teacher_tf.data.records import Record


class MasksBeside(Reader):
    tasks = ("segmentation",)
    layout = "a folder with X_mask.png beside X.jpg"

    def accepts(self, path: Path, loader: RecordLoader) -> bool:
        return bool(mask_pairs.beside(scan.sample(path)))

    def detect_task(self, paths: Sequence[Path], loader: RecordLoader) -> str:
        return annotated.task_of(paths, loader, "masks")

    def read(self, source: Source, loader: RecordLoader) -> list[Record]:
        paths = scan.walk(source.path, loader.problems)
        masks = mask_pairs.beside(paths)
        images = sorted({*paths} - {*masks})
        mask_of = mask_pairs.pair(images, masks, (source.path, source.path))
        return [Record(path, mask_of.get(path, "")) for path in images]

    def without_annotations(self, root: Path, paths: list[str]) -> list[str]:
        masks = set(mask_pairs.beside(paths))
        return [path for path in paths if path not in masks]
