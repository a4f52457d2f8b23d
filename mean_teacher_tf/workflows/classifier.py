"""A finished run as a Python object, which classifies whatever holds a picture."""

import itertools
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data import summary
from mean_teacher_tf.data.dataset import inference_batch_size
from mean_teacher_tf.data.images import decode
from mean_teacher_tf.data.readers import Listing
from mean_teacher_tf.runs.directory import Run
from mean_teacher_tf.workflows import predict


@dataclass(frozen=True, eq=False)
class Prediction:
    label: str  # the class; several are joined by semicolons
    confidence: float
    probabilities: np.ndarray  # in the order of the classifier's `classes`
    unfamiliar: bool
    path: str | None  # of a file
    labels: list[str]  # the class, the tags, or the classes in the mask
    mask: np.ndarray | None  # in segmentation, each pixel's position in `classes`


def load(run: str | os.PathLike | Run, model: str = "shipped") -> "Classifier":
    """A finished run's model: "shipped" (which the verdict named), "teacher" or "labels_only"."""
    path = run.path if isinstance(run, Run) else run
    return Classifier(Run.finished_at(os.fspath(path)).model(model))


class Classifier:
    def __init__(self, run: Run) -> None:
        self._model, self._task_name = predict.Model(run), run.task_name()
        self.classes = run.classes()
        self.limits = self._model.limits()  # such as that it is uncalibrated

    def predict(self, images: Any) -> list[Prediction]:
        """One prediction for each image, in order.

        `images` is a path, a folder, a PIL image, a uint8 array, or a list of those, of any size.
        An array is [height, width], [height, width, channels] in RGB order, or a stack of the
        latter. In a folder, a file that cannot be read is skipped with a warning.
        """
        predictions: list[Prediction] = []
        for is_path, some in itertools.groupby(_each(images), lambda each: isinstance(each, Path)):
            answer = self._for_files if is_path else self._for_images
            predictions += answer(some)
        return predictions

    def _for_files(self, sources: Iterator[Any]) -> Iterator[Prediction]:
        listing, paths, named = Listing(task=self._task_name), [], set()
        for source in sources:
            if source.is_dir():
                paths += [record.path for record in listing.unlabeled(source, "images")]
            else:
                paths.append(str(source))
                named.add(str(source))
        for batch in self._model.answers(paths, listing.problems):
            for path, _, probabilities, unfamiliar in zip(*batch, strict=True):
                yield self._prediction(probabilities, unfamiliar, path, decode.upright_size(path))
        for path, problem in listing.problems:
            if path in named and problem.startswith("skipped: "):
                raise UserError(f"{path} cannot be read: {problem.removeprefix('skipped: ')}.")
        summary.warn_of(listing.problems)

    def _for_images(self, images: Iterator[Any]) -> Iterator[Prediction]:
        preprocessing = self._model.preprocessing
        while chunk := list(itertools.islice(images, inference_batch_size(preprocessing.shape))):
            try:
                pixels = np.stack([decode.read_open(image, preprocessing) for image in chunk])
            except decode.Unreadable as reason:
                raise UserError(f"The image cannot be read: {reason}.") from None
            answers = map(np.asarray, self._model.forward(pixels))
            for image, probabilities, unfamiliar in zip(chunk, *answers, strict=True):
                size = decode.turned_size(image.size, decode.orientation(image))
                yield self._prediction(probabilities, unfamiliar, None, size)

    def _prediction(
        self, probabilities: np.ndarray, unfamiliar: bool, path: str | None, size: tuple[int, int]
    ) -> Prediction:
        task = self._model.task
        (names, confidence), mask = task.answer(probabilities), task.mask(probabilities, size)
        return Prediction(
            task.text(names), confidence, probabilities, bool(unfamiliar), path, names, mask
        )


def _each(images: Any) -> Iterator[Any]:
    """The paths and PIL images in whatever `predict` was given."""
    if isinstance(images, str | os.PathLike):
        yield Path(images).expanduser()
    elif isinstance(images, Image.Image):
        yield images
    elif hasattr(images, "__array__") and np.asarray(images).dtype.kind not in "OUS":
        yield from _as_images(np.asarray(images))
    elif isinstance(images, Iterable) and not isinstance(images, bytes):
        for each in images:
            yield from _each(each)
    else:
        raise UserError(
            f"predict takes paths, PIL images and uint8 arrays, not {type(images).__name__}."
        )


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
