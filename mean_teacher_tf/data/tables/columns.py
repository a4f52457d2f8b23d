"""Label tables as people have them: which row is the header, and what each column means."""

import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from mean_teacher_tf.base import messages
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.images import formats
from mean_teacher_tf.data.tables import table_io
from mean_teacher_tf.data.tables.label_cells import BOOLEANS, NOT_UTF8, SAVE_AS_UTF8
from mean_teacher_tf.data.tables.table_io import Row, Sheet, plain

MAX_ROWS_ABOVE_HEADER = 200

# Column names without case or punctuation. An earlier one beats a later one.
_PATH = ["path", "filepath", "imagepath", "filename", "file", "image", "imagename", "imagefile"]
_PATH += ["img", "photo", "imageid", "imgid", "idcode", "id"]
_LABEL = ["label", "class", "classname", "category", "labels", "tags", "choice"]
_NEVER_LABELS = {"number", "guess", "confidence", "problem", "split", "set", "fold"}
_NEVER_LABELS |= {"note", "notes", "comment", "width", "height", "date", "url"}
_NEVER_LABELS |= {"annotationid", "annotator", "createdat", "updatedat", "leadtime"}  # Label Studio


@dataclass(frozen=True)
class Table:
    file: Path
    separator: str
    above: list[Row]  # titles and the like
    header: list[str]
    rows: list[Row]

    @classmethod
    def read(cls, file: Path) -> "Table":
        """The header is the early row that looks most like one. It also shows the separator."""
        found = [each for sheet in table_io.read(file) if (each := _header_in(sheet))]
        if not found:
            if file.suffix.lower() != ".xlsx" and NOT_UTF8.search(_start_of(file)):
                raise not_utf8(file)
            raise UserError(f"{file} needs a header row with path and label in it.")
        best = max(found, key=lambda header: _header_score(header.cells))
        has_labels = _header_score(best.cells)[0]
        names = [each.sheet.name for each in found if _header_score(each.cells)[0] == has_labels]
        if best.sheet.name and len(names) > 1:
            raise UserError(f"{file}: the sheets {' and '.join(names)} both list images. Keep one.")
        rows = [*best.below, *best.sheet.rows]
        return cls(file, best.sheet.separator, best.above, best.cells, rows)

    def column(self, known: Sequence[str]) -> int | None:
        """The index of the column with the first of the `known` names that occurs."""
        name = _first(known, self.header)
        if name is None:
            return None
        names = list(map(_key, self.header))
        written = [cell.strip().casefold() for cell in self.header]
        if written.count(written[names.index(name)]) > 1:
            raise UserError(f"{self.file}: two columns have the same name, {name}.")
        return names.index(name)

    @functools.cached_property
    def path_column(self) -> int:
        """The column with a path's header, unless it holds ids and another holds file names."""
        named = self.column(_PATH)
        assert named is not None  # or this would not be the header
        first_rows = [cells for _, cells in itertools.islice(self.body(), 50)]
        with_files = [
            i for i in range(len(self.header)) if any(_is_file_name(row[i]) for row in first_rows)
        ]
        is_exact = _key(self.header[named]) in _PATH[:3]
        return with_files[0] if len(with_files) == 1 and not is_exact else named

    def label_columns(self, prefer_tags: bool = False) -> list[int]:
        """The column of labels, or else the columns of a table that has one for each class."""
        if (named := self.column(["tags", *_LABEL] if prefer_tags else _LABEL)) is not None:
            return [named]
        rows = [cells for _, cells in self.body()]
        booleans, others, nearly_booleans = [], [], []
        for i, name in enumerate(map(_key, self.header)):
            values = {cells[i].strip().casefold() for cells in rows}
            if i == self.path_column or name in ("", "picked", "skipped", "revision"):
                continue
            if values <= {*BOOLEANS, "-1"} and values != {""}:
                booleans.append(i)
            elif name not in _NEVER_LABELS and 2 * len(values & BOOLEANS.keys()) > len(values):
                nearly_booleans.append(i)  # it is empty, or has a typo that is reported later
            is_numbering = len(values) == len(rows) >= 4 and "" not in values
            if name not in _NEVER_LABELS and not is_numbering:
                others.append(i)
        if len(others) > 1:
            others = [i for i in others if i in booleans or _key(self.header[i]) not in _PATH]
        if len(booleans) > 1 and set(others) <= {*booleans, *nearly_booleans}:
            return sorted(booleans + nearly_booleans)
        if len(others) <= 1:
            return others
        listed = ", ".join(repr(self.header[i].strip()) for i in others[:10])
        raise UserError(
            f"{self.file}: the labels could be any of {listed}. Give their column the header label."
        )

    def body(self) -> Iterator[Row]:
        """The rows that are not empty, each padded to the header's width."""
        for line, cells in self.rows:
            if any(map(str.strip, cells)) and not self.repeats_header(cells):
                yield line, cells + [""] * (len(self.header) - len(cells))

    def repeats_header(self, cells: list[str]) -> bool:
        """Whether this row is the header again, as in tables that were concatenated."""
        pairs = itertools.zip_longest(cells, self.header, fillvalue="")
        same = (cell.strip("\ufeff ").casefold() == name.strip().casefold() for cell, name in pairs)
        return len(self.header) > 1 and all(same)

    def paths(self) -> list[tuple[int, str]]:
        """The line number and the path, as written, of each row that has a path."""
        for line, cells in self.body():
            if any(map(str.strip, cells[len(self.header) :])):
                raise UserError(
                    f"{self.file}, line {line}: more cells than columns. Quote the text."
                )
        cells_by_line = ((line, plain(cells[self.path_column])) for line, cells in self.body())
        return [(line, path) for line, path in cells_by_line if path]

    def say_what_was_guessed(self) -> None:
        if self.column(_LABEL) is None:
            first, *more = (self.header[i].strip() for i in self.label_columns())
            meaning = "each column of 0 and 1 is a class" if more else f"{first} holds the labels"
            messages.say("Table", f"{self.file.name}: {meaning}")


def not_utf8(file: Path) -> UserError:
    return UserError(f"{file} {SAVE_AS_UTF8}.")


def _start_of(file: Path) -> str:
    with open(file, encoding="utf-8", errors="surrogateescape") as text:
        return text.read(1000)


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def _first(known: Sequence[str], cells: list[str]) -> str | None:
    names = set(map(_key, cells))
    return next((name for name in known if name in names), None)


def _is_file_name(cell: str) -> bool:
    return formats.has_suffix(cell.strip()) and "://" not in cell


class _Header(NamedTuple):
    sheet: Sheet
    above: list[Row]
    cells: list[str]
    below: list[Row]  # those that have been read, which the sheet's own rows follow


def _header_score(cells: list[str]) -> tuple[bool, bool]:
    """A title can contain a path's header too, but it names no labels and fills one cell."""
    return _first(_LABEL, cells) is not None, sum(map(bool, cells)) > 1


def _header_in(sheet: Sheet) -> _Header | None:
    start = list(itertools.islice(sheet.rows, MAX_ROWS_ABOVE_HEADER))
    before_data = itertools.takewhile(lambda row: not any(map(_is_file_name, row[1])), start)
    candidates = [i for i, (_, cells) in enumerate(before_data) if _first(_PATH, cells)]
    if not candidates:
        return None
    at = max(candidates, key=lambda i: _header_score(start[i][1]))
    return _Header(sheet, start[:at], start[at][1], start[at + 1 :])
