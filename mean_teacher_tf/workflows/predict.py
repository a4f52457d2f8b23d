"""Using a finished run's teacher on image files."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import keras
import numpy as np
import tensorflow as tf

from mean_teacher_tf.base import messages
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data import depth, pictures, signatures
from mean_teacher_tf.data.examples import Problems, digests_of, rows_per_pass
from mean_teacher_tf.networks import answer

UNCALIBRATED = (
    "The model is uncalibrated, so its confidence may be far too high. Calibrating takes held-out "
    "predictions on your own files: more labels, or --validation."
)


@dataclass(frozen=True)
class Classified:
    """`readable` has a value for each file, and the others for each file that was read."""

    readable: np.ndarray
    probabilities: np.ndarray
    unfamiliar: np.ndarray
    digests: np.ndarray
    signatures: np.ndarray


def limits_of(teacher: keras.Model) -> list[str]:
    """Sentences about what this teacher's answers cannot say."""
    last, limits = answer.answer_layer(teacher), []
    if last is None or last.temperature is None:
        limits.append(UNCALIBRATED)
    if last is None:
        limits.append("This run keeps no reference images, so it flags none as unfamiliar.")
    elif not answer.has_backbone(teacher):
        limits.append(
            "A network from scratch misses most unfamiliar images. Do not rely on that flag."
        )
    return limits


def traced(teacher: keras.Model) -> Callable[[np.ndarray], tuple[tf.Tensor, tf.Tensor]]:
    """`answer.answers` for batches of any size, traced once."""
    signature = [tf.TensorSpec(teacher.input_shape, tf.uint8)]
    return tf.function(
        lambda pixels: answer.answers(teacher, pixels), input_signature=signature, autograph=False
    )


def classify(
    teacher: keras.Model, frame: pictures.Frame, paths: Sequence[str], problems: Problems
) -> Classified:
    forward = traced(teacher)
    progress = messages.Progress("Predicting", len(paths), "images")
    results = zip(paths, pictures.read_all(paths, frame), strict=True)
    readable, batches = [], []
    while chunk := list(itertools.islice(results, rows_per_pass(frame.shape))):
        images = []
        for path, result in chunk:
            readable.append(not isinstance(result, pictures.Unreadable))
            if isinstance(result, pictures.Unreadable):
                problems.append((path, f"skipped: {result}"))
                continue
            images.append(result)
            bits = pictures.bits_used(path) if frame.bits not in (None, depth.FULL) else 0
            remarks = pictures.remarks(bits, pictures.has_more_pages(path), frame)
            problems += [(path, remark) for remark in remarks]
        if images:
            pixels = np.stack(images)
            batches.append((*forward(pixels), digests_of(pixels), signatures.of(pixels)))
        progress.advance(len(chunk))
    progress.close()
    if not batches:
        path, problem = problems[-1]
        raise UserError(f"No image could be read. The last, {path}, was {problem}.")
    return Classified(np.array(readable), *map(np.concatenate, zip(*batches, strict=True)))
