"""What the readers of annotation files share."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.images import scan
from mean_teacher_tf.data.readers.loader import RecordLoader
from mean_teacher_tf.data.records import split_in


def has_class_folders(path: Path, loader: RecordLoader) -> bool:
    """Whether it could also be read as a folder for each class."""
    folders = scan.subfolders(path) if path.is_dir() else []
    names = (f for f in folders if not (split_in(f.name) or loader.has_other_role(f, path)))
    return sum(bool(scan.sample(folder)) for folder in names) > 1


def task_of(paths: Sequence[Path], loader: RecordLoader, annotations: str) -> str:
    for path in paths:
        if has_class_folders(path, loader):
            raise UserError(
                f"{path} has {annotations}, and folders that may be classes. Give "
                "--task=segmentation or --task=classification."
            )
    return "segmentation"


def read_json(file: Path | str) -> Any:
    return json.loads(Path(file).read_bytes())


@contextmanager
def parsing(place: object, format_name: str) -> Iterator[None]:
    """Inside, a field that is missing or of the wrong kind gives a message that names `place`."""
    try:
        yield
    except KeyError as name:
        raise UserError(f"{place} cannot be read as {format_name}: {name} is missing.") from None
    except (ValueError, TypeError, AttributeError, IndexError) as error:
        raise UserError(f"{place} cannot be read as {format_name}: {error}.") from None
