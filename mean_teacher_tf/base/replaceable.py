"""Output files that may be written again only while nobody has changed them.

A hidden file beside each holds the hash of what was written.
"""

from pathlib import Path

from mean_teacher_tf.base import atomic
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.base.hashing import file_digest


def _receipt(path: Path) -> Path:
    return path.with_name(f".{path.name}.written")


def check(path: Path, flag: str) -> None:
    """Refuse a file that holds anything but what `record` last saw in it."""
    if not path.exists() or (path.is_file() and path.stat().st_size == 0):
        return
    receipt = _receipt(path)
    if not (path.is_file() and receipt.is_file()):
        raise UserError(f"--{flag}: {path} holds something else. Name a new file.")
    if receipt.read_bytes() != str(file_digest(path)).encode():
        raise UserError(f"--{flag}: {path} was changed after it was written. Name a new file.")


def record(path: Path) -> None:
    atomic.write_text(_receipt(path), str(file_digest(path)))
