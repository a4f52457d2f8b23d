"""Using a finished run's teacher on image files."""

import itertools
from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from mean_teacher_tf import console, evaluation
from mean_teacher_tf.data import pictures
from mean_teacher_tf.data.examples import digests_of
from mean_teacher_tf.errors import UserError
from mean_teacher_tf.run import Run


def load_teacher(run: Run) -> keras.Sequential:
    try:
        return keras.saving.load_model(run.teacher_file, compile=False, safe_mode=True)
    except (ValueError, TypeError, KeyError, OSError) as error:
        reason = str(error).strip().split("\n")[-1][-300:]
        raise UserError(f"{run.teacher_file} could not be loaded: {reason}") from error


def classify(
    teacher: keras.Model, paths: Sequence[str]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which files were readable, and those files' probabilities and pixel digests."""
    shape = teacher.input_shape[1:]
    signature = [tf.TensorSpec((None, *shape), tf.uint8)]
    forward = tf.function(teacher, input_signature=signature, autograph=False)
    progress = console.Progress("Predicting", len(paths), "images")
    results = zip(paths, pictures.read_all(paths, shape), strict=True)
    readable, probabilities, digests = [], [], []
    while chunk := list(itertools.islice(results, evaluation.batch_size(shape))):
        images = []
        for path, result in chunk:
            readable.append(not isinstance(result, pictures.Unreadable))
            if isinstance(result, pictures.Unreadable):
                console.warn(f"{path} is skipped: {result}.")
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
