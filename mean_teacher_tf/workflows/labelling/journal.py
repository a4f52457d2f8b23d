"""A hidden record of the page's changes, by which a spreadsheet's save of an old copy is mended.

Each change has a number, which also goes into its rows of the table. A row with a lower number than
its image's last change comes from a copy that was opened before that change.
"""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path

from mean_teacher_tf.workflows.labelling.grid import Grid
from mean_teacher_tf.workflows.labelling.marks import UNTOUCHED, Mark, Marks


class Journal:
    def __init__(self, table: Path) -> None:
        self.file = table.with_name(f".{table.name}.journal")

    def forget(self) -> None:
        self.file.unlink(missing_ok=True)

    def add(self, revision: int, before: Marks, changes: Marks) -> None:
        self.file.touch(0o600)
        with open(self.file, "a", encoding="ascii") as file:
            for path, mark in changes.items():
                replaced = before.get(path, UNTOUCHED).label
                file.write(f"\n{json.dumps([revision, path, replaced, *mark])}")
            file.flush()
            os.fsync(file.fileno())

    def _entries(self) -> Iterator[tuple[int, str, str, Mark]]:
        for line in self.file.read_bytes().split(b"\n") if self.file.exists() else ():
            with contextlib.suppress(ValueError, TypeError):  # a kill may have cut the line short
                revision, path, replaced, *mark = json.loads(line)
                yield revision, path, replaced, Mark(*mark)

    def last_revision(self) -> int:
        return max((revision for revision, *_ in self._entries()), default=0)

    def missing_from(self, grid: Grid) -> dict[str, Mark]:
        """The changes that this copy of the table never saw, unless it has a new label instead."""
        seen = grid.revisions()
        newest = max(seen.values(), default=0)  # a row that is gone although older was deleted
        latest: dict[str, Mark] = {}
        outdated: dict[str, set[str]] = {}
        for revision, path, replaced, mark in self._entries():
            if revision > seen.get(path, newest):
                latest[path] = mark
                outdated.setdefault(path, {""}).add(replaced)
        present = {path: grid.marks.get(path, UNTOUCHED) for path in latest}
        return {
            path: mark
            for path, mark in latest.items()
            if mark != present[path] and present[path].label in outdated[path]
        }
