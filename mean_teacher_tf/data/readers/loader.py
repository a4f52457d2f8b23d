"""Picking the reader for each source, and checking what it gives."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.images import formats, scan
from mean_teacher_tf.data.problems import Problem, Problems
from mean_teacher_tf.data.readers.interface import Reader, Source
from mean_teacher_tf.data.records import SUGGESTED, Record
from mean_teacher_tf.recipes.registry import DEFAULT_TASK, READERS


def _readers() -> list[Reader]:
    return [entry.load()() for entry in READERS]


def detect_task(paths: Sequence[Path]) -> str:
    """The task of --dataset and --extra_labels. Sources of one format are judged together."""
    for reader in _readers():
        own = [path for path in paths if reader.accepts(path)]
        if own and (task := reader.detect_task(own)) != DEFAULT_TASK:
            return task
        paths = [path for path in paths if path not in own]
    return DEFAULT_TASK


@dataclass
class RecordLoader:
    """Reads the sources of one command."""

    task: str = DEFAULT_TASK
    problems: Problems = field(default_factory=list)
    search_folders: Sequence[Path] = ()  # where else to look for the images that a table names
    known_classes: Sequence[str] = ()  # of an existing run, which may have one called test
    known_tags: list[str] = field(default_factory=list)  # of the tables read so far

    def __post_init__(self) -> None:
        self.readers = [reader for reader in _readers() if self.task in reader.tasks]

    @property
    def layouts(self) -> str:
        return " or ".join(reader.layout for reader in self.readers if reader.layout)

    def reader_for(self, path: Path) -> Reader | None:
        return next((reader for reader in self.readers if reader.accepts(path)), None)

    def read(self, path: Path, flag: str) -> list[Record]:
        """Every image of a source, which may hold several splits."""
        source = Source(path, flag)
        if (reader := self.reader_for(path)) is None:
            raise UserError(f"For {self.task}, {source} must be {self.layouts}.")
        return _not_empty(reader.read(source, self), source)

    def one_split(self, path: Path, flag: str) -> list[Record]:
        records = self.read(path, flag)
        if any(record.split for record in records):
            raise UserError(f"--{flag}={path} holds splits. Name the one to use, such as test/.")
        return records

    def labeled(self, path: Path, flag: str) -> list[Record]:
        """`one_split`, in which some image must have a label."""
        records = self.one_split(path, flag)
        if not any(record.label for record in records):
            raise UserError(f"--{flag}={path} has no labels. It must be {self.layouts}.")
        return records

    def scorable(self, path: Path, flag: str) -> list[Record]:
        """`labeled`, without the images that a model picked, which are no random sample."""
        records = self.labeled(path, flag)
        suggested = [record.path for record in records if record.picked == SUGGESTED]
        self.problems += [Problem(each, "not scored", "suggest chose it") for each in suggested]
        records = [record for record in records if record.picked != SUGGESTED]
        if not any(record.label for record in records):
            raise UserError(f"--{flag}={path} has only labels that suggest chose, not random ones.")
        return records

    def images(self, path: Path, flag: str) -> list[str]:
        """The paths in a folder tree or a table, or one image's. No labels are read."""
        if path.is_dir():
            paths = self.images_under(path)
        elif _is_one_image(path):
            paths = [str(path)]
        else:
            reader = next(reader for reader in _readers() if reader.accepts(path))
            paths = reader.images(Source(path, flag), self)
        return _not_empty(paths, Source(path, flag))

    def images_under(self, root: Path) -> list[str]:
        paths = scan.walk(root, self.problems)
        for reader in self.readers:
            paths = reader.without_annotations(root, paths)
        return paths


def _not_empty(found: list, source: Source) -> list:
    if not found:
        raise UserError(f"{source} holds no images.")
    return found


def _is_one_image(path: Path) -> bool:
    has_suffix = path.suffix.lower() in formats.SUFFIXES | formats.UNREAD_SUFFIXES
    return has_suffix or (path.is_file() and formats.is_recognised(str(path)))
