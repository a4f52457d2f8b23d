"""What a format must provide: whether a path is in it, and a record for each of its images."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from mean_teacher_tf.data.records import Record
from mean_teacher_tf.recipes.registry import DEFAULT_TASK

if TYPE_CHECKING:
    from mean_teacher_tf.data.readers.loader import RecordLoader


class Source(NamedTuple):
    """A folder or a file, and the flag that named it."""

    path: Path
    flag: str

    def __str__(self) -> str:
        return f"--{self.flag}={self.path}"


class Reader(ABC):
    tasks: Sequence[str] = (DEFAULT_TASK,)  # those that it has labels for
    layout: str = ""  # for error messages, such as "a folder of class folders"

    @abstractmethod
    def accepts(self, path: Path, loader: RecordLoader) -> bool:
        """Whether the path is in this format. It should be quick. See also `loader.options`."""

    @abstractmethod
    def read(self, source: Source, loader: RecordLoader) -> list[Record]:
        """Records with absolute paths. Nothing is decoded. Problems go to `loader.problems`."""

    def images(self, source: Source, loader: RecordLoader) -> list[str]:
        """The paths alone, for a source whose labels are not needed."""
        return [record.path for record in self.read(source, loader)]

    def detect_task(self, paths: Sequence[Path], loader: RecordLoader) -> str:
        """The task of these sources, which it accepts, when --task is not given."""
        return self.tasks[0]

    def without_annotations(self, root: Path, paths: list[str]) -> list[str]:
        """The image files under `root`, without any that are labels in this format."""
        return paths
