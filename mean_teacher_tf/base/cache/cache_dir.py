"""The cache's folder: private to its owner, and kept within a size by evicting what is not in use.

An entry is a store's folder or an .npz file. A process that uses a store holds a lock inside it
until it ends, so that no other process evicts it.
"""

import contextlib
import functools
import os
import re
import shutil
import uuid
from pathlib import Path

import filelock
import platformdirs

from mean_teacher_tf.base import archives
from mean_teacher_tf.base.errors import UserError

DEFAULT_GIGABYTES = 20.0
_OWN_ARCHIVE = re.compile(r"(siglip|transformer|zca|pixel_zca)-[0-9a-f]{16}(-\d+)?\.npz")
_LOCK = ".lock"
_in_use: dict[Path, filelock.BaseFileLock] = {}


def path() -> Path:
    named = os.getenv("MEAN_TEACHER_CACHE") or platformdirs.user_cache_dir("mean-teacher-tf")
    return _made_private(Path(named).expanduser().absolute())


def limit() -> float:
    """In bytes."""
    text = os.getenv("MEAN_TEACHER_CACHE_GB") or str(DEFAULT_GIGABYTES)
    if not re.fullmatch(r"\d+\.?\d*|\.\d+", text):
        raise UserError(f"MEAN_TEACHER_CACHE_GB={text} must be a number of gigabytes, such as 20.")
    return 1e9 * float(text)


def _entries(folder: Path) -> list[Path]:
    """MEAN_TEACHER_CACHE may name a folder that holds other things, which are never touched."""
    return [
        child
        for child in folder.iterdir()
        if _OWN_ARCHIVE.fullmatch(child.name)
        or all(os.path.isfile(child / name) for name in ("rows.bin", "index.bin"))
    ]


@functools.cache
def _made_private(folder: Path) -> Path:
    folder.mkdir(0o700, parents=True, exist_ok=True)
    entries = _entries(folder)
    if set(folder.glob("[!.]*")) == set(entries):
        entries.append(folder)
    for each in entries:
        with contextlib.suppress(OSError):  # it has just been evicted, or is another user's
            each.chmod(0o700 if each.is_dir() else 0o600)
    return folder


def _whole_cache() -> filelock.BaseFileLock:
    return filelock.FileLock(path() / _LOCK, mode=0o600)


def open_store(name: str) -> Path:
    """A store's folder, which stays for as long as this process does."""
    store = path() / name
    if store in _in_use and store.exists():
        return store
    with _whole_cache():
        store.mkdir(0o700, exist_ok=True)
        for file in ("rows.bin", "index.bin"):
            (store / file).touch(0o600)
        _has_other_users(store)  # which clears away the locks of processes that have ended
        lock = filelock.FileLock(store / f"user-{uuid.uuid4().hex}", mode=0o600, thread_local=False)
        lock.acquire()
        _in_use[store] = lock
        os.utime(store)
    return store


def _has_other_users(entry: Path) -> bool:
    own = _in_use[entry].lock_file if entry in _in_use else None
    for file in (each for each in entry.glob("user-*") if str(each) != own):
        try:
            with filelock.FileLock(file, blocking=False, mode=0o600):
                pass
        except filelock.Timeout:
            return True
        file.unlink(missing_ok=True)
    return False


def _size(entry: Path) -> int:
    files = [entry / "rows.bin", entry / "index.bin"] if entry.is_dir() else [entry]
    return sum(file.stat().st_size for file in files)


def make_room(needed: int, clearable_store: Path | None = None) -> None:
    """Evict entries, the least recently used first, until `needed` more bytes are within the limit.

    If that is not enough, `clearable_store` is emptied, unless another process uses it.
    """
    with _whole_cache():
        entries = sorted(_entries(path()), key=lambda entry: entry.stat().st_mtime_ns)
        excess = sum(map(_size, entries)) + needed - limit()
        for entry in entries:
            if excess > 0 and entry not in _in_use and not _has_other_users(entry):
                excess -= _size(entry)
                if entry.is_dir():
                    shutil.rmtree(entry, ignore_errors=True)
                else:
                    entry.unlink()
        if excess > 0 and clearable_store and not _has_other_users(clearable_store):
            for file in ("index.bin", "rows.bin"):
                os.truncate(clearable_store / file, 0)


def load_archive(name: str) -> archives.Arrays:
    with contextlib.suppress(FileNotFoundError):
        os.utime(path() / name)
    return archives.load(path() / name)


def save_archive(name: str, arrays: archives.Arrays) -> None:
    make_room(sum(array.nbytes for array in arrays.values()))
    archives.save(path() / name, arrays)
    (path() / name).chmod(0o600)
