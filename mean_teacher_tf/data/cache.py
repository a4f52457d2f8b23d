"""Work done once and kept in the user's cache folder: decoded images and backbone features."""

import functools
import itertools
import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import filelock
import numpy as np
import platformdirs

from mean_teacher_tf.base import formatting, messages
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.base.hashing import digest
from mean_teacher_tf.data.examples import Rows

MISSING = -1


def folder() -> Path:
    return Path(os.getenv("MEAN_TEACHER_CACHE") or platformdirs.user_cache_dir("mean-teacher-tf"))


@functools.lru_cache(maxsize=8)
def _mapped(file: Path, dtype: np.dtype, shape: tuple[int, ...], inode: int) -> np.memmap:
    """Readers share one mapping of a file, since each mapping counts as memory again."""
    return np.memmap(file, dtype, "r", shape=shape)


class Store:
    """An append-only table of equal-shaped rows, each under a 64-bit key.

    `rows.bin` holds the rows, and `index.bin` a (key, digest) pair for each. A row counts only
    once its pair is written, so a kill loses no more than the chunk under way.
    """

    def __init__(self, name: str, shape: tuple[int, ...], dtype: type) -> None:
        self.path = folder() / f"{name}-{'x'.join(map(str, shape))}"
        self.shape, self.dtype = shape, np.dtype(dtype)
        self.row_bytes = int(np.prod(shape)) * self.dtype.itemsize
        self.path.mkdir(parents=True, exist_ok=True)
        self.rows_file, self.index_file = self.path / "rows.bin", self.path / "index.bin"
        self.rows_file.touch()
        self.index_file.touch()

    def __len__(self) -> int:
        pairs = self.index_file.stat().st_size // 16
        return min(pairs, self.rows_file.stat().st_size // self.row_bytes)

    def _index(self) -> np.ndarray:
        return np.fromfile(self.index_file, np.uint64, 2 * len(self)).reshape(-1, 2)

    def find(self, keys: np.ndarray) -> np.ndarray:
        """The position of each key's row, or MISSING."""
        known = self._index()[:, 0]
        if not len(known):
            return np.full(keys.shape, MISSING, np.int32)
        order = np.argsort(known)
        nearest = order[np.minimum(np.searchsorted(known, keys, sorter=order), len(known) - 1)]
        return np.where(known[nearest] == keys, nearest, MISSING).astype(np.int32)

    def read(self, positions: np.ndarray) -> tuple[Rows, np.ndarray]:
        """The rows at these positions, left on disk, and the digests of their content."""
        index = self._index()
        shape = (len(index), *self.shape)
        if not len(index):
            return Rows((np.zeros(shape, self.dtype),), positions), index[positions, 1]
        array = _mapped(self.rows_file, self.dtype, shape, self.rows_file.stat().st_ino)
        return Rows((array,), positions), index[positions, 1]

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
        if (self.find(keys) == MISSING).any():
            with filelock.FileLock(self.path / "lock"):
                firsts = np.sort(np.unique(keys, return_index=True)[1])
                todo = firsts[self.find(keys[firsts]) == MISSING]
                pairs = zip(keys[todo], compute(todo), strict=True)
                made = self._with_progress(pairs, len(todo), topic)
                while some := list(itertools.islice(made, chunk)):
                    self._append([(key, row) for key, row in some if row is not None])
        return self.find(keys)

    def _with_progress(self, pairs: Iterator, count: int, topic: str) -> Iterator:
        """Pass `pairs` on. If they take a while, first say how long and how much disk."""
        needed = count * self.row_bytes
        if needed > shutil.disk_usage(self.path).free:
            raise UserError(
                f"The cache needs {formatting.megabytes(needed)} more in {folder()}. Free some "
                "space, lower --image_size, or set MEAN_TEACHER_CACHE to another folder."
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
