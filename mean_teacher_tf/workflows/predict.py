"""Using a finished run's teacher on image files."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from mean_teacher_tf.base import messages
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.dataset import Problems, inference_batch_size
from mean_teacher_tf.data.images import bit_depth, decode
from mean_teacher_tf.inference import output
from mean_teacher_tf.runs.directory import Run
from mean_teacher_tf.runs.teacher import load_teacher


class Answers(NamedTuple):
    """For a batch of the files that could be read."""

    paths: list[str]
    pixels: np.ndarray
    probabilities: np.ndarray
    unfamiliar: np.ndarray


def traced(teacher: keras.Model) -> Callable[[np.ndarray], tuple[tf.Tensor, tf.Tensor]]:
    """`answer.answers` for batches of any size, traced once."""
    signature = [tf.TensorSpec(teacher.input_shape, tf.uint8)]
    return tf.function(
        lambda pixels: output.answers(teacher, pixels), input_signature=signature, autograph=False
    )


class Model:
    """A finished run's teacher, with its task and its way of reading files."""

    def __init__(self, run: Run) -> None:
        self.teacher = load_teacher(run)
        self.task, self.preprocessing = run.task(), run.preprocessing(self.teacher.input_shape[1:])
        self.forward = traced(self.teacher)

    def limits(self) -> list[str]:
        """Sentences about what its answers cannot say."""
        limits = self.task.limits()
        if output.answer_layer(self.teacher) is None:
            limits.append("This run keeps no reference images, so it flags none as unfamiliar.")
        elif not output.has_backbone(self.teacher):
            limits.append(
                "A network from scratch misses most unfamiliar images. Do not rely on that flag."
            )
        return limits

    def answers(self, paths: Sequence[str], problems: Problems) -> Iterator[Answers]:
        """A file that cannot be read is left out and added to `problems`."""
        read = self._read(paths, problems)
        while chunk := list(itertools.islice(read, inference_batch_size(self.preprocessing.shape))):
            pixels = np.stack([image for _, image in chunk])
            probabilities, unfamiliar = map(np.asarray, self.forward(pixels))
            yield Answers([path for path, _ in chunk], pixels, probabilities, unfamiliar)

    def answers_with_progress(self, paths: Sequence[str], problems: Problems) -> Iterator[Answers]:
        """`answers` for a command, which fails if no file can be read."""
        progress, count = messages.Progress("Predicting", len(paths), "images"), 0
        for batch in self.answers(paths, problems):
            yield batch
            count += len(batch.paths)
            progress.advance(len(batch.paths))
        progress.close()
        if not count:
            path, problem = problems[-1]
            raise UserError(f"No image could be read. The last, {path}, was {problem}.")

    def _read(self, paths: Sequence[str], problems: Problems) -> Iterator[tuple[str, np.ndarray]]:
        preprocessing = self.preprocessing
        for path, result in zip(paths, decode.read_all(paths, preprocessing), strict=True):
            if isinstance(result, decode.Unreadable):
                problems.append((path, f"skipped: {result}"))
                continue
            bits = decode.bits_used(path) if preprocessing.bits not in (None, bit_depth.FULL) else 0
            remarks = decode.remarks(bits, decode.has_more_pages(path), preprocessing)
            problems += [(path, remark) for remark in remarks]
            yield path, result
