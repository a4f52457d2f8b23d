"""Writes that a kill or a full disk cannot leave half done."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PARTIAL = ".partial-"


def partial_name(path: Path) -> Path:
    """A hidden sibling of `path`, with the same suffix."""
    return path.with_name(f"{PARTIAL}{uuid.uuid4().hex[:8]}{path.suffix}")


def sync(path: Path) -> None:
    with open(path, "rb+") as file:
        os.fsync(file.fileno())


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    """Yield a file name to write to. The file takes the place of `path` once it is whole."""
    partial = partial_name(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        sync(partial)
        if path.is_file():
            shutil.copymode(path, partial)  # a private file stays private
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        if partial.exists():
            partial.unlink()


def write_text(path: Path, text: str) -> None:
    with writing(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="surrogateescape")


def clear_partials(folder: Path) -> None:
    """Delete what killed writes have left in a folder. Nothing else may be writing there."""
    for path in list(folder.glob(f"{PARTIAL}*")):
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)
