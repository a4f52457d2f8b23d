"""Label tables as people have them: which row is the header, and what each column means."""

import functools
import itertools
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from mean_teacher_tf.base import messages
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data import formats, sheets
from mean_teacher_tf.data.sheets import Row, Sheet, plain

NO_LABEL = ("unlabeled", "unlabelled")
# The values of the column `picked`, which says whether a label can be scored.
RANDOM, SUGGESTED = "random", "suggested"
RANDOM_SHARE = 1 / 3  # of the images that are picked for labelling
MOST_ROWS_ABOVE_HEADER = 200

# Column names without case or punctuation. An earlier one beats a later one.
_PATH = ["path", "filepath", "imagepath", "filename", "file", "image", "imagename", "imagefile"]
_PATH += ["img", "photo", "imageid", "imgid", "idcode", "id"]
_LABEL = ["label", "class", "classname", "category", "labels", "choice"]
_NEVER_LABELS = {"number", "guess", "confidence", "problem", "split", "set", "fold"}
_NEVER_LABELS |= {"note", "notes", "comment", "width", "height", "date", "url"}
_NEVER_LABELS |= {"annotationid", "annotator", "createdat", "updatedat", "leadtime"}  # Label Studio
_MARKS = {"": False, "0": False, "0.0": False, "false": False, "1": True, "1.0": True, "true": True}
_NOT_UTF8 = re.compile(r"[\udc80-\udcff]")


class Entry(NamedTuple):
    """One image, as a folder or a table lists it."""

    path: str
    label: str = ""  # empty where there is none
    picked: str = ""  # RANDOM or SUGGESTED, if `suggest` picked it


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
        found = [each for sheet in sheets.read(file) if (each := _header_in(sheet))]
        if not found:
            if file.suffix.lower() != ".xlsx" and _NOT_UTF8.search(_start_of(file)):
                raise not_utf8(file)
            raise UserError(f"{file} needs a header row with path and label in it.")
        best = max(found, key=lambda header: _fitness(header.cells))
        has_labels = _fitness(best.cells)[0]
        rivals = [each.sheet.name for each in found if _fitness(each.cells)[0] == has_labels]
        if best.sheet.name and len(rivals) > 1:
            raise UserError(
                f"{file}: the sheets {' and '.join(rivals)} both list images. Keep one."
            )
        rows = [*best.below, *best.sheet.rows]
        return cls(file, best.sheet.separator, best.above, best.cells, rows)

    def column(self, known: Sequence[str]) -> int | None:
        """Where the first of the `known` names stands."""
        name = _first(known, self.header)
        if name is None:
            return None
        names = list(map(_bare, self.header))
        written = [cell.strip().casefold() for cell in self.header]
        if written.count(written[names.index(name)]) > 1:
            raise UserError(f"{self.file}: two columns have the same name, {name}.")
        return names.index(name)

    @functools.cached_property
    def path_column(self) -> int:
        """The one that is named so, unless that holds bare ids and another holds file names."""
        named = self.column(_PATH)
        assert named is not None  # or this would not be the header
        first_rows = [cells for _, cells in itertools.islice(self.body(), 50)]
        with_files = [
            i for i in range(len(self.header)) if any(_is_file_name(row[i]) for row in first_rows)
        ]
        is_exact = _bare(self.header[named]) in _PATH[:3]
        return with_files[0] if len(with_files) == 1 and not is_exact else named

    def label_columns(self) -> list[int]:
        """The column of labels, or else the columns of a table that has one for each class."""
        if (named := self.column(_LABEL)) is not None:
            return [named]
        rows = [cells for _, cells in self.body()]
        marks, others = [], []
        for i, name in enumerate(map(_bare, self.header)):
            values = {cells[i].strip().casefold() for cells in rows}
            if i == self.path_column or name in ("", "picked", "skipped", "revision"):
                continue
            if values <= _MARKS.keys() and values != {""}:
                marks.append(i)
            is_numbering = len(values) == len(rows) >= 4 and "" not in values
            if name not in _NEVER_LABELS and not is_numbering:
                others.append(i)
        if len(others) > 1:
            others = [i for i in others if i in marks or _bare(self.header[i]) not in _PATH]
        if len(marks) > 1 and set(others) <= set(marks):
            return marks
        if len(others) <= 1:
            return others
        listed = ", ".join(repr(self.header[i].strip()) for i in others[:10])
        raise UserError(
            f"{self.file}: the labels could be any of {listed}. Name their column label."
        )

    def body(self) -> Iterator[Row]:
        """The rows that say something, each at least as wide as the header."""
        for line, cells in self.rows:
            if any(map(str.strip, cells)) and not self.repeats_header(cells):
                yield line, cells + [""] * (len(self.header) - len(cells))

    def repeats_header(self, cells: list[str]) -> bool:
        """Tables that were joined end to end do."""
        pairs = itertools.zip_longest(cells, self.header, fillvalue="")
        same = (cell.strip("\ufeff ").casefold() == name.strip().casefold() for cell, name in pairs)
        return len(self.header) > 1 and all(same)

    def entries(self, labels: bool = True) -> list[tuple[int, Entry]]:
        """Each row's line number and entry, with its path as written.

        Without `labels`, a column of paths is all that is needed, and every label is empty.
        """
        path_column, picked_column = self.path_column, self.column(["picked"])
        columns = self.label_columns() if labels else []
        if labels and not columns:
            raise UserError(f"{self.file} has no column of labels. Name one label.")
        entries = []
        for line, cells in self.body():
            try:
                if any(map(str.strip, cells[len(self.header) :])):
                    raise ValueError("more cells than columns. Quote the text")
                path, label = plain(cells[path_column]), self._label(cells, columns)
                if label and not path:
                    raise ValueError(f"the label {label!r} has no path")
            except ValueError as fault:
                raise UserError(f"{self.file}, line {line}: {fault}.") from None
            picked = "" if picked_column is None else cells[picked_column].strip().casefold()
            if path:
                known = picked if picked in (RANDOM, SUGGESTED) else ""
                entries.append((line, Entry(path, label, known)))
        return entries

    def say_what_was_guessed(self) -> None:
        if self.column(_LABEL) is None:
            first, *more = (self.header[i].strip() for i in self.label_columns())
            meaning = "each column of 0 and 1 is a class" if more else f"{first} holds the labels"
            messages.say("Table", f"{self.file.name}: {meaning}")

    def _label(self, cells: list[str], columns: list[int]) -> str:
        if len(columns) == 1:
            found = _labels_in(cells[columns[0]])
        else:
            found = [plain(self.header[i]) for i in columns if _MARKS[cells[i].strip().casefold()]]
        if len(found) > 1:
            raise ValueError(f"it has the labels {' and '.join(found)}; an image can have only one")
        label = found[0] if found else ""
        if _NOT_UTF8.search(label):
            raise not_utf8(self.file)
        if re.search(r"[\n\r]", label):
            raise ValueError("a cell holds a line break, or a quotation mark is not closed")
        if re.search(r"[\x00-\x1f]", label):
            raise ValueError(f"the label {label!r} has control characters")
        return "" if label.casefold() in NO_LABEL else label


def not_utf8(file: Path) -> UserError:
    return UserError(f"{file} is not UTF-8 text. Save it as CSV UTF-8.")


def _start_of(file: Path) -> str:
    with open(file, encoding="utf-8", errors="surrogateescape") as text:
        return text.read(1000)


def _labels_in(cell: str) -> list[str]:
    cell = cell.strip()
    if cell.casefold() in sheets.MAYBE_MISSING:
        raise ValueError(
            f"{cell!r} may be a class or a missing label. Leave the cell empty, or write '{cell}"
        )
    if re.fullmatch(r'\{"choices": ?\[.*\]\}', cell):  # how Label Studio writes a list
        return list(map(str, json.loads(cell)["choices"]))
    return [plain(cell)]


def _bare(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def _first(known: Sequence[str], cells: list[str]) -> str | None:
    names = set(map(_bare, cells))
    return next((name for name in known if name in names), None)


def _is_file_name(cell: str) -> bool:
    return formats.has_suffix(cell.strip()) and "://" not in cell


class _Header(NamedTuple):
    sheet: Sheet
    above: list[Row]
    cells: list[str]
    below: list[Row]  # those that have been read, which the sheet's own rows follow


def _fitness(cells: list[str]) -> tuple[bool, bool]:
    """A title may name a path column too, but it names no labels and fills one cell."""
    return _first(_LABEL, cells) is not None, sum(map(bool, cells)) > 1


def _header_in(sheet: Sheet) -> _Header | None:
    start = list(itertools.islice(sheet.rows, MOST_ROWS_ABOVE_HEADER))
    before_data = itertools.takewhile(lambda row: not any(map(_is_file_name, row[1])), start)
    candidates = [i for i, (_, cells) in enumerate(before_data) if _first(_PATH, cells)]
    if not candidates:
        return None
    at = max(candidates, key=lambda i: _fitness(start[i][1]))
    return _Header(sheet, start[:at], start[at][1], start[at + 1 :])
