"""Memory and time per step with 50,000 and with 500,000 images in the disk cache. Linux only.

python -m benchmarks.memory
"""

import multiprocessing
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mean_teacher_tf.base import cache
from mean_teacher_tf.data import split
from mean_teacher_tf.data.dataset import Examples, Splits
from mean_teacher_tf.data.images.preprocessing import Preprocessing
from mean_teacher_tf.data.labels.store import LabelStore

SIZES = (50_000, 500_000)
STEPS = 1000
CLASSES = tuple("0123456789")


def noise_images(count: int) -> Examples:
    def make(todo: np.ndarray) -> Iterator[np.ndarray]:
        random = np.random.default_rng(0)
        return (np.frombuffer(random.bytes(3072), np.uint8) for _ in todo)

    store = cache.Store("noise", (32, 32, 3), np.uint8)
    images, digests = store.read(
        store.fill(np.arange(count, dtype=np.uint64), make, "Making", 4096)
    )
    ids = np.arange(count, dtype=np.int32)
    return Examples.of(images, ids % 10, digests, ids, LabelStore(CLASSES))


def megabytes_in_use() -> float:
    """By this process, besides the file cache."""
    return int(re.findall(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def measure(count: int) -> tuple[list[float], float]:
    """Megabytes outside the file cache at each step, and seconds per step."""
    import keras

    from mean_teacher_tf import resolve, train

    used = []

    def note(*_: Any, **__: Any) -> None:
        used.append(megabytes_in_use())

    examples = split.keep_labels(noise_images(count), 4000, 0)
    data = Splits(examples, examples.take([]), examples.take([]), Preprocessing((32, 32, 3)))
    with tempfile.TemporaryDirectory() as folder:
        config = resolve(preset="small", dataset="noise", steps=STEPS, run_dir=folder)
        callback = keras.callbacks.LambdaCallback(on_train_batch_end=note)
        run = train(config, data, callbacks=[callback], save=False)
        return used, run.result()["seconds_per_step"]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["MEAN_TEACHER_CACHE"] = folder
        noise_images(max(SIZES))
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            results = pool.map(measure, SIZES, chunksize=1)
    for count, (used, seconds) in zip(SIZES, results, strict=True):
        half, peak = max(used[: STEPS // 2]), max(used)
        print(
            f"{count:>7,} images: {half:.0f} MB half-way, {peak:.0f} in all; {seconds:.4f} s/step"
        )
    (few, quick), (many, slow) = results
    print(f"memory {max(many) / max(few) - 1:+.1%}, time per step {slow / quick - 1:+.1%}")


if __name__ == "__main__":
    main()
