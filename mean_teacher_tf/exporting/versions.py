"""Numbered versions in a folder, each of which appears whole or not at all."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from mean_teacher_tf.base import atomic


def existing(folder: Path) -> list[int]:
    """What TF Serving takes for a version: any child whose name is a number."""
    return sorted(int(child.name) for child in folder.glob("*") if child.name.isdecimal())


def publish(folder: Path, write: Callable[[Path], object], version: int | None = None) -> Path:
    """Let `write` fill a hidden folder, and then rename that to `version`, or else to the next."""
    for abandoned in filter(Path.is_dir, list(folder.glob(f"{atomic.PARTIAL}*"))):
        with suppress(filelock.Timeout), _owning(abandoned):
            pass
    partial = atomic.partial_name(folder / "version")
    folder.mkdir(parents=True, exist_ok=True)
    with _owning(partial):
        partial.mkdir()
        write(partial)
        for file in filter(Path.is_file, partial.rglob("*")):
            atomic.sync(file)
        return partial.rename(folder / str(version or max(existing(folder), default=0) + 1))


@contextmanager
def _owning(partial: Path) -> Iterator[None]:
    """Lock a hidden folder, and delete it afterwards. A killed export's lock is free again."""
    lock = partial.with_name(f"{partial.name}.lock")
    with filelock.FileLock(lock, timeout=0):
        try:
            yield
        finally:
            shutil.rmtree(partial, ignore_errors=True)
            with suppress(OSError):  # Windows deletes it when it is released
                lock.unlink()
