"""Fitting a standardising layer to the training set."""

import keras
import numpy as np

from mean_teacher_tf.base import archives
from mean_teacher_tf.base.cache import cache_dir
from mean_teacher_tf.base.hashing import hex_digest
from mean_teacher_tf.base.lazy_array import LazyArray, evenly_spaced
from mean_teacher_tf.networks.standardize import STANDARDIZERS, ZCA

MAX_COVARIANCE_IMAGES = 50_000
VALUES_FOR_MEANS, MIN_IMAGES_FOR_MEANS = 2**24, 256  # means need far less data than a covariance
VALUES_PER_BATCH = 2**23


def fitted_standardizer(kind: str, rows: LazyArray, digests: np.ndarray) -> keras.Layer:
    layer = STANDARDIZERS[kind](name="standardize")
    layer.build((None, *rows.shape[1:]))
    if not layer.weights:
        return layer
    values_per_row = int(np.prod(rows.shape[1:]))
    batch_size = max(1, VALUES_PER_BATCH // values_per_row)
    if not isinstance(layer, ZCA):
        count = max(MIN_IMAGES_FOR_MEANS, VALUES_FOR_MEANS // values_per_row)
        layer.adapt(rows.take(evenly_spaced(len(rows), count)).batches(batch_size))
        return layer

    # Whitening is slow to fit, so it is cached.
    sample = evenly_spaced(len(rows), MAX_COVARIANCE_IMAGES)
    name = f"{kind}-{hex_digest(digests[sample].tobytes())}.npz"
    try:
        layer.set_weights(list(cache_dir.load_archive(name).values()))
    except archives.Unreadable:
        layer.adapt(rows.take(sample).batches(batch_size))
        cache_dir.save_archive(name, {weight.name: weight.numpy() for weight in layer.weights})
    return layer
