"""Picking the reader for each source, and checking what it gives."""

import functools
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mean_teacher_tf.base import messages
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.images import formats, scan
from mean_teacher_tf.data.problems import Problem, Problems
from mean_teacher_tf.data.readers.interface import Reader, Source
from mean_teacher_tf.data.records import SUGGESTED, Record, split_named
from mean_teacher_tf.data.tables.table import Table
from mean_teacher_tf.recipes.paths import split_pattern
from mean_teacher_tf.recipes.registry import DEFAULT_TASK, READERS, TASKS
from mean_teacher_tf.recipes.schema import DataConfig

MIN_FOLDER_GROUPS = 5  # fewer folders are more likely to be kinds of image


def _readers() -> list[Reader]:
    return [entry.load()() for entry in READERS]


def detect_task(paths: Sequence[Path], options: DataConfig | None = None) -> str:
    """The task of --dataset and --extra_labels. Sources of one format are judged together."""
    if options and options.masks:
        return "segmentation"
    loader = RecordLoader(options=options or DataConfig())
    for reader in _readers():
        own = [path for path in paths if reader.accepts(path, loader)]
        if own and (task := reader.detect_task(own, loader)) != DEFAULT_TASK:
            return task
        if DEFAULT_TASK in reader.tasks:
            paths = [path for path in paths if path not in own]
    return DEFAULT_TASK


@dataclass
class RecordLoader:
    """Reads the sources of one command."""

    task: str = DEFAULT_TASK
    problems: Problems = field(default_factory=list)
    search_folders: Sequence[Path] = ()  # for a table's images, besides its own and --unlabeled
    known_classes: Sequence[str] = ()  # of an existing run, which may have one called test
    known_tags: list[str] = field(default_factory=list)  # of the training tables read so far
    options: DataConfig = field(default_factory=DataConfig)

    def __post_init__(self) -> None:
        self.readers = [reader for reader in _readers() if self.task in reader.tasks]
        self._tables: dict[Path, Table] = {}

    @property
    def layouts(self) -> str:
        return ", or ".join(reader.layout for reader in self.readers if reader.layout)

    def table(self, file: Path) -> Table:
        """Several readers may look at one table, which is parsed once."""
        if file not in self._tables:
            self._tables[file] = Table(file, self.options)
        return self._tables[file]

    def reader_for(self, path: Path) -> Reader | None:
        return next((reader for reader in self.readers if reader.accepts(path, self)), None)

    def read(self, path: Path, flag: str) -> list[Record]:
        """Every image of a source, which may hold several splits."""
        source = Source(path, flag)
        if (reader := self.reader_for(path)) is None:
            raise UserError(f"For {self.task}, {source} must be {self.layouts}.")
        records = _not_empty(reader.read(source, self), source)
        is_grouped = TASKS[self.task].per_pixel and self.options.group_column != "none"
        return _grouped_by_folder(records, source) if is_grouped else records

    def one_split(self, path: Path, flag: str) -> list[Record]:
        """Of a source with several splits, --test takes the test split, and so on."""
        records = self.read(path, flag)
        splits = {record.split or "train" for record in records if record.split or record.label}
        wanted = {"test": ("test", "validation"), "validation": ("validation",)}.get(
            flag, ("train",)
        )
        if len(splits) > 1:
            if (split := next(filter(splits.__contains__, wanted), None)) is None:
                raise UserError(f"--{flag}={path} holds splits, but no {wanted[0]} split.")
            records = [record for record in records if (record.split or "train") == split]
        return [record._replace(split="") for record in records]

    def labeled(self, path: Path, flag: str) -> list[Record]:
        """`one_split`, in which some image must have a label."""
        records = self.one_split(path, flag)
        if not any(record.label for record in records):
            raise UserError(f"--{flag}={path} has no labels. It must be {self.layouts}.")
        return records

    def scorable(self, path: Path, flag: str) -> list[Record]:
        """`labeled`, without the images that a model picked, which are no random sample."""
        training_tags = list(self.known_tags)
        records, self.known_tags = self.labeled(path, flag), training_tags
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
            reader = next(reader for reader in _readers() if reader.accepts(path, self))
            paths = reader.images(Source(path, flag), self)
        return _not_empty(paths, Source(path, flag))

    def has_other_role(self, folder: Path, source: Path) -> bool:
        """Whether a folder inside `source` lies in one that is given by another flag."""
        real, own = folder.resolve(), source.resolve()
        return any(own in each.parents and real.is_relative_to(each) for each in self._given)

    @functools.cached_property
    def _given(self) -> list[Path]:
        options = self.options
        paths = *options.unlabeled, *options.extra_labels, options.test, options.validation
        return [Path(path).resolve() for path in paths if os.path.isabs(path)]

    def masks_for(self, source: Path) -> tuple[Path, str] | None:
        """Where --masks has this source's masks, and the pattern of their names.

        The flag is for --dataset, or for one split. The others are taken to be laid out alike.
        """
        if not self.options.masks:
            return None
        (masks, pattern), dataset = split_pattern(self.options.masks), Path(self.options.dataset)
        if masks.is_relative_to(source):
            is_of_one_split = any(map(split_named, masks.relative_to(source).parts[:-1]))
            return None if is_of_one_split and masks.is_dir() else (masks, pattern)
        if source == dataset:
            return masks, pattern
        candidates = [source / masks.name] if masks != dataset else [source]
        if masks.is_relative_to(dataset):
            candidates.insert(0, source / masks.relative_to(dataset))
        if dataset.name in (relative := os.path.relpath(masks, dataset.parent)):
            candidates.append(dataset.parent / relative.replace(dataset.name, source.name))
        found = next(filter(Path.exists, candidates), None)
        return (Path(os.path.normpath(found)), pattern) if found else None

    def images_under(self, root: Path) -> list[str]:
        return self.without_annotations(root, scan.walk(root, self.problems))

    def without_annotations(self, root: Path, paths: list[str]) -> list[str]:
        for reader in self.readers:
            paths = reader.without_annotations(root, paths)
        return paths


def _grouped_by_folder(records: list[Record], source: Source) -> list[Record]:
    """Images with masks often lie in a folder for each patient, video or town."""

    def folder(record: Record) -> str:
        names = Path(record.path).parent.parts[::-1]
        return next(n for n in names if not split_named(n) and n.casefold() != "images")

    count = len({folder(record) for record in records if record.label})
    if count < MIN_FOLDER_GROUPS or any(record.group for record in records):
        return records
    groups = f"each of {count:,} folders is a group"
    messages.say("Folders", f"{source.path.name}: {groups}; --group_column=none turns that off")
    return [record._replace(group=folder(record)) for record in records]


def _not_empty(found: list, source: Source) -> list:
    if not found:
        raise UserError(f"{source} holds no images.")
    return found


def _is_one_image(path: Path) -> bool:
    has_suffix = path.suffix.lower() in formats.SUFFIXES | formats.UNREAD_SUFFIXES
    return has_suffix or (path.is_file() and formats.is_recognised(str(path)))
