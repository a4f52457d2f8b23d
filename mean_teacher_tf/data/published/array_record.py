"""A TFDS set that is too large to decode beforehand, read by index from its ArrayRecord files."""

import functools
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from mean_teacher_tf.base import cache, parallel
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.base.hashing import digest
from mean_teacher_tf.data.dataset import Examples
from mean_teacher_tf.data.images import originals
from mean_teacher_tf.data.images.originals import Original
from mean_teacher_tf.data.images.preprocessing import Preprocessing
from mean_teacher_tf.data.published import tfds_catalog

FILE_FORMAT = "array_record"


def read_split(builder: Any, split: str, preprocessing: Preprocessing) -> Examples:
    """The labels are inside the records, so those are all read once, without decoding."""
    import tensorflow as tf

    if builder.name == "emnist":
        raise UserError("EMNIST is turned upright only from TFRecords, with --identify=content.")
    image_key, label_key = tfds_catalog.keys(builder)
    records = _records(builder, split)

    def features(position: int) -> Any:
        try:
            return tf.train.Example.FromString(records[position]).features.feature
        except RuntimeError as error:
            raise UserError(f"{builder.data_dir} cannot be read: {error}") from None

    def encoded(position: int) -> bytes:
        return features(position)[image_key].bytes_list.value[0]

    def label_and_digest(position: int) -> np.ndarray:
        record = features(position)
        # ImageNet holds some images twice, under different file names.
        content = digest(*record[image_key].bytes_list.value, *record["file_name"].bytes_list.value)
        return np.array([record[label_key].int64_list.value[0], content // 2], np.int64)

    def scan_labels(todo: np.ndarray) -> Iterator[np.ndarray]:
        return parallel.in_order(label_and_digest, todo.tolist())

    def original(position: int) -> Original:
        name = f"Image {position:,} of {builder.name}'s {split} split"
        return Original(name, preprocessing, functools.partial(encoded, position))

    positions = np.arange(len(records))
    store = cache.Store(tfds_catalog.cache_name(builder, split), (2,), np.int64)
    filled = store.fill(positions.astype(np.uint64), scan_labels, "Labels", chunk=16_384)
    labels, digests = store.read(filled)[0][:].T
    stored = originals.lazily(len(records), original)
    images = originals.preprocessed(stored, preprocessing)
    labels, digests = labels.astype(np.int32), digests.astype(np.uint64)
    label_store = tfds_catalog.label_store(builder)
    return Examples.of(images, labels, digests, positions, label_store, originals=stored)


def _records(builder: Any, split: str) -> Any:
    import tensorflow_datasets as tfds

    if FILE_FORMAT not in {each.value for each in builder.info.available_file_formats()}:
        raise UserError(
            f"{builder.data_dir} is in a format that cannot be read by index. Name a new "
            "--data_dir, and it is prepared there again as ArrayRecord. Or give --identify=content."
        )
    if sys.platform == "linux":  # ImageNet's 1,024 files stay open, which is the usual soft limit
        import resource

        _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    return builder.as_data_source(
        split, deserialize_method=tfds.decode.DeserializeMethod.RAW_BYTES, file_format=FILE_FORMAT
    )
