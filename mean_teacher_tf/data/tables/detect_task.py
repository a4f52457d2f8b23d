"""Whether label tables give each image one class or several tags: what --task=auto decides."""

import collections
from collections.abc import Iterable

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.labels import class_names, tag_syntax
from mean_teacher_tf.data.tables.columns import labels
from mean_teacher_tf.data.tables.label_cells import BOOLEANS, without_minus_ones
from mean_teacher_tf.data.tables.table import Table
from mean_teacher_tf.data.tables.table_io import plain

MAX_TYPO_FRACTION = 0.1  # this fraction of the images may have two classes by mistake
ENOUGH_ROWS = 20  # this many rows with several labels are never typos


def of(tables: Iterable[Table]) -> str:
    """The task. Where the tables can be read both ways, the error asks for --task."""
    cells: list[tuple[str, str]] = []  # each filled label cell, and where it stands
    ambiguities: list[str] = []
    for table in tables:
        columns = labels(table)
        if len(columns) > 1:
            if _columns_are_tags(table, columns, ambiguities):
                return "multilabel"
        elif columns:
            if table.column(["tags"]) == columns[0]:
                return "multilabel"
            filled = ((plain(row[columns[0]]), line) for line, row in table.body)
            cells += [(cell, f"{table.file}, line {line}") for cell, line in filled if cell]
            ambiguities += _listed_twice(table, columns[0])

    distinct = {cell for cell, _ in cells}
    at_spaces = tag_syntax.are_spaced(distinct)
    sizes = {cell: len(tag_syntax.split(cell, at_spaces)) for cell in distinct}
    several = [(cell, place) for cell, place in cells if sizes[cell] > 1 or cell == "[]"]
    if _too_many_for_typos(len(several), len(cells)) and tag_syntax.are_lists(distinct):
        return "multilabel"
    ambiguities += [f"{place}: {cell!r} may be one class, or tags" for cell, place in several[:1]]
    if ambiguities:
        raise UserError(f"{ambiguities[0]}. Give --task=multilabel or --task=classification.")
    return "classification"


def _too_many_for_typos(several: int, rows: int) -> bool:
    return several >= ENOUGH_ROWS or several > MAX_TYPO_FRACTION * rows


def _columns_are_tags(table: Table, columns: list[int], ambiguities: list[str]) -> bool:
    """If they are not, any row that says otherwise is added to `ambiguities`."""
    cells = without_minus_ones([[row[i].strip() for i in columns] for _, row in table.body])
    marks = ([BOOLEANS.get(cell.casefold()) for cell in row] for row in cells)
    rows = dict(zip((line for line, _ in table.body), marks, strict=True))
    rows = {line: values for line, values in rows.items() if True in values or False in values}
    several = [line for line, booleans in rows.items() if booleans.count(True) > 1]
    for i, column in enumerate(columns if several and len(columns) > 2 else ()):
        if all((booleans[:i] + booleans[i + 1 :]).count(True) == 1 for booleans in rows.values()):
            ambiguities.append(
                f"{table.file}: without its column {table.header[column].strip()}, each image has "
                "one class. If it is no tag, leave it out of --label_column"
            )
            return False
    if _too_many_for_typos(len(several), len(rows)):
        return True
    ambiguities += [
        f"{table.file}, line {line}: a second 1 may be a tag, or a typo" for line in several
    ]
    ambiguities += [
        f"{table.file}, line {line}: a row without a 1 may be an image with none of the tags, or "
        "one without a label"
        for line, booleans in rows.items()
        if True not in booleans
    ]
    return False


def _listed_twice(table: Table, column: int) -> list[str]:
    """Some tables give an image one row for each of its tags."""
    by_path = collections.defaultdict(set)
    for _, row in table.body:
        if row[column].strip() and row[table.path_column].strip():
            by_path[row[table.path_column].strip()].add(class_names.key(row[column]))
    twice = [path for path, found in by_path.items() if len(found) > 1]
    if len(twice) <= max(1, MAX_TYPO_FRACTION * len(by_path)):
        return []
    return [
        f"{table.file}: {len(twice):,} images, such as {twice[0]}, have several rows, which may "
        "be their tags or may be mistakes"
    ]
