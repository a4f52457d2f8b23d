"""Short hashes, for cache keys and for telling whether two things have the same content."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np


def digest(*parts: bytes) -> int:
    """A 64-bit hash of some bytes."""
    return int.from_bytes(hashlib.sha256(b"\0".join(parts)).digest()[:8], "little")


def hex_digest(*parts: bytes) -> str:
    return f"{digest(*parts):016x}"


def file_digest(path: Path | str) -> int:
    with open(path, "rb") as file:
        return digest(hashlib.file_digest(file, "sha256").digest())


def file_key(path: str) -> int:
    """Changes whenever the file does, even if its modification time is put back."""
    try:
        stat = os.stat(path)
        state = stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
    except OSError, ValueError:
        state = 0, 0, 0  # reading it will say what is wrong
    return digest(os.fsencode(path), repr(state).encode())


def file_keys(paths: Iterable[str]) -> np.ndarray:
    return np.array([file_key(path) for path in paths], np.uint64)


def folder_digest(folder: Path) -> str:
    """A hash of the visible files in a tree. Where the tree lies makes no difference."""
    names = sorted(file.relative_to(folder) for file in folder.rglob("*") if file.is_file())
    visible = [name for name in names if not any(part.startswith(".") for part in name.parts)]
    content = [(name.as_posix(), file_digest(folder / name)) for name in visible]
    return hex_digest(ascii(content).encode())
