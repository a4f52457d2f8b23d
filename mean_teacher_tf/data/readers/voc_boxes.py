"""Pascal VOC's XML files without any masks. They are recognised only to say why they are no use."""

from pathlib import Path

from mean_teacher_tf.data import drawings
from mean_teacher_tf.data.images import scan
from mean_teacher_tf.data.readers import annotated
from mean_teacher_tf.data.readers.interface import Reader, Source
from mean_teacher_tf.data.readers.loader import RecordLoader
from mean_teacher_tf.data.records import Record


class VocBoxes(Reader):
    tasks = ("segmentation",)

    def accepts(self, path: Path, loader: RecordLoader) -> bool:
        files = [f for f in scan.sample(path, (".xml",))[:1] if path in Path(f).parents[:2]]
        has_boxes = any(b"<bndbox>" in Path(file).read_bytes() for file in files)
        return has_boxes and not annotated.has_class_folders(path, loader)

    def read(self, source: Source, loader: RecordLoader) -> list[Record]:
        raise drawings.only_boxes(source.path)
