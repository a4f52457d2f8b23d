"""A table that gives each image's mask as run lengths, or as the path of a file."""

import collections
import itertools
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mean_teacher_tf.base import messages
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data import drawings
from mean_teacher_tf.data.drawings import Drawing, Region, Shape
from mean_teacher_tf.data.images import decode
from mean_teacher_tf.data.readers.interface import Reader, Source
from mean_teacher_tf.data.readers.label_table import with_splits_and_groups
from mean_teacher_tf.data.readers.loader import RecordLoader
from mean_teacher_tf.data.records import Record
from mean_teacher_tf.data.tables import columns, match_paths
from mean_teacher_tf.data.tables.header import key
from mean_teacher_tf.data.tables.table import ROWS_SAMPLED, Table
from mean_teacher_tf.data.tables.table_io import MAYBE_MISSING, plain
from mean_teacher_tf.recipes.registry import DEFAULT_TASK

_RUNS = re.compile(r"\[?\d+,? \d+(,? \d+,? \d+)*\]?")
_RUNS_HEADER = re.compile(r".*(encodedpixels|rle|runlength|mask|segmentation).*")
_IMAGE_AND_CLASS = re.compile(r"(.+\.(?:jpe?g|png|tiff?|bmp))_([^./\\]+)", re.IGNORECASE)
MANY_RUNS = 10  # so many numbers in a cell are run lengths under any header
MASKS_LOOKED_AT = 20


class MaskTable(Reader):
    tasks = ("segmentation",)
    layout = "a table of masks"

    def accepts(self, path: Path, loader: RecordLoader) -> bool:
        table = _table(path, loader)
        return bool(table and (_run_column(table) is not None or _file_column(table) is not None))

    def detect_task(self, paths: Sequence[Path], loader: RecordLoader) -> str:
        """A table of classes may also say where each image's mask is."""
        table = _table(paths[0], loader)
        assert table is not None
        has_classes = _run_column(table) is None and _class_column(table) is not None
        return DEFAULT_TASK if has_classes else self.tasks[0]

    def read(self, source: Source, loader: RecordLoader) -> list[Record]:
        table = _table(source.path, loader)
        assert table is not None
        folders = [*loader.search_folders, *([source.path] if source.path.is_dir() else [])]
        if (column := _run_column(table)) is not None:
            records = _from_run_lengths(table, column, folders)
        else:
            column = _file_column(table)
            assert column is not None
            masks, paths = (table.locate(each, folders) for each in (column, table.path_column))
            records = {line: Record(path, masks.get(line, "")) for line, path in paths.items()}
        return list(dict.fromkeys(with_splits_and_groups(table, [column], records)))


def _table(source: Path, loader: RecordLoader) -> Table | None:
    file = (loader.masks_for(source) or [source])[0] if source.is_dir() else source
    return None if file.is_dir() else loader.table(file)


def _filled(cell: str) -> str:
    return "" if cell.strip().casefold() in MAYBE_MISSING else cell.strip()


def _run_columns(table: Table) -> list[int]:
    """Those in which most cells are pairs of numbers, and some have several pairs."""
    found = []
    for column, name in enumerate(table.header):
        cells = (_filled(row[column]) for _, row in table.body)
        some = list(itertools.islice(filter(None, cells), ROWS_SAMPLED))
        is_named = _RUNS_HEADER.fullmatch(key(name))
        is_long = max((cell.count(" ") for cell in some), default=0) > (
            2 if is_named else MANY_RUNS
        )
        if is_long and sum(bool(_RUNS.fullmatch(cell)) for cell in some) > 0.8 * len(some):
            found.append(column)
    return found


def _run_column(table: Table) -> int | None:
    found = _run_columns(table)
    found = [column for column in found if column in (table.chosen("label_column") or ())] or found
    if len(found) > 1:
        raise table.ask("the masks", [table.quoted([i]) for i in found], "label_column")
    return found[0] if found else None


def _file_column(table: Table) -> int | None:
    found = [column for column in table.mask_columns if column != table.path_column]
    if chosen := table.chosen("label_column"):
        found = [column for column in chosen if column in table.file_columns]
    if len(found) > 1:
        raise table.ask("the masks", [table.quoted([i]) for i in found], "label_column")
    return found[0] if found else None


def _class_column(table: Table) -> int | None:
    named = [
        i
        for i, name in enumerate(table.header)
        if columns.is_label_name(name) or key(name) in ("organ", "celltype")
    ]
    others = [*table.file_columns, *_run_columns(table), table.path_column]
    chosen = [i for i in table.chosen("label_column") or () if i not in others]
    found = chosen or [i for i in named if i not in others]
    if len(found) > 1:
        raise table.ask("the classes", [table.quoted([i]) for i in found], "label_column")
    return found[0] if found else None


def _from_run_lengths(table: Table, column: int, folders: list[Path]) -> dict[int, Record]:
    """An image has a row for each object or class. An empty cell says that there is none."""
    lines, class_column = [line for line, _ in table.body], _class_column(table)
    images = list(map(plain, table.cells(table.path_column)))
    names = [drawings.OBJECT] * len(lines) if class_column is None else table.cells(class_column)
    if all(joined := list(map(_IMAGE_AND_CLASS.fullmatch, images))):
        images, names = ([each[part] for each in joined if each] for part in (1, 2))
    written = {line: image for line, image in zip(lines, images, strict=True) if image}
    paths = match_paths.locate(table.file, written, [*table.search_folders, *folders])
    rows = []
    for line, name, cell in zip(lines, names, map(_filled, table.cells(column)), strict=True):
        if cell and not (_RUNS.fullmatch(cell) and name and line in paths):
            fault = "it needs an image, a class, and pairs of a start and a length"
            raise UserError(f"{table.file}, line {line}: {fault}.")
        if cell:
            rows.append((paths[line], plain(name), np.array(re.findall(r"\d+", cell), np.int64)))
    # Starts that do not increase are each counted from the end of the run before.
    if 2 * sum((np.diff(runs[::2]) <= 0).any() for *_, runs in rows) > len(rows):
        for *_, runs in rows:
            runs[::2] = 1 + np.cumsum(runs)[::2]
    along_rows = _go_along_rows([(path, runs) for path, _, runs in rows])
    direction = "along the rows" if along_rows else "down the columns"
    messages.say("Table", f"{table.file.name}: {table.quoted([column])} runs {direction}")
    shapes = collections.defaultdict(list)
    for path, name, runs in rows:
        shapes[path].append(Shape(name, _region(runs, along_rows)))
    sizes = _stated_sizes(table)
    records = {
        path: Record(
            path,
            f"{table.file} ({written[line]})",
            drawing=Drawing(shapes[path], size=sizes.get(line)),
        )
        for line, path in paths.items()
    }
    return {line: records[path] for line, path in paths.items()}


def _stated_sizes(table: Table) -> dict[int, tuple[int, int]]:
    width, height = table.column(["width", "imgwidth"]), table.column(["height", "imgheight"])
    if width is None or height is None:
        return {}
    sizes = {line: (row[width].strip(), row[height].strip()) for line, row in table.body}
    return {
        line: (int(w), int(h)) for line, (w, h) in sizes.items() if w.isdecimal() and h.isdecimal()
    }


def _painted(runs: np.ndarray, width: int, height: int, along_rows: bool) -> np.ndarray:
    """Pixels are numbered from 1."""
    flat = np.zeros(width * height, bool)
    for start, length in runs.reshape(-1, 2).tolist():
        if start - 1 + length > flat.size:
            raise ValueError(f"its run lengths do not fit {width} x {height} pixels")
        flat[max(start - 1, 0) : start - 1 + length] = True
    return flat.reshape(height, width) if along_rows else flat.reshape(width, height).T


def _region(runs: np.ndarray, along_rows: bool) -> Region:
    return drawings.bitmap(lambda width, height: _painted(runs, width, height, along_rows))


def _go_along_rows(rows: list[tuple[str, np.ndarray]]) -> bool:
    """Most tables count down the columns, and none says so.

    Read the wrong way, a mask falls into stripes, or else its outline misses the image's edges.
    """
    lengths, contrasts = np.zeros(2), np.zeros(2)
    for path, runs in rows[:: len(rows) // MASKS_LOOKED_AT + 1]:
        try:
            with decode.opened(path) as image:
                upright = decode.upright(image, decode.orientation(image))
                greys = np.asarray(upright.convert("F"))
                masks = [_painted(runs, *upright.size, along_rows) for along_rows in (False, True)]
        except decode.Unreadable:
            continue  # it is reported when it is read
        for axis in (0, 1):
            outlines = [np.diff(mask, axis=axis) for mask in masks]
            lengths += [outline.sum() for outline in outlines]
            contrasts += [np.abs(np.diff(greys, axis=axis)[each]).sum() for each in outlines]
    if max(lengths) > 1.5 * min(lengths):
        return bool(lengths[1] < lengths[0])
    return bool(contrasts[1] > 1.5 * contrasts[0])
