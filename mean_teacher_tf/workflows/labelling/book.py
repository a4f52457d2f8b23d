"""The label table while a page edits it. The file is the only state, and others may edit it too."""

import contextlib
import os
import re
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import filelock

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data import classes, finding, sheets, tables
from mean_teacher_tf.data.tables import Table

SETTLING_SECONDS = 0.3  # a file that changed more recently may still be being saved
LONGEST_CLASS_NAME = 100


class Mark(NamedTuple):
    """What the table says of one image."""

    label: str = ""
    picked: str = ""
    skipped: bool = False

    @property
    def is_waiting(self) -> bool:
        """Whether it has been picked for labelling, and has had no answer."""
        return bool(self.picked) and not (self.label or self.skipped)


def checked_name(name: str) -> str:
    name = name.strip()
    if not name or len(name) > LONGEST_CLASS_NAME or re.search(r"[\x00-\x1f\ud800-\udfff]", name):
        raise UserError(f"A class needs a name of 1 to {LONGEST_CLASS_NAME} ordinary characters.")
    if name.casefold() in tables.NO_LABEL:
        raise UserError(f"{name} means that there is no label, so no class can have that name.")
    return name


class Book:
    """`marks` is replaced at each change and never altered, so any thread may read it.

    Rows and columns that the page does not know stay as they are.
    """

    def __init__(self, file: Path, pools: Sequence[Path]) -> None:
        self.file, self.pools = Path(os.path.realpath(file)), pools
        self.marks: Mapping[str, Mark] = {}
        self.restored = 0  # how many labels have been put back after a spreadsheet's save
        self._separator = ","
        self._above: list[list[str]] = []
        self._header = ["path", "label", "picked", "skipped"]
        self._columns = [0, 1, 2, 3]  # where those four stand in the user's header
        self._rows: list[list[str]] = []
        self._rows_of: dict[str, list[int]] = {}
        self._replaced: dict[str, set[str]] = {}  # by path, the labels that the page has replaced
        self._seen: tuple[int, ...] | None = None
        self._threads = threading.RLock()
        self.file.parent.mkdir(parents=True, exist_ok=True)
        self._processes = filelock.FileLock(self.file.with_name(f".{self.file.name}.lock"))
        self.refresh()

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Inside, `marks` is up to date, and no other page changes it."""
        with self._threads, self._processes:
            if self._stamp() != self._seen:
                self._read_again()
            yield

    def refresh(self) -> None:
        with self.held():
            pass

    def put(self, changes: Mapping[str, Mark]) -> None:
        """When this returns, the changes are on disk."""
        with self.held():
            earlier = {path: self.marks.get(path, Mark()).label for path in changes}
            self._write(changes)
            for path, mark in changes.items():
                if mark.label != earlier[path]:
                    self._replaced.setdefault(path, {""}).add(earlier[path])

    def _stamp(self) -> tuple[int, ...] | None:
        try:
            stat = self.file.stat()
        except FileNotFoundError:
            return None
        return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns

    def _read_again(self) -> None:
        stamp = self._stamp()
        while self._seen is not None:
            time.sleep(SETTLING_SECONDS)
            if stamp == (stamp := self._stamp()):
                break
        if stamp is None or stamp[1] == 0:  # deleted or emptied, while we still have its content
            if self.marks:
                self._write({})
            self._seen = self._stamp()
            return
        before = self.marks
        self._load(Table.read(self.file))
        # A spreadsheet saves the table as it was when it was opened, without what came since.
        lost = {
            path: before[path]
            for path, replaced in self._replaced.items()
            if path in before
            and before[path].label
            and self.marks.get(path, Mark()).label in replaced - {before[path].label}
        }
        try:
            if lost:
                self._write(lost)
        except OSError:
            self.marks = before  # so that the next attempt finds the same labels lost
            raise
        self._seen = self._seen if lost else stamp
        self.restored += len(lost)

    def _load(self, table: Table) -> None:
        label_columns = table.label_columns()
        if len(label_columns) > 1:
            raise UserError(
                f"{self.file} has a column for each class, which the page cannot edit. "
                "Give it as --start_from, and name a new --output."
            )
        numbered = table.entries(labels=bool(label_columns))
        entries = finding.located(self.file, numbered, self.pools)
        header, columns = list(table.header), [table.path_column]
        known = next(iter(label_columns), None), table.column(["picked"]), table.column(["skipped"])
        for name, column in zip(("label", "picked", "skipped"), known, strict=True):
            columns.append(len(header) if column is None else column)
            header += [name] * (column is None)

        width = len(table.header)
        rows = [
            cells[:width] + [""] * (len(header) - len(cells[:width])) for _, cells in table.rows
        ]
        row_at = {line: i for i, (line, _) in enumerate(table.rows)}
        marks: dict[str, Mark] = {}
        rows_of: dict[str, list[int]] = {}
        for (line, _), (path, label, picked) in zip(numbered, entries, strict=True):
            rows_of.setdefault(path, []).append(row_at[line])
            if label or path not in marks:
                marks[path] = Mark(label, picked, bool(rows[row_at[line]][columns[3]].strip()))
        repeated_headers = set(range(len(rows))) - {row_at[line] for line, _ in table.body()}
        for i in (i for i in repeated_headers if any(map(str.strip, rows[i]))):
            rows[i] = header
        self._separator, self._above = table.separator, [cells for _, cells in table.above]
        self._header, self._columns, self._rows, self._rows_of = header, columns, rows, rows_of
        self.marks = marks

    def _write(self, changes: Mapping[str, Mark]) -> None:
        """Nothing changes in memory unless the file has been written."""
        rows, added = list(self._rows), {}
        for path, (label, picked, skipped) in changes.items():
            if path not in self._rows_of:
                added[path] = [len(rows)]
                rows.append([""] * len(self._header))
                rows[-1][self._columns[0]] = str(sheets.as_text(sheets.path_cell(path, self.file)))
            for i in self._rows_of.get(path) or added[path]:
                rows[i] = list(rows[i])
                cells = str(sheets.as_text(label)), picked, "yes" * skipped
                for column, cell in zip(self._columns[1:], cells, strict=True):
                    rows[i][column] = cell
        whole = [*self._above, self._header, *rows]
        sheets.write_cells(self.file, whole, self._separator, for_excel=True)
        self._rows, self._seen = rows, self._stamp()
        self._rows_of |= added
        self.marks = {**self.marks, **changes}


def class_counts(marks: Mapping[str, Mark]) -> dict[str, int]:
    """How many labels each class has, in the order that a model gives the classes."""
    by_spelling: dict[str, int] = {}
    for mark in marks.values():
        by_spelling[mark.label] = by_spelling.get(mark.label, 0) + 1
    counts = dict.fromkeys(classes.names(by_spelling), 0)
    name_of = {classes.key(name): name for name in counts}
    for spelling, count in by_spelling.items():
        if spelling:
            counts[name_of[classes.key(spelling)]] += count
    return counts
