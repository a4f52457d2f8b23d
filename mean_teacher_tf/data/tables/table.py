"""A table with a row for each image: its header, its rows, and its column of images."""

import functools
import re
from collections.abc import Sequence
from pathlib import Path

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.base.formatting import listed
from mean_teacher_tf.data.tables import header, match_paths
from mean_teacher_tf.data.tables.header import PATH_NAMES, is_file_name, key
from mean_teacher_tf.data.tables.table_io import Row, plain
from mean_teacher_tf.data.tables.workbook import UNCOMPUTED
from mean_teacher_tf.recipes.schema import DataConfig

ROWS_SAMPLED = 50
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sums?|counts?|mean|average", re.IGNORECASE)
_NUMBER = re.compile(rf"-?[\d.,]+ ?%?|{UNCOMPUTED}.*")
_MASK_COLUMN = re.compile(r"mask|label|annot|seg|^gt|truth|target")


class Table:
    def __init__(self, file: Path, options: DataConfig | None = None) -> None:
        self.file, self.options = file, options or DataConfig()
        self.search_folders = list(filter(Path.is_dir, map(Path, self.options.unlabeled)))
        layout = header.find(file, self.options.image_column, self._is_image_id)
        self.separator, self.above = layout.sheet.separator, layout.above
        self.header = layout.header
        self.rows = [*layout.below, *layout.sheet.rows]

    def name(self, column: int) -> str:
        return self.header[column].strip()

    def column(self, known: Sequence[str]) -> int | None:
        """The index of the column with the first of the `known` names that occurs."""
        name = header.first_of(known, self.header)
        if name is None:
            return None
        names = list(map(key, self.header))
        written = [cell.strip().casefold() for cell in self.header]
        if written.count(written[names.index(name)]) > 1:
            raise UserError(f"{self.file}: two columns have the same name, {name}.")
        return names.index(name)

    def chosen(self, flag: str) -> list[int] | None:
        """The columns that a flag names, or None if it is not given.

        The flags are for --dataset. Another table need not have such columns.
        """
        text: str = getattr(self.options, flag)
        if not text or (text.casefold() == "none" and flag in ("split_column", "group_column")):
            return [] if text else None
        is_one = self.column([key(text)]) is not None or flag != "label_column"
        found = []
        for name in [text] if is_one else text.split(","):
            column = self.column([key(name)])
            if column is None and name.isdecimal() and 0 < int(name) <= len(self.header):
                column = int(name) - 1
            if column is None and str(self.file) == self.options.dataset:
                has = ", ".join(map(str.strip, self.header[:20]))
                raise UserError(f"--{flag}: {self.file} has no column {name}. It has {has}.")
            found.append(column)
        return None if None in found else [each for each in found if each is not None]

    def ask(self, what: str, readings: Sequence[str], flag: str) -> UserError:
        return UserError(f"{self.file}: {what} could be {' or '.join(readings)}. Give --{flag}.")

    def quoted(self, columns: Sequence[int]) -> str:
        return listed(repr(self.name(column)) for column in columns)

    @functools.cached_property
    def file_columns(self) -> list[int]:
        """Those in which most of the filled cells are names of image files."""
        cells = ([cell for cell in column if cell] for column in self._sample)
        return [i for i, some in enumerate(cells) if 2 * sum(map(is_file_name, some)) > len(some)]

    @property
    def mask_columns(self) -> list[int]:
        return [i for i in self.file_columns if _MASK_COLUMN.search(key(self.header[i]))]

    @functools.cached_property
    def path_column(self) -> int:
        """It is found by its content, unless its header leaves no doubt."""
        if chosen := self.chosen("image_column"):
            return chosen[0]
        named, found = self.column(PATH_NAMES), self.file_columns
        if named is not None and (key(self.header[named]) in PATH_NAMES[:3] or named in found):
            return named
        if len(found) > 1:
            found = [i for i in found if i not in self.mask_columns] or found
        if not found and named is not None and key(self.header[named]) != "id":
            return named
        if not found:  # a column called id may only number the rows
            counts = [sum(map(self._is_image_id, set(cells))) for cells in self._sample]
            found = [i for i, count in enumerate(counts) if count == max(counts)]
            if named is not None and (len(self.header) < 3 or not max(counts)):
                return named
        if len(found) > 1:
            raise self.ask("the images", [self.quoted([i]) for i in found], "image_column")
        return found[0]

    @functools.cached_property
    def _sample(self) -> list[list[str]]:
        """Each column's first cells."""
        rows = [cells for _, cells in self._filled_rows()[:ROWS_SAMPLED]]
        return [[row[i].strip() for row in rows] for i in range(len(self.header))]

    @functools.cached_property
    def _files(self) -> match_paths.Index:
        return match_paths.Index.under([self.file.parent, *self.search_folders])

    def _is_image_id(self, cell: str) -> bool:
        return bool(cell.strip() and self._files.matches(cell.strip())[0])

    def _filled_rows(self) -> list[Row]:
        return [
            (line, cells + [""] * (len(self.header) - len(cells)))
            for line, cells in self.rows
            if any(map(str.strip, cells)) and not self.repeats_header(cells)
        ]

    @functools.cached_property
    def body(self) -> list[Row]:
        """The rows of images, each padded to the header's width."""
        rows = self._filled_rows()
        return [row for row in rows if not self._is_totals(row[1], is_last=row is rows[-1])]

    def _is_totals(self, cells: list[str], is_last: bool) -> bool:
        if path := cells[self.path_column].strip():
            return bool(_TOTAL.fullmatch(path))
        filled = [cell.strip() for cell in cells if cell.strip()]
        are_numbers = len(filled) > 1 and all(map(_NUMBER.fullmatch, filled))
        return any(map(_TOTAL.fullmatch, filled)) or (is_last and are_numbers)

    def repeats_header(self, cells: list[str]) -> bool:
        """Whether this row is the header again, as in tables that were concatenated."""
        own = (cell.strip("\ufeff ").casefold() for cell in [*cells, *[""] * len(self.header)])
        same = (a == b.strip().casefold() for a, b in zip(own, self.header, strict=False))
        return len(self.header) > 1 and all(same)

    def cells(self, column: int) -> list[str]:
        """One for each row of `body`."""
        cells = [row[column].strip() for _, row in self.body]
        if formula := next((cell for cell in cells if cell.startswith(UNCOMPUTED)), None):
            raise UserError(
                f"{self.file}: the formula in {formula.removeprefix(UNCOMPUTED)} has never been "
                "computed. Open the file in a spreadsheet, and save it."
            )
        return cells

    def locate(self, column: int, search_folders: Sequence[Path] = ()) -> dict[int, str]:
        """By line: the absolute path of the file that this column names, where it names one."""
        for line, cells in self.body:
            if any(map(str.strip, cells[len(self.header) :])):
                raise UserError(f"{self.file}, line {line}: more cells than columns. Quote them.")
        pairs = zip(self.body, map(plain, self.cells(column)), strict=True)
        written = {line: cell for (line, _), cell in pairs if cell}
        return match_paths.locate(self.file, written, [*self.search_folders, *search_folders])
