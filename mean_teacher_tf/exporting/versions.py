"""Numbered versions in a folder, each of which appears whole or not at all."""

import shutil
from collections.abc import Callable
from pathlib import Path

from mean_teacher_tf.base import atomic


def existing(folder: Path) -> list[int]:
    """What TF Serving takes for a version: any child whose name is a number."""
    return sorted(int(child.name) for child in folder.glob("*") if child.name.isdecimal())


def publish(folder: Path, write: Callable[[Path], object], version: int | None = None) -> Path:
    """Let `write` fill a hidden folder, and then rename that to `version`, or else to the next."""
    partial = atomic.partial_name(folder / "version")
    partial.mkdir(parents=True)
    try:
        write(partial)
        for file in filter(Path.is_file, partial.rglob("*")):
            atomic.sync(file)
        return partial.rename(folder / str(version or max(existing(folder), default=0) + 1))
    finally:
        shutil.rmtree(partial, ignore_errors=True)
