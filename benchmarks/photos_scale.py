"""Time and peak memory of the photos recipe with 20,000 and 200,000 images. Linux only.

    python -m benchmarks.photos_scale

Made-up features stand in the cache for the backbone's. It uses the whole pool, as
--max_unlabeled=all does, and the quick backbone. The run includes the baseline, the
cross-validation, the verdict and the export.
"""

import multiprocessing
import os
import resource
import tempfile
import time
from collections.abc import Iterator
from typing import Any
from unittest import mock

import numpy as np

from benchmarks.field import QUICK
from mean_teacher_tf import listening, pipelines, resolve, train
from mean_teacher_tf.base.lazy_array import LazyArray, OnDemand
from mean_teacher_tf.data import split
from mean_teacher_tf.data.dataset import Examples, Splits
from mean_teacher_tf.data.dedup import perceptual_hash
from mean_teacher_tf.data.images.preprocessing import Preprocessing
from mean_teacher_tf.data.labels.store import LabelStore
from mean_teacher_tf.pipelines import feature_cache

SIZES = (20_000, 200_000)
CLASSES = tuple("0123456789")


def made_up_data(count: int) -> Splits:
    blank = OnDemand((count, 224, 224, 3), np.dtype(np.uint8), lambda ids: ())
    unlike = np.random.default_rng(0).integers(-127, 128, (count, perceptual_hash.SIZE), np.int8)
    ids = np.arange(count)
    labels = (ids % len(CLASSES)).astype(np.int32)
    pool = Examples.of(
        LazyArray.of(blank), labels, ids.astype(np.uint64), ids, LabelStore(CLASSES), unlike
    )
    empty, preprocessing = pool.take([]), Preprocessing(blank.shape[1:])
    return Splits(split.keep_labels(pool, 160, 0), empty, empty, preprocessing)


def made_up_features(
    encoder: Any, precision: str, positions: np.ndarray, _: Any
) -> Iterator[np.ndarray]:
    random = np.random.default_rng(0)
    centres = random.normal(0, 0.1, (len(CLASSES), sum(encoder.part_sizes)))
    return (random.normal(centres[position % len(CLASSES)]) for position in positions)


def fill_cache(count: int) -> None:
    with mock.patch.object(feature_cache, "encode_all", made_up_features):
        pipelines.for_config(resolve(dataset=".", backbone=QUICK)).precompute(
            made_up_data(count).train
        )


def measure(count: int) -> tuple[float, float]:
    """Seconds, and gigabytes at the peak, which include the features that are mapped from disk."""
    data = made_up_data(count)
    started = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder, listening(lambda event: None):
        config = resolve(dataset=".", backbone=QUICK).replace(run_dir=f"{folder}/run")
        train(config, data)
    return time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["MEAN_TEACHER_CACHE"] = folder
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            pool.apply(fill_cache, [max(SIZES)])
            for count in SIZES:
                seconds, gigabytes = pool.apply(measure, [count])
                print(f"{count:>7,} images: {seconds:.0f} s, {gigabytes:.1f} GB", flush=True)


if __name__ == "__main__":
    main()
