"""Finding a table's separator and its header row, if it has one."""

import itertools
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.images import formats
from mean_teacher_tf.data.tables import table_io
from mean_teacher_tf.data.tables.label_cells import NOT_UTF8, not_utf8
from mean_teacher_tf.data.tables.table_io import Row, Sheet

MAX_ROWS_ABOVE_HEADER = 200

# Column names without case or punctuation. An earlier one beats a later one.
PATH_NAMES = ["path", "filepath", "imagepath", "filename", "file", "image", "imagename"]
PATH_NAMES += ["imagefile", "img", "photo", "imageid", "imgid", "idcode", "id"]
PATH_NAMES += ["imageidclassid", "imagelabel"]  # tables of run lengths join the two
_LABEL_NAMES = ("label", "class", "classname", "category", "labels", "tags", "choice")


class Layout(NamedTuple):
    sheet: Sheet
    above: list[Row]  # titles and the like
    header: list[str]  # without a header row, the columns' numbers
    below: list[Row]  # those that have been read, which the sheet's own rows follow

    @property
    def score(self) -> tuple[bool, bool]:
        return _header_score(self.header)


def key(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def first_of(known: Sequence[str], cells: Sequence[str]) -> str | None:
    names = set(map(key, cells))
    return next((name for name in known if name in names), None)


def is_file_name(cell: str) -> bool:
    return formats.has_suffix(cell.strip()) and "://" not in cell


def find(file: Path, image_column: str, is_image_id: Callable[[str], bool]) -> Layout:
    """`is_image_id` searches the disk, so it is asked only if no header or file name is found."""
    names = [*filter(str.isidentifier, [key(image_column)]), *PATH_NAMES]
    sheets = table_io.read(file)
    starts = [list(itertools.islice(sheet.rows, MAX_ROWS_ABOVE_HEADER)) for sheet in sheets]
    for is_image in (is_file_name, is_image_id):
        layouts = (_layout(*pair, names, is_image) for pair in zip(sheets, starts, strict=True))
        if found := [each for each in layouts if each]:
            return _best(file, found)
    if any(NOT_UTF8.search(cell) for _, cells in starts[0] for cell in cells):
        raise not_utf8(file)
    raise UserError(f"{file} has no column that names images. Give its header as --image_column.")


def _best(file: Path, found: list[Layout]) -> Layout:
    # Names may hold spaces, so spaces are the separator only if nothing else gives a table.
    others = [each for each in found if each.sheet.separator != " "]
    is_label_first = all(_starts_with_a_number(file, each) for each in others)
    best = max(found if is_label_first else others, key=lambda layout: layout.score)
    names = [each.sheet.name for each in found if each.score[0] == best.score[0]]
    if best.sheet.name and len(names) > 1:
        raise UserError(f"{file}: the sheets {' and '.join(names)} both list images. Keep one.")
    return best


def _starts_with_a_number(file: Path, layout: Layout) -> bool:
    """Whether its rows are like "3 cat.jpg", and are not names of files."""
    cells = [cell for _, row in layout.below for cell in row]
    return all(re.fullmatch(r"\d+ \S+", c) and not (file.parent / c).exists() for c in cells)


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _header_score(cells: list[str]) -> tuple[bool, bool]:
    """A title can contain a path's header too, but it names no labels and fills one cell."""
    return first_of(_LABEL_NAMES, cells) is not None, _filled(cells) > 1


def _layout(
    sheet: Sheet, start: list[Row], path_names: list[str], is_image: Callable[[str], bool]
) -> Layout | None:
    """The header is the row that names an image column, or else the last before any image."""
    rows = [cells for _, cells in start]
    first = next((i for i, cells in enumerate(rows) if any(map(is_image, cells))), len(rows))
    width = _filled(rows[first]) if first < len(rows) else 0
    candidates = [i for i in range(first) if _filled(rows[i]) >= min(max(width, 1), 2)]
    if named := [i for i in candidates if first_of(path_names, rows[i])]:
        at = max(named, key=lambda i: _header_score(rows[i]))
        return Layout(sheet, start[:at], rows[at], start[at + 1 :])
    if not width:
        return None
    if not candidates:
        numbers = [str(number + 1) for number in range(max(map(len, rows[first:])))]
        return Layout(sheet, start[:first], numbers, start[first:])
    header = rows[at := candidates[-1]]
    if header[0] and _filled(header) == width - 1 and is_image(rows[first][0]):
        header = ["image", *header]  # R, and CelebA, leave the first column without a header
    return Layout(sheet, start[:at], header, start[at + 1 :])
