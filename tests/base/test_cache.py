"""The cache: whole after a kill, private, checked, and within its limit."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from mean_teacher_tf.base import cache
from tests.helpers import class_folders, importing_the_checkout, load

KEYS = np.arange(10, 20, dtype=np.uint64)


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MEAN_TEACHER_CACHE", str(tmp_path / "cache"))


def fill(store, keys=KEYS):
    """The rows, and which of them had to be computed."""
    asked = []
    positions = store.fill(keys, lambda todo: asked.extend(todo) or ([i] * 3 for i in todo), "")
    return store.read(positions)[0][:].tolist(), asked


def test_it_survives_a_kill_in_the_middle_of_a_write():
    store = cache.Store("a", (3,), np.uint8)

    def dying(todo):
        yield from ([i] * 3 for i in todo[:5])
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        store.fill(KEYS, dying, "", chunk=2)
    for file in (store.rows_file, store.index_file):
        file.write_bytes(file.read_bytes() + b"torn")
    assert fill(store) == ([[i] * 3 for i in range(10)], list(range(4, 10)))


def test_a_damaged_row_is_computed_again():
    store = cache.Store("a", (3,), np.uint8)
    rows, _ = fill(store)
    cache._checked.cache_clear()  # as in a later process
    with open(store.rows_file, "r+b") as file:
        file.seek(3 * 7)
        file.write(b"\xff")
    assert fill(store) == (rows, [7])
    assert fill(store) == (rows, [])


def test_only_its_owner_can_read_it():
    Path("cache").mkdir(0o755)
    class_folders("set", 1)
    load(dataset="set")
    paths = [Path("cache"), *Path("cache").rglob("*")]
    assert len(paths) > 5 and not [path for path in paths if path.stat().st_mode & 0o077]


def test_eviction_takes_the_oldest_and_spares_what_is_in_use_or_not_ours(monkeypatch):
    program = (
        "import numpy as np; from mean_teacher_tf.base.cache import Store\n"
        "for name in input().split():\n"
        "    Store(name, (3,), np.uint8).fill(np.arange(10, dtype='u8'), lambda x: np.ones((10, 3)), '')\n"  # noqa: E501
        "print(flush=True); input()"
    )
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": importing_the_checkout()}
    command = [sys.executable, "-c", program]
    with subprocess.Popen(command, **options) as running:
        running.stdin.write(b"running\n")
        running.stdin.flush()
        running.stdout.readline()
        subprocess.run(command, input=b"old recent reused\n\n", env=options["env"], check=True)
        for age, name in enumerate(["running", "old", "recent"]):
            os.utime(f"cache/{name}-3", (age, age))
        Path("cache/mine.npz").write_bytes(bytes(5000))

        monkeypatch.setenv("MEAN_TEACHER_CACHE_GB", f"{4 * 190e-9:.9f}")  # four stores
        fill(cache.Store("new", (3,), np.uint8))
        left = {path.name for path in Path("cache").glob("[!.]*")}
        assert left == {"running-3", "recent-3", "reused-3", "new-3", "mine.npz"}

        monkeypatch.setenv("MEAN_TEACHER_CACHE_GB", "0")
        for name in ("reused", "running"):  # as if their last job had needed one row
            Path(f"cache/{name}-3/asked").write_text("1")
        stores = {
            name: cache.Store(name, (3,), np.uint8) for name in ("reused", "running", "recent")
        }
        for store in stores.values():
            assert fill(store, KEYS[:2])[0] == [[0] * 3, [1] * 3]
        assert list(map(len, stores.values())) == [2, 12, 12]
        running.communicate(b"\n")
