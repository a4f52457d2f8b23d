"""The label table's cells. Rows and columns that the page does not know stay as they are."""

import dataclasses
import itertools
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.readers.label_table import read_rows
from mean_teacher_tf.data.readers.loader import RecordLoader
from mean_teacher_tf.data.tables import table_io
from mean_teacher_tf.data.tables.columns import labels, say_which_labels
from mean_teacher_tf.data.tables.header import key
from mean_teacher_tf.data.tables.label_cells import NOT_UTF8, not_utf8
from mean_teacher_tf.data.tables.table import Table
from mean_teacher_tf.workflows.labelling.annotations import Annotation, Annotations, LabelFormat
from mean_teacher_tf.workflows.labelling.images import Images

COLUMNS = ("path", "label", "picked", "skipped", "revision")
RARE_COLUMNS = ("unknown_tags", "label_confirmed")  # each is added when a row first needs it
_NO = ("", "no", "0", "false")


@dataclass(frozen=True)
class EditableTable:
    file: Path
    separator: str = ","
    above: list[list[str]] = field(default_factory=list)
    header: list[str] = field(default_factory=lambda: list(COLUMNS))
    columns: dict[str, int] = field(default_factory=lambda: {n: i for i, n in enumerate(COLUMNS)})
    rows: list[list[str]] = field(default_factory=list)
    rows_of: dict[str, list[int]] = field(default_factory=dict)  # by path
    annotations: Annotations = field(default_factory=dict)

    @classmethod
    def empty(cls, file: Path, label_format: LabelFormat) -> EditableTable:
        """A column that is called tags tells every command the task."""
        label = "tags" if label_format.has_tags else "label"
        return cls(file, header=["path", label, *COLUMNS[2:]])

    @classmethod
    def read(cls, file: Path, images: Images, label_format: LabelFormat) -> EditableTable:
        """The page's columns are added to a table that lacks them."""
        source = Table(file)
        label_columns = labels(source, prefer_tags=label_format.has_tags)
        if len(label_columns) > 1:
            raise UserError(
                f"{file} has a column for each class, which the page cannot edit. "
                "Give it as --start_from, and name a new --output."
            )
        if label_columns and source.column(["revision"]) is None:
            say_which_labels(source, label_columns)
        header, columns = list(source.header), {"path": source.path_column}
        found = {name: source.column([key(name)]) for name in (*COLUMNS[2:], *RARE_COLUMNS)}
        label = next(iter(label_columns), None)
        if label_format.has_tags and label is not None:
            if key(header[label]) in ("label", "tags"):
                header[label] = "tags"
            else:  # the tags start as a copy of the user's column, which stays as it is
                label = None
        for name, column in ({"label": label} | found).items():
            if column is not None or name in COLUMNS:
                columns[name] = len(header) if column is None else column
            if column is None and name in COLUMNS:
                header.append("tags" if name == "label" and label_format.has_tags else name)

        def widened(cells: list[str]) -> list[str]:
            own = cells[: len(source.header)]
            return header if source.repeats_header(cells) else own + [""] * (len(header) - len(own))

        rows = [widened(cells) for _, cells in source.rows]
        row_at = {line: i for i, (line, _) in enumerate(source.rows)}
        loader = RecordLoader(label_format.task, search_folders=images.folders)
        annotations: dict[str, Annotation] = {}
        rows_of: dict[str, list[int]] = {}
        for line, record in read_rows(source, label_columns, loader).items():
            path, row = images.as_listed(record.path), row_at[line]
            rows_of.setdefault(path, []).append(row)
            if not (file.parent / table_io.plain(rows[row][columns["path"]])).exists():
                _write_match(rows[row], columns["path"], path, file)
            if label_format.has_tags:  # all rows must separate their tags alike
                rows[row][columns["label"]] = str(table_io.as_text(record.label))
            if record.label or path not in annotations:
                cell = {name: table_io.plain(rows[row][i]) for name, i in columns.items()}
                skipped, confirmed = (
                    cell.get(name, "").casefold() not in _NO
                    for name in ("skipped", "label_confirmed")
                )
                unknown = cell.get("unknown_tags", "") if record.label else ""
                annotations[path] = Annotation(
                    record.label, record.picked, skipped, unknown, confirmed
                )
        above = [cells for _, cells in source.above]
        _refuse_other_encodings(file, [*above, header, *rows], columns["path"])
        return cls(
            file,
            source.separator.replace(" ", ","),
            above,
            header,
            columns,
            rows,
            rows_of,
            annotations,
        )

    def revisions(self) -> dict[str, int]:
        """For each image that the page has changed: the last revision that its row has seen."""
        column = self.columns["revision"]
        cells = {path: self.rows[i][column] for path, (i, *_) in self.rows_of.items()}
        numbers = {path: cell.strip().removesuffix(".0") for path, cell in cells.items()}
        return {path: int(number) for path, number in numbers.items() if number.isdecimal()}

    def changed(self, changes: Annotations, revision: int) -> EditableTable:
        header, columns, rows_of = list(self.header), dict(self.columns), dict(self.rows_of)
        cells_of = {path: _cells(annotation) for path, annotation in changes.items()}
        for name in RARE_COLUMNS:
            if name not in columns and any(cells[name] for cells in cells_of.values()):
                columns[name] = len(header)
                header.append(name)
        rows = [row + [""] * (len(header) - len(row)) for row in self.rows]
        for path, cells in cells_of.items():
            if path not in rows_of:
                cells["path"] = table_io.path_cell(path, self.file)
                rows_of[path] = [len(rows)]
                rows.append([""] * len(header))
            for i, name in itertools.product(rows_of[path], cells.keys() & columns.keys()):
                rows[i][columns[name]] = str(table_io.as_text(cells[name]))
        stamp, number = columns["revision"], str(revision)
        for path, own in rows_of.items():
            for row in (rows[i] for i in own if path in changes or rows[i][stamp]):
                row[stamp] = number
        layout: dict[str, Any] = {
            "header": header,
            "columns": columns,
            "rows": rows,
            "rows_of": rows_of,
        }
        return dataclasses.replace(self, annotations={**self.annotations, **changes}, **layout)

    def write(self) -> None:
        whole = [*self.above, self.header, *self.rows]
        is_utf8 = not NOT_UTF8.search("".join(row[self.columns["path"]] for row in self.rows))
        table_io.write_cells(self.file, whole, self.separator, for_excel=is_utf8)


def _cells(annotation: Annotation) -> dict[str, str]:
    return {
        "label": annotation.label,
        "picked": annotation.picked,
        "skipped": "yes" if annotation.skipped else "",
        "unknown_tags": annotation.unknown,
        "label_confirmed": "yes" if annotation.confirmed else "",
    }


def _refuse_other_encodings(file: Path, rows: list[list[str]], path_column: int) -> None:
    """The page writes UTF-8, and the file would hold two encodings. A file's name may have any."""
    for row in (row for row in rows if NOT_UTF8.search("".join(row))):
        for i, cell in enumerate(row):
            is_a_file = i == path_column and (file.parent / table_io.plain(cell)).exists()
            if NOT_UTF8.search(cell) and not is_a_file:
                raise not_utf8(file)


def _write_match(row: list[str], column: int, path: str, table: Path) -> None:
    """Replace a stale path by its match, which would not be made among the page's exact paths."""
    if re.search(r"[/\\]", row[column]) and os.path.exists(path):
        row[column] = str(table_io.as_text(table_io.path_cell(path, table)))
