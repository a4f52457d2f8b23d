"""CSV in and out: label tables as people save them, and cells that stay text."""

import csv
import io
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from mean_teacher_tf.base import atomic
from mean_teacher_tf.base.errors import UserError

NO_LABEL = ("unlabeled", "unlabelled")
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


def read_own(path: Path) -> list[list[str]]:
    """The rows below the header of a table that `write` made."""
    with open(path, newline="", encoding="utf-8", errors="surrogateescape") as file:
        return [[_plain(cell) for cell in row] for row in csv.reader(file)][1:]


def path_cell(image: str, table: Path) -> str:
    """How `table` names `image`: relative to its own folder, which is how tables are read."""
    return Path(os.path.relpath(image, os.path.realpath(table.parent))).as_posix()


def read(table: Path, labels: bool = True) -> list[tuple[str, str]]:
    """Each row's absolute path and its label, which is empty for an unlabelled image.

    Without `labels`, a column of paths is all that is needed, and every label is empty.
    """
    try:
        text = table.read_text(encoding="utf-8-sig")
    except UnicodeError:
        raise UserError(f"{table} is not UTF-8 text. Save it as CSV UTF-8.") from None
    wanted = (_PATH, _LABEL) if labels else (_PATH,)
    rows, columns, width = _below_header(table, text, wanted)
    folder, entries = os.path.realpath(table.parent), []
    for line, row in rows:
        cells = [_plain(cell) for cell in row] + [""] * width
        path, label = cells[columns[0]], cells[columns[-1]] if labels else ""
        if fault := _fault(path, label, cells[width:]):
            raise UserError(f"{table}, line {line}: {fault}.")
        if path and not _columns(row, wanted):  # tables joined end to end repeat their header
            path = os.path.normpath(os.path.join(folder, path.replace("\\", "/")))
            entries.append((path, "" if label.casefold() in NO_LABEL else label))
    return entries


def _fault(path: str, label: str, surplus: list[str]) -> str | None:
    if any(surplus):
        return "more cells than columns. Quote the text"
    if "\n" in path + label:
        return "a cell holds a line break, or a quotation mark is not closed"
    if re.search(r"[\x00-\x1f]", label):
        return f"the label {label!r} has control characters"
    if label.casefold() in ("-1", "na", "n/a", "#n/a", "nan", "null"):
        return f"{label!r} may be a class or a missing label. Rename it, or leave the cell empty"
    return f"the label {label!r} has no path" if label and not path else None


def _plain(cell: str) -> str:
    cell = cell.strip()
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _columns(row: list[str], wanted: Sequence[Sequence[str]]) -> list[int]:
    """Where each wanted column is, by the first of its names, if `row` is the header."""
    names = [re.sub(r"[\W_]", "", cell).casefold() for cell in row]
    found = [[name for name in known if name in names] for known in wanted]
    return [names.index(each[0]) for each in found] if all(found) else []


def _below_header(
    table: Path, text: str, wanted: Sequence[Sequence[str]]
) -> tuple[list[tuple[int, list[str]]], list[int], int]:
    """The numbered rows under the header, the wanted columns, and its width.

    The header is the first row that names them all. It also shows which separator is used.
    """
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        try:
            for row in reader:
                if columns := _columns(row, wanted):
                    names = [cell.strip().casefold() for cell in row]
                    if any(names.count(names[column]) > 1 for column in columns):
                        raise UserError(f"{table}: two columns have the same name.")
                    return [(reader.line_num, cells) for cells in reader], columns, len(row)
        except csv.Error as error:
            raise UserError(f"{table}, line {reader.line_num}: {error}.") from None
    raise UserError(f"{table} needs a header row with {' and '.join(w[0] for w in wanted)} in it.")
