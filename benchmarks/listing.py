"""The ImageNet preset on 100,000 and 1,000,000 listed JPEGs. Linux only.

    python -m benchmarks.listing PHOTOS

The files are links to 2,000 of the photos under PHOTOS, saved at ImageNet's usual size. So they
are read from memory, and the figures say nothing of a disk.
"""

import multiprocessing
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from benchmarks.memory import megabytes_in_use
from mean_teacher_tf import listening, resolve
from mean_teacher_tf.base.lazy_array import evenly_spaced
from mean_teacher_tf.commands import startup
from mean_teacher_tf.data.images import scan

COUNTS, CLASSES, IMAGES = (100_000, 1_000_000), 1000, 2000
SIZE, QUALITY = (500, 375), 100  # ImageNet's files have a mean of 110 kB
BATCH_ON_A_CPU, STEPS_READ = 4, 10


def save_images(photos: Path, folder: Path) -> list[Path]:
    found = scan.walk(photos, [])
    files = [folder / f"{number}.jpg" for number in range(min(IMAGES, len(found)))]
    for file, position in zip(files, evenly_spaced(len(found), IMAGES), strict=True):
        Image.open(found[position]).convert("RGB").resize(SIZE).save(file, quality=QUALITY)
    return files


def link(files: list[Path], count: int, root: Path) -> None:
    for label in range(CLASSES):
        (folder := root / f"n{label:08}").mkdir(parents=True)
        for number in range(label, count, CLASSES):
            os.link(files[number % len(files)], folder / f"{folder.name}_{number}.JPEG")


def first_step(root: Path, count: int) -> None:
    """In a new process, with the whole network."""
    started = time.perf_counter()
    startup.load_tensorflow()
    import keras

    from mean_teacher_tf import train
    from mean_teacher_tf.data.load import load_data

    flags: dict[str, Any] = {"dataset": root, "labels": count // 10, "run_dir": f"{root}-run"}
    config = resolve(preset="imagenet", batch_size=BATCH_ON_A_CPU, **flags)
    before = megabytes_in_use()
    data = load_data(config)
    grown = megabytes_in_use() - before
    print(f"{count:,} files: listed by {time.perf_counter() - started:.0f} s, in {grown:.0f} MB")

    class Stop(keras.callbacks.Callback):
        def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
            print(f"The first step ends at {time.perf_counter() - started:.0f} s.")
            self.model.stop_training = True

    with listening(lambda event: None):
        train(config, data, callbacks=[Stop()], verdict=False)


def reading_rate(root: Path, count: int, cores: int) -> None:
    """In a new process, through tf.data, at the recipe's own batch size."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    startup.load_tensorflow()
    from mean_teacher_tf import pipelines
    from mean_teacher_tf.data.batches import Steps
    from mean_teacher_tf.data.load import load_data
    from mean_teacher_tf.training.build import batches_of

    config = resolve(preset="imagenet", dataset=root, labels=count // 10)
    data = load_data(config)
    inputs = pipelines.for_config(config).prepare(data.train)
    batches = batches_of(config.optimization, config.seed, inputs, data.train)
    ends = [time.perf_counter() for _ in Steps(batches, 0, 1 + STEPS_READ).dataset()]
    rate = config.optimization.batch_size / np.mean(np.diff(ends)) / cores
    print(f"Cores: {cores}. Each reads {rate:.0f} images a second, with two crops of each.")


def in_new_process(*call: Any) -> None:
    process = multiprocessing.get_context("spawn").Process(target=call[0], args=call[1:])
    process.start()
    process.join()


def main(photos: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        files = save_images(photos, Path(scratch))
        print(f"The mean file has {np.mean([file.stat().st_size for file in files]) / 1e3:.0f} kB.")
        for count in COUNTS:
            link(files, count, root := Path(scratch, str(count)))
            in_new_process(first_step, root, count)
            for cores in sorted({1, len(os.sched_getaffinity(0))}):
                in_new_process(reading_rate, root, count, cores)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
