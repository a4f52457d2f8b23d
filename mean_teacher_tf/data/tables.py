"""CSV in and out: label tables as people save them, and cells that stay text."""

import csv
import io
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from mean_teacher_tf import atomic
from mean_teacher_tf.errors import UserError

_PATH = ("path", "filepath", "imagepath", "filename", "file", "image")
_LABEL = ("label", "class", "classname", "category")
# A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def write(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    def as_text(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

    with (
        atomic.writing(path) as partial,
        open(partial, "w", newline="", encoding="utf-8", errors="surrogateescape") as file,
    ):
        csv.writer(file).writerows([as_text(cell) for cell in row] for row in (header, *rows))


def path_cell(image: str, table: Path) -> str:
    """How `table` names `image`: relative to its own folder, which is how tables are read."""
    return Path(os.path.relpath(image, os.path.realpath(table.parent))).as_posix()


def read(table: Path) -> list[tuple[str, str]]:
    """Each row's absolute path and its label, which is empty for an unlabelled image."""
    try:
        text = table.read_text(encoding="utf-8-sig")
    except UnicodeError:
        raise UserError(f"{table} is not UTF-8 text. Save it as CSV UTF-8.") from None
    rows, (path_at, label_at), width = _below_header(table, text)
    folder, entries = os.path.realpath(table.parent), []
    for line, row in rows:
        cells = [_plain(cell) for cell in row] + [""] * width
        path, label = cells[path_at], cells[label_at]
        if any(cells[width:]):
            raise UserError(f"{table}, line {line}: more cells than columns. Quote the text.")
        if "\n" in path + label:
            raise UserError(f"{table}, line {line}: a quotation mark is not closed.")
        if label and not path:
            raise UserError(f"{table}, line {line}: the label {label!r} has no path.")
        if path and not _columns(row):  # tables joined end to end repeat their header
            entries.append((os.path.normpath(os.path.join(folder, path.replace("\\", "/"))), label))
    return entries


def _plain(cell: str) -> str:
    cell = cell.strip()
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _columns(row: list[str]) -> tuple[int, int] | None:
    """Where the path and the label are, if `row` is the header."""
    names = [re.sub(r"[\W_]", "", cell).casefold() for cell in row]
    path, label = ([name for name in known if name in names] for known in (_PATH, _LABEL))
    return (names.index(path[0]), names.index(label[0])) if path and label else None


def _below_header(
    table: Path, text: str
) -> tuple[list[tuple[int, list[str]]], tuple[int, int], int]:
    """The numbered rows under the header, its two columns, and its width.

    The header is the first row that names both columns. It also shows which separator is used.
    """
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        try:
            for row in reader:
                if columns := _columns(row):
                    names = [cell.strip().casefold() for cell in row]
                    if any(names.count(names[column]) > 1 for column in columns):
                        raise UserError(f"{table}: two columns have the same name.")
                    return [(reader.line_num, cells) for cells in reader], columns, len(row)
        except csv.Error as error:
            raise UserError(f"{table}, line {reader.line_num}: {error}.") from None
    raise UserError(f"{table} needs a header row with the columns path and label.")
