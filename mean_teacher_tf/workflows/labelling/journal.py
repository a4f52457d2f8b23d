"""A journal of the page's changes, to restore them when a spreadsheet saves an old copy.

Each change has a revision number, which also goes into every row that the page has ever changed.
So a copy's numbers say which changes it has seen, whichever of its rows are deleted.
"""

import contextlib
import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from mean_teacher_tf.data.tables import table_io
from mean_teacher_tf.workflows.labelling.annotations import BLANK, Annotation, Annotations
from mean_teacher_tf.workflows.labelling.label_table import EditableTable

ROWS_REMEMBERED = 200  # of the table that the page began with, to know its copies by


class Entry(NamedTuple):
    revision: int
    path: str
    replaced: str  # the label before
    annotation: Annotation


class Journal:
    def __init__(self, table_file: Path, as_listed: Callable[[str], str]) -> None:
        self.table_file, self.as_listed = table_file, as_listed
        self.file = table_file.with_name(f".{table_file.name}.journal")

    def begin(self, annotations: Annotations | None) -> None:
        """Start anew, with a table that has these rows, or without any."""
        self.file.unlink(missing_ok=True)
        some = list((annotations or {}).items())[:ROWS_REMEMBERED]
        rows = [[os.path.basename(path), each.label] for path, each in some]
        self._append([{"began_with": None if annotations is None else rows}])

    def is_for(self, table: EditableTable) -> bool:
        """Whether a table without revisions is a copy of the one that the page began with."""
        lines = list(self._lines())
        if not lines or not isinstance(lines[0], dict):
            return bool(lines)
        if (first := lines[0]["began_with"]) is None:
            return False
        rows = {(os.path.basename(path), each.label) for path, each in table.annotations.items()}
        return 2 * sum(tuple(row) in rows for row in first) >= len(first) and len(lines) > 1

    def add(self, revision: int, before: Annotations, changes: Annotations) -> None:
        """Of an image's two paths, one still holds if the project or only the table is moved."""
        self._append(
            [revision, [table_io.path_cell(path, self.table_file), path], replaced, *annotation]
            for path, annotation in changes.items()
            for replaced in [before.get(path, BLANK).label]
        )

    def _append(self, lines: Any) -> None:
        self.file.touch(0o600)
        with open(self.file, "a", encoding="ascii") as file:
            file.writelines(f"\n{json.dumps(line)}" for line in lines)
            file.flush()
            os.fsync(file.fileno())

    def _lines(self) -> Iterator[Any]:
        for line in self.file.read_bytes().split(b"\n") if self.file.exists() else ():
            with contextlib.suppress(ValueError):  # a kill may have cut the line short
                yield json.loads(line)

    def _entries(self, after: int = 0) -> Iterator[Entry]:
        """Those for images that still exist."""
        for line in self._lines():
            if isinstance(line, list) and line[0] > after:
                revision, named, replaced, *annotation = line
                cells = named if isinstance(named, list) else [named]
                paths = (os.path.normpath(self.table_file.parent / cell) for cell in cells)
                if path := next(filter(os.path.exists, paths), None):
                    yield Entry(revision, self.as_listed(path), replaced, Annotation(*annotation))

    def last_revision(self) -> int:
        return max((line[0] for line in self._lines() if isinstance(line, list)), default=0)

    def ever_labeled(self) -> set[str]:
        return {each.path for each in self._entries() if each.replaced or each.annotation.label}

    def missing_from(self, table: EditableTable) -> dict[str, Annotation]:
        """The changes that this copy never saw, except where its own label was edited."""
        seen = table.revisions()
        newest = max(seen.values(), default=0)
        latest: dict[str, Annotation] = {}
        outdated: dict[str, set[str]] = {}
        for entry in self._entries(after=min(seen.values(), default=0)):
            if entry.revision > seen.get(entry.path, newest):
                latest[entry.path] = entry.annotation
                outdated.setdefault(entry.path, set()).add(entry.replaced)
        present = {path: table.annotations.get(path, BLANK) for path in latest}
        return {
            path: annotation
            for path, annotation in latest.items()
            if annotation != present[path] and present[path].label in outdated[path]
        }
