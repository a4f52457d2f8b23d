"""The disk cache, for decoded images and backbone features."""

import functools
import itertools
import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import filelock
import numpy as np

from mean_teacher_tf.base import formatting, messages
from mean_teacher_tf.base.cache import cache_dir
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.base.hashing import digest
from mean_teacher_tf.base.lazy_array import LazyArray, OnDemand

MISSING = -1
MAX_MAPPED_ROW_BYTES = 2**20  # larger rows are as quick to read, and then count as no memory
_keys_asked: dict[Path, int] = {}  # how many this process has asked of each store


@functools.lru_cache(maxsize=8)
def _checked(file: Path, rows: int, changed_at: int) -> np.ndarray:
    """A mask of the rows whose digest this process has verified since the file last changed."""
    return np.zeros(rows, bool)


@functools.lru_cache(maxsize=8)
def _mapped(file: Path, dtype: np.dtype, shape: tuple[int, ...], inode: int) -> np.memmap:
    """Readers share one mapping of a file, since each mapping counts as memory again."""
    return np.memmap(file, dtype, "r", shape=shape)


class Store:
    """An append-only table of equal-shaped rows, each under a 64-bit key.

    `rows.bin` holds the rows, and `index.bin` a (key, digest) pair for each. A row counts only
    once its pair is written, so a kill loses no more than the chunk under way. A row that does
    not match its digest counts as missing, and is added again.
    """

    def __init__(self, name: str, shape: tuple[int, ...], dtype: type) -> None:
        self.path = cache_dir.open_store(f"{name}-{'x'.join(map(str, shape))}")
        self.shape, self.dtype = shape, np.dtype(dtype)
        self.row_bytes = int(np.prod(shape)) * self.dtype.itemsize
        self.rows_file, self.index_file = self.path / "rows.bin", self.path / "index.bin"

    def __len__(self) -> int:
        pairs = self.index_file.stat().st_size // 16
        return min(pairs, self.rows_file.stat().st_size // self.row_bytes)

    def _index(self) -> np.ndarray:
        return np.fromfile(self.index_file, np.uint64, 2 * len(self)).reshape(-1, 2)

    def find(self, keys: np.ndarray) -> np.ndarray:
        """The position of each key's newest row, or MISSING."""
        index = self._index()
        if not len(index):
            return np.full(keys.shape, MISSING, np.int32)
        known = index[:, 0]
        order = np.argsort(known, kind="stable")
        nearest = order[np.searchsorted(known, keys, "right", sorter=order) - 1]
        found = known[nearest] == keys
        whole = _checked(self.rows_file, len(index), self.rows_file.stat().st_ctime_ns)
        with open(self.rows_file, "rb") as file:
            for position in np.unique(nearest[found & ~whole[nearest]]).tolist():
                file.seek(position * self.row_bytes)
                whole[position] = digest(file.read(self.row_bytes)) == index[position, 1]
        return np.where(found & whole[nearest], nearest, MISSING).astype(np.int32)

    def read(self, positions: np.ndarray) -> tuple[LazyArray, np.ndarray]:
        """The rows at these positions, left on disk, and the digests of their content."""
        index = self._index()
        shape = (len(index), *self.shape)
        if not len(index):
            return LazyArray((np.zeros(shape, self.dtype),), positions), index[positions, 1]
        if self.row_bytes > MAX_MAPPED_ROW_BYTES:
            rows = OnDemand(shape, self.dtype, lambda ids: map(self._read_row, ids.tolist()))
            return LazyArray((rows,), positions), index[positions, 1]
        array = _mapped(self.rows_file, self.dtype, shape, self.rows_file.stat().st_ino)
        return LazyArray((array,), positions), index[positions, 1]

    def _read_row(self, position: int) -> np.ndarray:
        row_type = np.dtype((self.dtype, self.shape))
        return np.fromfile(self.rows_file, row_type, 1, offset=position * self.row_bytes)[0]

    def fill(
        self,
        keys: np.ndarray,
        compute: Callable[[np.ndarray], Iterable[np.ndarray | None]],
        topic: str,
        chunk: int = 256,
    ) -> np.ndarray:
        """Add what is missing, and return `find(keys)`.

        `compute` is given the positions in `keys` that have no row. It yields a row for each in
        turn, or None where it has none.
        """
        positions = self.find(keys)
        missing = len(np.unique(keys[positions == MISSING]))
        is_mostly_unused = self._note_use(keys)
        if missing:
            cache_dir.make_room(missing * self.row_bytes, self.path if is_mostly_unused else None)
            with filelock.FileLock(self.path / "lock", mode=0o600):
                firsts = np.sort(np.unique(keys, return_index=True)[1])
                todo = firsts[self.find(keys[firsts]) == MISSING]
                pairs = zip(keys[todo], compute(todo) if len(todo) else (), strict=True)
                made = self._with_progress(pairs, len(todo), topic)
                while some := list(itertools.islice(made, chunk)):
                    self._append([(key, row) for key, row in some if row is not None])
            positions = self.find(keys)
        return positions

    def _note_use(self, keys: np.ndarray) -> bool:
        """Record this use. Return whether the store may be emptied, since most of it is unused."""
        record, is_first = self.path / "asked", self.path not in _keys_asked
        record.touch(0o600)
        earlier = record.read_bytes()
        _keys_asked[self.path] = _keys_asked.get(self.path, 0) + len(keys)
        record.write_text(str(_keys_asked[self.path]))
        last_job = int(earlier) if earlier.isdigit() else len(self)
        return is_first and max(last_job, len(keys)) < len(self) / 2

    def _with_progress(self, pairs: Iterator, count: int, topic: str) -> Iterator:
        """Pass `pairs` on. If they take a while, first say how long and how much disk."""
        needed = count * self.row_bytes
        if needed > shutil.disk_usage(self.path).free:
            raise UserError(
                f"The cache needs {formatting.megabytes(needed)} more in {self.path.parent}. Free "
                "some space, lower --image_size, or set MEAN_TEACHER_CACHE to another folder."
            )
        done = 0
        for done, pair in enumerate(pairs, 1):
            yield pair
            if done == 1:
                started = time.monotonic()  # after one-off costs
            elif done > 32 and time.monotonic() - started > 1.0:
                break
        if done == count:
            return
        wait = formatting.duration((time.monotonic() - started) / (done - 1) * (count - done))
        size = formatting.megabytes(needed)
        messages.say(topic, f"{count:,} images: about {wait} and {size}, once, in {self.path}")
        progress = messages.Progress(topic, count, "images", done)
        for pair in pairs:
            yield pair
            progress.advance()
        progress.close()

    def _append(self, pairs: list[tuple[np.uint64, np.ndarray]]) -> None:
        count = len(self)
        rows = [np.asarray(row, self.dtype).reshape(self.shape).tobytes() for _, row in pairs]
        index = [(int(key), digest(row)) for (key, _), row in zip(pairs, rows, strict=True)]
        os.truncate(self.index_file, 16 * count)  # what a kill left half written
        os.truncate(self.rows_file, self.row_bytes * count)
        for path, content in (
            (self.rows_file, b"".join(rows)),
            (self.index_file, np.array(index, np.uint64).tobytes()),
        ):
            with open(path, "ab") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
