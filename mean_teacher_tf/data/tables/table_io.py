"""Cells in and out of CSV and .xlsx files."""

import csv
import io
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from mean_teacher_tf.base import atomic, overwrite
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.problems import Problems
from mean_teacher_tf.data.tables import workbook

SEPARATORS = ",;\t| "
MAYBE_MISSING = ("-1", "-1.0", "na", "n/a", "nan", "null", "#n/a", "#ref!", "#value!", "#name?")
_FORMULA = re.compile(r"[=+\-@\t\r]")
Row = tuple[int, list[str]]  # a line number, and its cells
csv.field_size_limit(2**31 - 1)  # a mask's run lengths can fill megabytes


@dataclass(frozen=True)
class Sheet:
    """One way to read a file: with one separator, or one of its worksheets."""

    rows: Iterator[Row]
    separator: str = ","
    name: str = ""  # of the worksheet


def _needs_apostrophe(text: str) -> bool:
    """A spreadsheet runs what starts like a formula, and a data frame drops what reads NA."""
    bare = text.lstrip("'")
    return bool(_FORMULA.match(bare)) or bare.casefold() in MAYBE_MISSING


def as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _needs_apostrophe(cell) else cell


def plain(cell: str) -> str:
    """The reverse of `as_text`."""
    cell = cell.strip()
    return cell[1:] if cell.startswith("'") and _needs_apostrophe(cell) else cell


def write(
    path: Path, header: Sequence[str], rows: Iterable[Sequence[object]], for_excel: bool = True
) -> None:
    """`for_excel` starts the file with a byte-order mark, so that Excel reads it as UTF-8."""
    write_cells(path, ([as_text(cell) for cell in row] for row in (header, *rows)), ",", for_excel)


def write_unless_edited(path: Path, header: Sequence[str], rows: Iterable[Sequence]) -> None:
    """A table that someone has worked in stays as it is."""
    if overwrite.is_free(path):
        with overwrite.writing(path) as partial:
            write(partial, header, rows)


def write_cells(
    path: Path, rows: Iterable[Sequence[object]], separator: str, for_excel: bool
) -> None:
    encoding = "utf-8-sig" if for_excel else "utf-8"
    with (
        atomic.writing(path) as partial,
        open(partial, "w", newline="", encoding=encoding, errors="surrogateescape") as file,
    ):
        csv.writer(file, delimiter=separator).writerows(rows)


def read_own(path: Path) -> list[list[str]]:
    """The rows below the header of a table that `write` made."""
    with open(path, newline="", encoding="utf-8", errors="surrogateescape") as file:
        return [[plain(cell) for cell in row] for row in csv.reader(file)][1:]


def path_cell(image: str, table: Path) -> str:
    """How `table` names `image`: relative to its own folder, which is how tables are read."""
    try:
        cell = Path(os.path.relpath(image, os.path.realpath(table.parent))).as_posix()
    except ValueError:  # on Windows, no relative path leads to another drive
        return Path(image).as_posix()
    return f"./{cell}" if cell[0].isspace() else cell


def read(path: Path) -> list[Sheet]:
    if not path.is_file():
        raise UserError(f"{path} is neither a folder nor an ordinary file.")
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return [Sheet(rows, name=name) for name, rows in workbook.read(path).items()]
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise UserError(f"{path} cannot be read. Save it as .xlsx or as CSV UTF-8.")
    # File names need not be UTF-8, so other bytes are kept until it is known what they are in.
    text = path.read_bytes().decode("utf-8-sig", "surrogateescape")
    return [Sheet(_csv_rows(path, text, separator), separator) for separator in SEPARATORS]


def _csv_rows(path: Path, text: str, separator: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            yield reader.line_num, cells
    except csv.Error as error:
        raise UserError(f"{path}, line {reader.line_num}: {error}.") from None


def write_problems(path: Path, problems: Problems) -> None:
    write(path, ("path", "problem", "kind"), ((p.path, p.text, p.kind) for p in problems))
