"""A CSV or .xlsx table with a row for each image: its path, and its class or its tags."""

import collections
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.labels import multilabel, tag_syntax
from mean_teacher_tf.data.readers.interface import Reader, Source
from mean_teacher_tf.data.readers.loader import RecordLoader
from mean_teacher_tf.data.records import RANDOM, SUGGESTED, Record, Tags
from mean_teacher_tf.data.tables import detect_task, label_cells, match_paths
from mean_teacher_tf.data.tables.columns import Table
from mean_teacher_tf.data.tables.label_cells import BOOLEANS

RecordsByLine = dict[int, Record]


class LabelTable(Reader):
    tasks = ("classification", "multilabel")
    layout = "a label table"

    def accepts(self, path: Path) -> bool:
        return not path.is_dir()

    def detect_task(self, paths: Sequence[Path]) -> str:
        return detect_task.of(paths)

    def read(self, source: Source, loader: RecordLoader) -> list[Record]:
        table = Table.read(source.path)
        if not table.label_columns(prefer_tags=True):
            raise UserError(f"{table.file} has no column of labels. Give one the header label.")
        records = list(read_rows(table, loader).values())
        table.say_what_was_guessed()
        return records

    def images(self, source: Source, loader: RecordLoader) -> list[str]:
        written = Table.read(source.path).paths()
        return match_paths.locate(source.path, written, loader.search_folders)


def read_rows(table: Table, loader: RecordLoader) -> RecordsByLine:
    records = _with_tags(table, loader) if loader.task == "multilabel" else _with_classes(table)
    written = [(line, record.path) for line, record in records.items()]
    paths = match_paths.locate(table.file, written, loader.search_folders)
    return {n: records[n]._replace(path=path) for n, path in zip(records, paths, strict=True)}


def _parsed(
    table: Table, columns: list[int], parse: Callable[..., dict[str, Any]]
) -> RecordsByLine:
    """`parse` takes the label columns' names and a row's cells, and gives a record's fields."""
    paths, picked_column = dict(table.paths()), table.column(["picked"])
    names, records = [table.header[i] for i in columns], {}
    for line, cells in table.body():
        try:
            fields = parse(names, [cells[i] for i in columns]) if columns else {}
            if fields.get("label") and line not in paths:
                raise ValueError(f"the label {fields['label']!r} has no path")
        except ValueError as fault:
            raise UserError(f"{table.file}, line {line}: {fault}.") from None
        picked = "" if picked_column is None else cells[picked_column].strip().casefold()
        if picked in (RANDOM, SUGGESTED):
            fields["picked"] = picked
        if line in paths:
            records[line] = Record(paths[line], **fields)
    return records


def _with_classes(table: Table) -> RecordsByLine:
    columns = table.label_columns()
    return _parsed(table, columns, lambda *row: {"label": label_cells.parse_class(*row)})


def _with_tags(table: Table, loader: RecordLoader) -> RecordsByLine:
    columns = table.label_columns(prefer_tags=True)
    first_cells = {row[i] for i in columns[:1] for _, row in table.body()}
    at_spaces = tag_syntax.are_spaced(first_cells, [*loader.known_classes, *loader.known_tags])

    def parse(names: list[str], cells: list[str]) -> dict[str, Any]:
        tags = label_cells.parse_tags(names, cells, at_spaces)
        return {"label": tag_syntax.text(tags.present), "tags": tags} if tags else {}

    records = _parsed(table, columns, parse)
    if len(columns) == 1:
        _refuse_zeros_beside_tag_lists(table, columns[0])
    else:
        _require_zeros(table, [record.tags for record in records.values() if record.tags])
    loader.known_tags += multilabel.names_in(records.values())
    # An image that has a row for each of its tags gets all of them in every row.
    listed: dict[str, tuple[str, ...]] = {}
    for record in records.values():
        if record.tags and record.tags.absent is None:
            listed[record.path] = listed.get(record.path, ()) + record.tags.present
    for line, record in records.items():
        if (names := listed.get(record.path)) is not None:
            records[line] = record._replace(label=tag_syntax.text(names), tags=Tags(names))
    return records


def _refuse_zeros_beside_tag_lists(table: Table, column: int) -> None:
    """A table of image, tag and 0 or 1 would have its absent tags read as present."""
    for each in filter(None, [table.column(["confidence"]), column]):
        values = {BOOLEANS.get(row[each].strip().casefold(), "") for _, row in table.body()}
        if False in values and "" not in values:
            raise UserError(
                f"{table.file}: the 0s under {table.header[each].strip()} cannot be read "
                "as tags. List only the tags that an image has, or give each a column."
            )


def _require_zeros(table: Table, stated: list[Tags]) -> None:
    """In a column of only 1s and empty cells, the author probably meant empty as absent."""
    ones = collections.Counter(name for each in stated for name in each.present)
    with_zeros = {name for each in stated for name in each.absent or ()}
    if lacking := [name for name in ones if name not in with_zeros and ones[name] < len(stated)]:
        raise UserError(
            f"{table.file} has no 0 under {lacking[0]}, and an empty cell means unknown. Write 0 "
            "where an image does not have a tag."
        )
