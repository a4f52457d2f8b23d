"""Cells in and out of CSV and .xlsx files. What they mean is in `columns`."""

import csv
import io
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mean_teacher_tf.base import atomic
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.problems import Problems

MAX_CELLS = 2_000_000  # of a worksheet, which is held in memory twice
SEPARATORS = ",;\t|"
MAYBE_MISSING = ("-1", "-1.0", "na", "n/a", "nan", "null", "#n/a", "#ref!", "#value!", "#name?")
_FORMULA = re.compile(r"[=+\-@\t\r]")
Row = tuple[int, list[str]]  # a line number, and its cells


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
    path: Path, header: Sequence[str], rows: Iterable[Sequence[object]], for_excel: bool = False
) -> None:
    """`for_excel` starts the file with a byte-order mark, so that Excel reads it as UTF-8."""
    write_cells(path, ([as_text(cell) for cell in row] for row in (header, *rows)), ",", for_excel)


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
        return _worksheets(path)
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


def _worksheets(path: Path) -> list[Sheet]:
    import openpyxl

    try:
        values, formulas = (openpyxl.load_workbook(path, data_only=flag) for flag in (True, False))
    except (MemoryError, PermissionError):
        raise
    except Exception as error:  # damage can make the zip and XML readers raise anything
        raise UserError(f"{path} is not a readable .xlsx file ({error}).") from None
    pairs = zip(values.worksheets, formulas.worksheets, strict=True)
    return [Sheet(enumerate(_cells_of(path, *pair), 1), name=pair[0].title) for pair in pairs]


def _cells_of(path: Path, values: Any, formulas: Any) -> list[list[str]]:
    """A worksheet's text. A merged cell's value stands in each of its rows."""
    if values.max_row * values.max_column > MAX_CELLS:
        raise UserError(f"{path} has more than {MAX_CELLS:,} cells. Save it as CSV UTF-8.")
    for cell in itertools.chain.from_iterable(formulas.iter_rows()):
        result = values.cell(cell.row, cell.column)
        if cell.data_type == "f" and result.value is None and result.data_type == "n":
            raise UserError(
                f"{path}: the formula in {cell.coordinate} has never been computed. "
                "Open the file in a spreadsheet, and save it."
            )
    rows = [["" if value is None else str(value) for value in row] for row in values.values]
    for merged in values.merged_cells.ranges:
        for row in rows[merged.min_row : merged.max_row]:
            row[merged.min_col - 1] = rows[merged.min_row - 1][merged.min_col - 1]
    return rows


def write_problems(path: Path, problems: Problems) -> None:
    write(path, ("path", "problem", "kind"), ((p.path, p.text, p.kind) for p in problems))
