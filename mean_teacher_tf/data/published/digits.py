"""scikit-learn's 1,797 handwritten digits, which need no download."""

import dataclasses

import numpy as np

from mean_teacher_tf.data.dataset import Examples, Splits
from mean_teacher_tf.data.images.preprocessing import Preprocessing
from mean_teacher_tf.data.labels.store import LabelStore


def read(size: int | None, preprocessing: Preprocessing | None = None) -> Splits:
    """They are enlarged from 8x8. The same 500 are always the test set."""
    from sklearn.datasets import load_digits

    source, shape = load_digits(), (size or 16, size or 16, 1)
    small = np.round(source.images[..., None] * 255 / 16).astype(np.uint8)
    images = np.stack(list(map(Preprocessing(shape).resize_array, small)))
    examples = Examples.from_arrays(images, source.target, LabelStore(tuple("0123456789")))
    order = np.random.RandomState(0).permutation(len(examples))
    preprocessing = dataclasses.replace(preprocessing or Preprocessing(shape), shape=shape)
    train, test = examples.take(order[500:]), examples.take(order[:500])
    return Splits(train, examples.take([]), test, preprocessing)
