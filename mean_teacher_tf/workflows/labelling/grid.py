"""The label table's cells. Rows and columns that the page does not know stay as they are."""

import dataclasses
from dataclasses import dataclass, field
from pathlib import Path

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data import finding, sheets
from mean_teacher_tf.data.tables import Table
from mean_teacher_tf.workflows.labelling.images import Images
from mean_teacher_tf.workflows.labelling.marks import Mark, Marks

COLUMNS = ("path", "label", "picked", "skipped", "revision")
_NOT_SKIPPED = ("", "no", "0", "false")


@dataclass(frozen=True)
class Grid:
    file: Path
    separator: str = ","
    above: list[list[str]] = field(default_factory=list)
    header: list[str] = field(default_factory=lambda: list(COLUMNS))
    places: dict[str, int] = field(default_factory=lambda: {n: i for i, n in enumerate(COLUMNS)})
    rows: list[list[str]] = field(default_factory=list)
    rows_of: dict[str, list[int]] = field(default_factory=dict)  # by path
    marks: Marks = field(default_factory=dict)

    @classmethod
    def empty(cls, file: Path, task: str) -> "Grid":
        """A column that is called tags tells every command the task."""
        label = "tags" if task == "multilabel" else "label"
        return cls(file, header=[COLUMNS[0], label, *COLUMNS[2:]])

    @classmethod
    def read(cls, file: Path, images: Images, task: str) -> "Grid":
        """The page's columns are added to a table that lacks them."""
        table = Table.read(file)
        label_columns = table.label_columns(task)
        if len(label_columns) > 1:
            raise UserError(
                f"{file} has a column for each class, which the page cannot edit. "
                "Give it as --start_from, and name a new --output."
            )
        if label_columns:
            table.say_what_was_guessed()
        header, places = list(table.header), {"path": table.path_column}
        for name in COLUMNS[1:]:
            place = next(iter(label_columns), None) if name == "label" else table.column([name])
            places[name] = len(header) if place is None else place
            header += [name] * (place is None)

        if task == "multilabel":
            header[places["label"]] = "tags"

        def widened(cells: list[str]) -> list[str]:
            own = cells[: len(table.header)]
            return header if table.repeats_header(cells) else own + [""] * (len(header) - len(own))

        rows = [widened(cells) for _, cells in table.rows]
        row_at = {line: i for i, (line, _) in enumerate(table.rows)}
        numbered = table.entries(task if label_columns else None)
        entries = finding.located(file, numbered, images.folders)
        marks: dict[str, Mark] = {}
        rows_of: dict[str, list[int]] = {}
        for (line, _), entry in zip(numbered, entries, strict=True):
            path, row = images.as_listed(entry.path), row_at[line]
            rows_of.setdefault(path, []).append(row)
            if task == "multilabel":  # a table in two forms could be read in neither
                rows[row][places["label"]] = str(sheets.as_text(entry.label))
            if entry.label or path not in marks:
                skipped = rows[row][places["skipped"]].strip().casefold() not in _NOT_SKIPPED
                marks[path] = Mark(entry.label, entry.picked, skipped)
        above = [cells for _, cells in table.above]
        return cls(file, table.separator, above, header, places, rows, rows_of, marks)

    def revisions(self) -> dict[str, int]:
        """For each image, the number of the page's last change to it that this copy has seen."""
        cells = {
            path: self.rows[i][self.places["revision"]] for path, (i, *_) in self.rows_of.items()
        }
        numbers = {path: cell.strip().removesuffix(".0") for path, cell in cells.items()}
        return {path: int(number) if number.isdecimal() else 0 for path, number in numbers.items()}

    def changed(self, changes: Marks, revision: int) -> "Grid":
        rows, rows_of = list(self.rows), dict(self.rows_of)
        for path, mark in changes.items():
            cells = {
                "label": sheets.as_text(mark.label),
                "picked": mark.picked,
                "skipped": "yes" if mark.skipped else "",
                "revision": revision,
            }
            if path not in rows_of:
                cells["path"] = sheets.as_text(sheets.path_cell(path, self.file))
                rows_of[path] = [len(rows)]
                rows.append([""] * len(self.header))
            for i in rows_of[path]:
                rows[i] = list(rows[i])
                for name, cell in cells.items():
                    rows[i][self.places[name]] = str(cell)
        marks = {**self.marks, **changes}
        return dataclasses.replace(self, rows=rows, rows_of=rows_of, marks=marks)

    def write(self) -> None:
        whole = [*self.above, self.header, *self.rows]
        sheets.write_cells(self.file, whole, self.separator, for_excel=True)
