"""The text in an .xlsx file's worksheets."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mean_teacher_tf.base.errors import UserError

# A formula that has no stored result reads as this, followed by its cell's name.
UNCOMPUTED = "\0="


def read(path: Path) -> dict[str, Iterator[tuple[int, list[str]]]]:
    """For each worksheet, its rows that are not empty, with their numbers."""
    import openpyxl

    try:
        values, formulas = (openpyxl.load_workbook(path, data_only=flag) for flag in (True, False))
    except MemoryError, PermissionError:
        raise
    except Exception as error:  # damage can make the zip and XML readers raise anything
        raise UserError(f"{path} is not a readable .xlsx file ({error}).") from None
    pairs = zip(values.worksheets, formulas.worksheets, strict=True)
    return {pair[0].title: _rows(*pair) for pair in pairs}


def _rows(values: Any, formulas: Any) -> Iterator[tuple[int, list[str]]]:
    """A merged cell's value stands in each of its rows."""
    filled: dict[int, dict[int, str]] = {}
    # openpyxl's public iterators would create every cell up to the last one that has a style.
    for (row, column), cell in formulas._cells.items():
        result = values.cell(row, column)
        if result.value is not None:
            filled.setdefault(row, {})[column] = str(result.value)
        elif cell.data_type == "f" and result.data_type == "n":
            filled.setdefault(row, {})[column] = UNCOMPUTED + cell.coordinate
    for merged in values.merged_cells.ranges:
        text = filled.get(merged.min_row, {}).get(merged.min_col, "")
        for row in filter(filled.__contains__, range(merged.min_row, merged.max_row + 1)):
            filled[row][merged.min_col] = text
    for row, cells in sorted(filled.items()):
        yield row, [cells.get(column, "") for column in range(1, max(cells) + 1)]
