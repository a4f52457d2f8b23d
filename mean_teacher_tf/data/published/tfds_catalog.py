"""Finding a set in TFDS's catalogue, and preparing it, with no look into Google Cloud Storage."""

import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.base.hashing import hex_digest
from mean_teacher_tf.data.labels.store import LabelStore
from mean_teacher_tf.data.published import tfds_prepare


def prepared(name: str, data_dir: str, file_format: str | None = None) -> Any:
    """The set's builder, once it can be read. `file_format` is for a set that is not yet there."""
    builder = find(name, data_dir)
    keys(builder)  # which refuses a set of another kind before any download
    if builder.is_prepared():
        return builder
    tfds_prepare.prepare(builder, name, file_format)
    return find(name, data_dir)  # class names and sizes are known only now


def cache_name(builder: Any, split: str) -> str:
    """It changes when the set is prepared again."""
    info = Path(builder.data_dir, "dataset_info.json")
    stamp = hex_digest(repr((str(info), info.exists() and info.stat().st_mtime_ns)).encode())
    return f"{builder.name}-{split}-{stamp}"


def find(name: str, data_dir: str) -> Any:
    os.environ.setdefault("NO_GCE_CHECK", "true")
    import tensorflow_datasets as tfds

    # Look nothing up in Google Cloud Storage, for either stock or community data sets.
    tfds.core.utils.gcs_utils._is_gcs_disabled = True
    tfds.core.visibility.set_availables([tfds.core.visibility.DatasetType.TFDS_PUBLIC])
    unknown = f"--dataset={name} is not a folder, a table, or a data set that TFDS knows."
    if not re.fullmatch(r"[^:]+(:[\d.*]+)?", name):  # namespace:name would go online
        raise UserError(unknown)
    try:
        return tfds.builder(name, data_dir=data_dir or os.getenv("TFDS_DATA_DIR"))
    except (tfds.core.registered.DatasetNotFoundError, ValueError, AssertionError) as error:
        raise UserError(unknown) from error


def keys(builder: Any) -> tuple[str, str]:
    """The names of the image and the label among the builder's features."""
    import tensorflow_datasets as tfds

    features = builder.info.features
    stated = builder.info.supervised_keys or ("image", "label")
    for image, label in (stated[:2], ("image", "label")):
        if (
            all(isinstance(key, str) and key in features for key in (image, label))
            and isinstance(features[image], tfds.features.Image)
            and features[image].np_dtype == np.uint8
            and isinstance(features[label], tfds.features.ClassLabel)
        ):
            return image, label
    raise UserError(f"--dataset={builder.name} is not an image classification set.")


def label_store(builder: Any) -> LabelStore:
    return LabelStore(tuple(builder.info.features[keys(builder)[1]].names))
