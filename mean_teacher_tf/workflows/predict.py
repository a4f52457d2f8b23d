"""Using a finished run's teacher on image files."""

import itertools
from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from mean_teacher_tf.base import messages
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data import pictures
from mean_teacher_tf.data.examples import digests_of, rows_per_pass


def classify(
    teacher: keras.Model, framing: str, paths: Sequence[str]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which files were readable, and those files' probabilities and pixel digests."""
    shape = teacher.input_shape[1:]
    signature = [tf.TensorSpec((None, *shape), tf.uint8)]
    forward = tf.function(teacher, input_signature=signature, autograph=False)
    progress = messages.Progress("Predicting", len(paths), "images")
    results = zip(paths, pictures.read_all(paths, pictures.Frame(shape, framing)), strict=True)
    readable, probabilities, digests = [], [], []
    while chunk := list(itertools.islice(results, rows_per_pass(shape))):
        images = []
        for path, result in chunk:
            readable.append(not isinstance(result, pictures.Unreadable))
            if isinstance(result, pictures.Unreadable):
                messages.warn(f"{path} is skipped: {result}.")
            else:
                images.append(result)
        if images:
            probabilities.append(forward(np.stack(images)).numpy())
            digests.append(digests_of(images))
        progress.advance(len(chunk))
    progress.close()
    if not probabilities:
        raise UserError("None of the images could be read.")
    return np.array(readable), np.concatenate(probabilities), np.concatenate(digests)
