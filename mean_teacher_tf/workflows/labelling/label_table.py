"""The label table's cells. Rows and columns that the page does not know stay as they are."""

import dataclasses
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.readers.label_table import read_rows
from mean_teacher_tf.data.readers.loader import RecordLoader
from mean_teacher_tf.data.tables import table_io
from mean_teacher_tf.data.tables.columns import labels, say_which_labels
from mean_teacher_tf.data.tables.table import Table
from mean_teacher_tf.workflows.labelling.annotations import Annotation, Annotations, LabelFormat
from mean_teacher_tf.workflows.labelling.images import Images

COLUMNS = ("path", "label", "picked", "skipped", "revision")
_NOT_SKIPPED = ("", "no", "0", "false")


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
    def empty(cls, file: Path, label_format: LabelFormat) -> "EditableTable":
        """A column that is called tags tells every command the task."""
        label = "tags" if label_format.has_tags else "label"
        return cls(file, header=["path", label, *COLUMNS[2:]])

    @classmethod
    def read(cls, file: Path, images: Images, label_format: LabelFormat) -> "EditableTable":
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
        for name in COLUMNS[1:]:
            column = next(iter(label_columns), None) if name == "label" else source.column([name])
            columns[name] = len(header) if column is None else column
            header += [name] if column is None else []
        if label_format.has_tags:
            header[columns["label"]] = "tags"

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
                skipped = rows[row][columns["skipped"]].strip().casefold() not in _NOT_SKIPPED
                annotations[path] = Annotation(record.label, record.picked, skipped)
        above = [cells for _, cells in source.above]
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
        """For each image, the number of the page's last change to it that this copy has seen."""
        column = self.columns["revision"]
        cells = {path: self.rows[i][column] for path, (i, *_) in self.rows_of.items()}
        numbers = {path: cell.strip().removesuffix(".0") for path, cell in cells.items()}
        return {path: int(number) if number.isdecimal() else 0 for path, number in numbers.items()}

    def changed(self, changes: Annotations, revision: int) -> "EditableTable":
        rows, rows_of = list(self.rows), dict(self.rows_of)
        for path, annotation in changes.items():
            cells = {
                "label": table_io.as_text(annotation.label),
                "picked": annotation.picked,
                "skipped": "yes" if annotation.skipped else "",
                "revision": revision,
            }
            if path not in rows_of:
                cells["path"] = table_io.as_text(table_io.path_cell(path, self.file))
                rows_of[path] = [len(rows)]
                rows.append([""] * len(self.header))
            for i in rows_of[path]:
                rows[i] = list(rows[i])
                for name, cell in cells.items():
                    rows[i][self.columns[name]] = str(cell)
        annotations = {**self.annotations, **changes}
        return dataclasses.replace(self, rows=rows, rows_of=rows_of, annotations=annotations)

    def write(self) -> None:
        whole = [*self.above, self.header, *self.rows]
        table_io.write_cells(self.file, whole, self.separator, for_excel=True)


def _write_match(row: list[str], column: int, path: str, table: Path) -> None:
    """Replace a stale path by its match, which would not be made among the page's exact paths."""
    if re.search(r"[/\\]", row[column]) and os.path.exists(path):
        row[column] = str(table_io.as_text(table_io.path_cell(path, table)))
