"""The label table while a page edits it. The file is the only state, and others may edit it too."""

import contextlib
import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import filelock

from mean_teacher_tf.workflows.labelling.annotations import (
    BLANK,
    Annotation,
    Annotations,
    LabelFormat,
)
from mean_teacher_tf.workflows.labelling.images import Images
from mean_teacher_tf.workflows.labelling.journal import Journal
from mean_teacher_tf.workflows.labelling.label_table import EditableTable

SETTLING_SECONDS = 0.3  # a file that changed more recently may still be being saved
_Stamp = tuple[int, ...] | None  # it changes whenever the file does; None if that is empty or gone


class AnnotationStore:
    def __init__(self, file: Path, images: Images, label_format: LabelFormat) -> None:
        self.label_format = label_format
        self.file, self._images = Path(os.path.realpath(file)), images
        self.restored = 0  # how many labels have been put back after a spreadsheet's save
        self._table = EditableTable.empty(self.file, label_format)
        self.journal, self._revision = Journal(self.file, images.as_listed), 0
        self.file.parent.mkdir(parents=True, exist_ok=True)
        self._threads = threading.RLock()
        self._processes = filelock.FileLock(self.file.with_name(f".{self.file.name}.lock"))
        with self._processes:
            self._seen = self._stamp()
            table = self._read() if self._seen else self._table
            if not self._seen:
                self.journal.begin(None)
            elif not (table.revisions() or self.journal.is_for(table)):
                self.journal.begin(table.annotations)
            self._adopt_table(table)

    @property
    def annotations(self) -> Annotations:
        """It is replaced at each change and never altered, so any thread may read it."""
        return self._table.annotations

    def get(self, path: str) -> Annotation:
        return self.annotations.get(path, BLANK)

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Inside, `annotations` is up to date, and no other page changes it."""
        with self._threads, self._processes:
            if self._stamp() != self._seen:
                self._read_again()
            yield

    def refresh(self) -> None:
        with self.locked():
            pass

    def put(self, changes: Annotations) -> None:
        """When this returns, the changes are on disk."""
        with self.locked():
            self._write(self._table, changes)

    def _stamp(self) -> _Stamp:
        try:
            stat = self.file.stat()
        except FileNotFoundError:
            return None
        stamp = stat.st_ino, stat.st_size, stat.st_ctime_ns, stat.st_mtime_ns
        return stamp if stat.st_size else None

    def _read(self) -> EditableTable:
        return EditableTable.read(self.file, self._images, self.label_format)

    def _read_again(self) -> None:
        earlier, stamp = self._seen, self._stamp()
        while stamp != earlier:
            time.sleep(SETTLING_SECONDS)
            earlier, stamp = stamp, self._stamp()
        if stamp is None:  # we still have its content
            self._write(self._table, {})
        elif not self._adopt_table(self._read()):
            self._seen = stamp

    def _adopt_table(self, table: EditableTable) -> bool:
        """Make this the current table. Return whether changes had to be restored to it."""
        self._revision = max(self.journal.last_revision(), *table.revisions().values(), 0)
        if missing := self.journal.missing_from(table):
            self._write(table, missing)
            self.restored += sum(bool(annotation.label) for annotation in missing.values())
        else:
            self._table = table
        return bool(missing)

    def _write(self, table: EditableTable, changes: Annotations) -> None:
        """Nothing changes in memory unless the file has been written."""
        changed = table.changed(changes, self._revision + 1)
        changed.write()
        self._table, self._seen, self._revision = changed, self._stamp(), self._revision + 1
        self.journal.add(self._revision, table.annotations, changes)
