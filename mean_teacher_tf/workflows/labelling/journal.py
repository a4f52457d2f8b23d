"""A journal of the page's changes, to restore them when a spreadsheet saves an old copy.

Each change has a revision number, which also goes into its rows of the table. A row with a lower
number than its image's last change comes from a copy that was opened before that change.
"""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path

from mean_teacher_tf.workflows.labelling.annotations import BLANK, Annotation, Annotations
from mean_teacher_tf.workflows.labelling.label_table import EditableTable


class Journal:
    def __init__(self, table_file: Path) -> None:
        self.file = table_file.with_name(f".{table_file.name}.journal")

    def forget(self) -> None:
        self.file.unlink(missing_ok=True)

    def add(self, revision: int, before: Annotations, changes: Annotations) -> None:
        self.file.touch(0o600)
        with open(self.file, "a", encoding="ascii") as file:
            for path, annotation in changes.items():
                replaced = before.get(path, BLANK).label
                file.write(f"\n{json.dumps([revision, path, replaced, *annotation])}")
            file.flush()
            os.fsync(file.fileno())

    def _entries(self) -> Iterator[tuple[int, str, str, Annotation]]:
        for line in self.file.read_bytes().split(b"\n") if self.file.exists() else ():
            with contextlib.suppress(ValueError, TypeError):  # a kill may have cut the line short
                revision, path, replaced, *annotation = json.loads(line)
                yield revision, path, replaced, Annotation(*annotation)

    def last_revision(self) -> int:
        return max((revision for revision, *_ in self._entries()), default=0)

    def missing_from(self, table: EditableTable) -> dict[str, Annotation]:
        """The changes that this copy of the table never saw, unless it has a new label instead."""
        seen = table.revisions()
        newest = max(seen.values(), default=0)  # a missing row of an older change was deleted
        latest: dict[str, Annotation] = {}
        outdated: dict[str, set[str]] = {}
        for revision, path, replaced, annotation in self._entries():
            if revision > seen.get(path, newest):
                latest[path] = annotation
                outdated.setdefault(path, {""}).add(replaced)
        present = {path: table.annotations.get(path, BLANK) for path in latest}
        return {
            path: annotation
            for path, annotation in latest.items()
            if annotation != present[path] and present[path].label in outdated[path]
        }
