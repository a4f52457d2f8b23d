"""Whether label tables give each image one class or several tags: what --task=auto decides."""

import collections
from collections.abc import Iterable
from pathlib import Path

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data import classes, tags
from mean_teacher_tf.data.label_cells import MARKS
from mean_teacher_tf.data.sheets import plain
from mean_teacher_tf.data.tables import Table

MOST_SLIPS = 0.1  # this share of the images may be listed under two classes by mistake


def of(files: Iterable[Path]) -> str:
    """The task. Where the tables can be read both ways, the error asks for --task."""
    cells: dict[str, str] = {}  # each distinct cell, and where it first stands
    doubts = []
    for table in map(Table.read, files):
        columns = table.label_columns()
        if len(columns) > 1:
            for line, row in table.body():
                marks = [MARKS.get(row[i].strip().casefold()) for i in columns]
                if marks.count(True) > 1:
                    return "multilabel"
                if False in marks and True not in marks:
                    doubts.append(
                        f"{table.file}, line {line}: a row without a 1 may be an image with none "
                        "of the tags, or one without a label"
                    )
        elif columns:
            if table.column(["tags"]) == columns[0]:
                return "multilabel"
            for line, row in table.body():
                cells.setdefault(plain(row[columns[0]]), f"{table.file}, line {line}")
            doubts += _listed_twice(table, columns[0])

    if any(len(tags.as_list(cell) or ()) > 1 for cell in cells) or tags.are_lists(cells):
        return "multilabel"
    at_spaces = tags.are_spaced(cells) and len(cells) >= 2 * len(_words(cells))
    for cell, place in cells.items():
        if len(tags.split(cell, at_spaces)) > 1:
            doubts.append(f"{place}: {cell!r} may be the name of one class, or several tags")
    if doubts:
        raise UserError(f"{doubts[0]}. Give --task=multilabel or --task=classification.")
    return "classification"


def _words(cells: Iterable[str]) -> set[str]:
    return {classes.key(word) for cell in cells for word in cell.split()}


def _listed_twice(table: Table, column: int) -> list[str]:
    """Some tables give an image one row for each of its tags."""
    labels = collections.defaultdict(set)
    for _, row in table.body():
        if row[column].strip() and row[table.path_column].strip():
            labels[row[table.path_column].strip()].add(classes.key(row[column]))
    twice = [path for path, found in labels.items() if len(found) > 1]
    if len(twice) <= max(1, MOST_SLIPS * len(labels)):
        return []
    return [
        f"{table.file}: {len(twice):,} images, such as {twice[0]}, have several rows, which may "
        "be their tags or may be mistakes"
    ]
