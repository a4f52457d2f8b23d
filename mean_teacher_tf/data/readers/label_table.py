"""A CSV or .xlsx table with a row for each image: its path, and its class or its tags."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.labels import class_names, multilabel, tag_syntax
from mean_teacher_tf.data.readers.interface import Reader, Source
from mean_teacher_tf.data.readers.loader import RecordLoader
from mean_teacher_tf.data.records import RANDOM, SUGGESTED, Record, Tags
from mean_teacher_tf.data.tables import columns, detect_task, label_cells
from mean_teacher_tf.data.tables.label_cells import BOOLEANS
from mean_teacher_tf.data.tables.table import Table
from mean_teacher_tf.data.tables.table_io import plain

RecordsByLine = dict[int, Record]


class LabelTable(Reader):
    tasks = ("classification", "multilabel")
    layout = "a label table"

    def accepts(self, path: Path, loader: RecordLoader) -> bool:
        return not path.is_dir()

    def detect_task(self, paths: Sequence[Path], loader: RecordLoader) -> str:
        return detect_task.of(map(loader.table, paths))

    def read(self, source: Source, loader: RecordLoader) -> list[Record]:
        table = loader.table(source.path)
        if not (labels := columns.labels(table, prefer_tags=loader.task == "multilabel")):
            raise UserError(f"{table.file} has no column of labels. Name it with --label_column.")
        records = read_rows(table, labels, loader)
        columns.say_which_labels(table, labels)
        return with_splits_and_groups(table, labels, records)

    def images(self, source: Source, loader: RecordLoader) -> list[str]:
        table = loader.table(source.path)
        return list(table.locate(table.path_column, loader.search_folders).values())


def read_rows(table: Table, labels: list[int], loader: RecordLoader) -> RecordsByLine:
    if loader.task == "multilabel":
        return _with_tags(table, labels, loader)
    return _parsed(table, labels, loader, lambda *row: {"label": label_cells.parse_class(*row)})


def with_splits_and_groups(table: Table, labels: list[int], records: RecordsByLine) -> list[Record]:
    lines = (line for line, _ in table.body)
    rows = zip(lines, columns.splits(table), columns.groups(table, labels), strict=True)
    return [records[n].in_split(split)._replace(group=g) for n, split, g in rows if n in records]


def _parsed(
    table: Table, labels: list[int], loader: RecordLoader, parse: Callable[..., dict[str, Any]]
) -> RecordsByLine:
    """`parse` takes the label columns' names and a row's cells, and gives a record's fields."""
    paths = table.locate(table.path_column, loader.search_folders)
    picked_column = table.column(["picked"])
    names, records = list(map(table.name, labels)), {}
    rows = list(map(list, zip(*map(table.cells, labels), strict=True))) or [[]] * len(table.body)
    cells_found = {cell.casefold() for row in rows for cell in row}
    is_one_tag = table.chosen("label_column") and cells_found <= {*BOOLEANS, *label_cells.MINUS_ONE}
    rows = label_cells.without_minus_ones(rows) if len(labels) > 1 or is_one_tag else rows
    for (line, row), cells in zip(table.body, rows, strict=True):
        try:
            fields = parse(names, cells) if labels else {}
            if fields.get("label") and line not in paths:
                raise ValueError(f"the label {fields['label']!r} has no path")
        except ValueError as fault:
            raise UserError(f"{table.file}, line {line}: {fault}.") from None
        picked = "" if picked_column is None else row[picked_column].strip().casefold()
        if picked in (RANDOM, SUGGESTED):
            fields["picked"] = picked
        if line in paths:
            records[line] = Record(paths[line], **fields)
    return records


def _with_tags(table: Table, labels: list[int], loader: RecordLoader) -> RecordsByLine:
    first_cells = {row[i] for i in labels[:1] for _, row in table.body}
    at_spaces = tag_syntax.are_spaced(first_cells, [*loader.known_classes, *loader.known_tags])

    def parse(names: list[str], cells: list[str]) -> dict[str, Any]:
        tags = label_cells.parse_tags(names, cells, at_spaces)
        return {"label": tag_syntax.text(tags.present), "tags": tags} if tags else {}

    records = _parsed(table, labels, loader, parse)
    loader.known_tags += multilabel.names_in(records.values())
    if len(labels) != 1:
        _require_zeros(table, labels)
        return records
    _refuse_zeros_beside_tag_lists(table, labels[0])
    # An image may have a row for each of its tags. Only a tag that exists by now can be absent.
    listed: dict[str, tuple[str, ...]] = {}
    for record in records.values():
        if record.tags:
            listed[record.path] = listed.get(record.path, ()) + record.tags.present
    known = {class_names.key(name): name for name in (*loader.known_classes, *loader.known_tags)}

    column = table.column(["unknowntags"])
    unknown = {} if column is None else {line: plain(row[column]) for line, row in table.body}

    @functools.cache
    def tags_of(present: tuple[str, ...], not_asked: str) -> Tags:
        keys = set(map(class_names.key, present + tag_syntax.split(not_asked)))
        return Tags(present, tuple(name for key, name in known.items() if key not in keys))

    for line, record in records.items():
        if (names := listed.get(record.path)) is not None:
            tags = tags_of(names, unknown.get(line, ""))
            records[line] = record._replace(label=tag_syntax.text(names), tags=tags)
    return records


def _refuse_zeros_beside_tag_lists(table: Table, column: int) -> None:
    """A table of image, tag and 0 or 1 would have its absent tags read as present."""
    for each in filter(None, [table.column(["confidence"]), column]):
        values = {BOOLEANS.get(row[each].strip().casefold(), "") for _, row in table.body}
        if False in values and "" not in values:
            raise UserError(
                f"{table.file}: the 0s under {table.header[each].strip()} cannot be read "
                "as tags. List only the tags that an image has, or give each a column."
            )


def _require_zeros(table: Table, labels: list[int]) -> None:
    """In a column of only 1s and empty cells, the author probably meant empty as absent."""
    rows = [cells for cells in zip(*map(table.cells, labels), strict=True) if any(cells)]
    for column, cells in zip(labels, zip(*rows, strict=True), strict=False):
        marks = {BOOLEANS.get(cell.casefold(), False) for cell in cells}
        if marks == {True, None} and table.name(column).casefold() not in tag_syntax.NO_TAG:
            raise UserError(
                f"{table.file} has no 0 under {table.name(column)}, and an empty cell means "
                "unknown. Write 0 where an image does not have a tag."
            )
