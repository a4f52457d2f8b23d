"""Output files that may be written again only while nobody has changed them.

A hidden file beside each holds the hash of what was written. It is updated first,
so that a kill between the two writes does not block the next command.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mean_teacher_tf.base import atomic
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.base.hashing import file_digest


def _receipt(path: Path) -> Path:
    return path.with_name(f".{path.name}.written")


def is_free(path: Path) -> bool:
    """Whether the file is absent, empty, or unchanged since `writing` wrote it."""
    if not path.exists() or (path.is_file() and path.stat().st_size == 0):
        return True
    receipt = _receipt(path)
    has_receipt = path.is_file() and receipt.is_file()
    return has_receipt and str(file_digest(path)).encode() in receipt.read_bytes().split()


def check(path: Path, flag: str) -> None:
    if not is_free(path):
        fault = "was changed after it was written" if _receipt(path).exists() else ""
        raise UserError(f"--{flag}={path} {fault or 'holds something else'}. Name a new file.")


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    """As `atomic.writing`, for a file that `is_free`."""
    with atomic.writing(path) as partial:
        yield partial
        digests = [file_digest(each) for each in (partial, path) if each.is_file()]
        atomic.write_text(_receipt(path), " ".join(map(str, digests)))
