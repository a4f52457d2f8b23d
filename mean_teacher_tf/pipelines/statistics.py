"""Fitting a standardising layer to the training set."""

import keras
import numpy as np

from mean_teacher_tf.base import archives
from mean_teacher_tf.base.hashing import hex_digest
from mean_teacher_tf.data import cache_folder
from mean_teacher_tf.data.examples import Rows, spread
from mean_teacher_tf.networks.standardize import STANDARDIZERS, ZCA

MOST_FOR_COVARIANCE = 50_000  # images
VALUES_FOR_MEANS, FEWEST_FOR_MEANS = 2**24, 256  # means need far less data than a covariance
VALUES_PER_BATCH = 2**23


def fitted_standardizer(kind: str, rows: Rows, digests: np.ndarray) -> keras.Layer:
    layer = STANDARDIZERS[kind](name="standardize")
    layer.build((None, *rows.shape[1:]))
    if not layer.weights:
        return layer
    values_per_row = int(np.prod(rows.shape[1:]))
    batch_size = max(1, VALUES_PER_BATCH // values_per_row)
    if not isinstance(layer, ZCA):
        sample = spread(len(rows), max(FEWEST_FOR_MEANS, VALUES_FOR_MEANS // values_per_row))
        layer.adapt(rows.take(sample).batches(batch_size))
        return layer

    # Whitening is slow to fit, so it is cached.
    sample = spread(len(rows), MOST_FOR_COVARIANCE)
    name = f"{kind}-{hex_digest(digests[sample].tobytes())}.npz"
    try:
        layer.set_weights(list(cache_folder.load_archive(name).values()))
    except archives.Unreadable:
        layer.adapt(rows.take(sample).batches(batch_size))
        cache_folder.save_archive(name, {weight.name: weight.numpy() for weight in layer.weights})
    return layer
