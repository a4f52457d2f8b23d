"""A finished run as a Python object, which classifies whatever holds a picture."""

import itertools
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from mean_teacher_tf.base import messages
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data import pictures, summary
from mean_teacher_tf.data.examples import rows_per_pass
from mean_teacher_tf.data.listing import Listing
from mean_teacher_tf.runs.directory import Run
from mean_teacher_tf.runs.teacher import load_teacher
from mean_teacher_tf.workflows import predict

_Read = tuple[str | None, np.ndarray]  # a file's path, if it is one, and the picture in its frame


@dataclass(frozen=True, eq=False)
class Prediction:
    label: str
    confidence: float
    probabilities: np.ndarray  # in the order of the classifier's `classes`
    unfamiliar: bool
    path: str | None  # of a file


def load(run: str | os.PathLike | Run, model: str = "shipped") -> "Classifier":
    """A finished run's model: "shipped" (which the verdict named), "teacher" or "labels_only"."""
    path = run.path if isinstance(run, Run) else run
    return Classifier(Run.finished_at(os.fspath(path)).model(model))


class Classifier:
    def __init__(self, run: Run) -> None:
        teacher = load_teacher(run)
        self.classes = run.classes()
        self.limits = predict.limits_of(teacher)  # such as that it is uncalibrated
        self._frame = run.frame(teacher.input_shape[1:])
        self._forward = predict.traced(teacher)

    def predict(self, images: Any) -> list[Prediction]:
        """One prediction for each image, in order.

        `images` is a path, a folder, a PIL image, a uint8 array, or a list of those, of any size.
        An array is [height, width], [height, width, channels] in RGB order, or a stack of the
        latter. In a folder, a file that cannot be read is skipped with a warning.
        """
        read, predictions = self._read(images), []
        while chunk := list(itertools.islice(read, rows_per_pass(self._frame.shape))):
            paths, pixels = zip(*chunk, strict=True)
            rows, flags = map(np.asarray, self._forward(np.stack(pixels)))
            predictions += [
                Prediction(self.classes[row.argmax()], float(row.max()), row, bool(flag), path)
                for path, row, flag in zip(paths, rows, flags, strict=True)
            ]
        return predictions

    def _read(self, images: Any) -> Iterator[_Read]:
        if isinstance(images, str | os.PathLike):
            yield from self._read_files(Path(images).expanduser())
        elif isinstance(images, Image.Image):
            try:
                yield None, pictures.read_open(images, self._frame)
            except pictures.Unreadable as reason:
                raise UserError(f"The image cannot be read: {reason}.") from None
        elif hasattr(images, "__array__") and np.asarray(images).dtype.kind not in "OUS":
            for image in _as_images(np.asarray(images)):
                yield from self._read(image)
        elif isinstance(images, Iterable) and not isinstance(images, bytes):
            for each in images:
                yield from self._read(each)
        else:
            raise UserError(
                f"predict takes paths, PIL images and uint8 arrays, not {type(images).__name__}."
            )

    def _read_files(self, source: Path) -> Iterator[_Read]:
        listing, is_folder = Listing(), source.is_dir()
        entries = listing.unlabeled(source, "images") if is_folder else []
        summary.warn_of(listing.problems)
        paths = [entry.path for entry in entries] or [str(source)]
        for path, result in zip(paths, pictures.read_all(paths, self._frame), strict=True):
            if isinstance(result, np.ndarray):
                yield path, result
            elif is_folder:
                messages.warn(f"{path}: skipped: {result}.")
            else:
                raise UserError(f"{path} cannot be read: {result}.")


def _as_images(array: np.ndarray) -> Iterator[Image.Image]:
    if array.dtype != np.uint8:
        raise UserError(
            f"An array of pixels must be uint8, from 0 to 255, and this one is {array.dtype}. "
            "For values from 0 to 1, give (255 * x).round().astype('uint8')."
        )
    stack = array if array.ndim == 4 else np.atleast_3d(array)[None]
    if not 2 <= array.ndim <= 4 or stack.shape[-1] not in (1, 3, 4) or 0 in stack.shape[1:]:
        raise UserError(
            f"An array of shape {array.shape} is no image. It must be [height, width], or end in "
            "1, 3 or 4 channels."
        )
    return (Image.fromarray(each[..., 0] if each.shape[-1] == 1 else each) for each in stack)
