"""A finished run as a Python object, through which every command predicts."""

import functools
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from mean_teacher_tf.base import messages
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.base.formatting import listed
from mean_teacher_tf.base.lazy_array import LazyArray
from mean_teacher_tf.data.images import bit_depth, decode, python_inputs
from mean_teacher_tf.data.problems import Problem, Problems, warn_of
from mean_teacher_tf.data.readers.loader import RecordLoader
from mean_teacher_tf.inference import pictures
from mean_teacher_tf.inference.model import Outputs
from mean_teacher_tf.runs.directory import Run
from mean_teacher_tf.runs.teacher import load_task, load_teacher
from mean_teacher_tf.tasks.tiling import Tiling
from mean_teacher_tf.tasks.writer import Prediction
from mean_teacher_tf.workflows.explain import Explanation, LabeledImages, heatmap

Source = str | bytes | Image.Image  # a file's path or contents, or an image in memory


class PredictedBatch(NamedTuple):
    sources: Sequence[Any]
    pixels: np.ndarray
    outputs: Outputs


def load(run: str | os.PathLike | Run, model: str = "shipped") -> Classifier:
    """A finished run's model: the one that its verdict named, or another of `MODELS`."""
    path = run.path if isinstance(run, Run) else run
    return Classifier(Run.finished_at(os.fspath(path)).model(model))


class Classifier:
    def __init__(self, run: Run) -> None:
        self.run, self.model, self.task = run, load_teacher(run), load_task(run)
        self.preprocessing = run.preprocessing(self.model.pixel_shape)
        self.task_name, self.classes = run.description()["task"], list(self.task.classes)
        self.limits = self.task.limits()  # warnings, such as that it is uncalibrated
        if not self.model.output.has_references:
            self.limits.append("With no reference images, this run flags none as unfamiliar.")
        elif not self.model.backbone:
            self.limits.append("A network from scratch fails to flag most unfamiliar images.")

    def predict(self, images: Any) -> list[Prediction]:
        """One prediction for each image, in order.

        `images` is a path, a folder, a file's bytes, a PIL image, a uint8 array, or a list of them.
        An array is [height, width], [height, width, channels] in RGB order, or a stack of the
        latter. In a folder, a file that cannot be read is skipped with a warning.
        """
        return list(self.predictions(self._batches_of(images)))

    def explain(self, images: Any, label: str | None = None) -> list[Explanation]:
        """For each image, as `predict` takes them: why it is of its likeliest class, or `label`."""
        self.check_explainable()
        if label is not None and label not in self.classes:
            raise UserError(f"{label} is not one of the classes: {listed(self.classes)}.")
        return list(self.explanations(self._batches_of(images), label))

    def check_explainable(self) -> None:
        if self.task.tiling:
            raise UserError("Only classes and tags are explained. A mask shows where by itself.")

    def explanations(
        self, batches: Iterable[PredictedBatch], label: str | None = None
    ) -> Iterator[Explanation]:
        for sources, images, outputs in batches:
            for i, (source, pixels) in enumerate(zip(sources, images, strict=True)):
                path = source if isinstance(source, str) else None
                name = self.classes[outputs.logits[i].argmax()] if label is None else label
                heat = heatmap(self.model, pixels, self.classes.index(name))
                nearest = self._labeled.nearest(outputs.features[i], path and os.path.abspath(path))
                yield Explanation(path, name, pixels, heat, nearest)

    @functools.cached_property
    def _labeled(self) -> LabeledImages:
        return LabeledImages.of(self.run, self.model)

    def _batches_of(self, images: Any) -> Iterator[PredictedBatch]:
        loader, named = RecordLoader(self.task_name), set()

        def expanded(each: Path | bytes | Image.Image) -> Sequence[Source]:
            if not isinstance(each, Path):
                return [each]
            if each.is_dir():
                return loader.images(each, "images")
            named.add(str(each))
            return [str(each)]

        sources = itertools.chain.from_iterable(map(expanded, python_inputs.flatten(images)))
        yield from self._batches(sources, loader.problems)
        for path, kind, reason in loader.problems:
            if kind == "skipped" and path in named:
                raise UserError(f"{path} cannot be read: {reason}.")
        warn_of(loader.problems)

    def predict_files(self, paths: Sequence[str], problems: Problems) -> Iterator[PredictedBatch]:
        """For a command: it shows progress, and fails only if no file can be read."""
        progress = messages.Progress("Predicting", len(paths), "images")
        for batch in self._batches(iter(paths), problems):
            yield batch
            progress.advance(len(batch.sources))
        progress.close()
        if not progress.done:
            path, _, reason = problems[-1]
            raise UserError(f"No image could be read. The last is {path}: {reason}.")

    def predictions(self, batches: Iterable[PredictedBatch]) -> Iterator[Prediction]:
        for sources, _, outputs in batches:
            for i, source in enumerate(sources):
                path = source if isinstance(source, str) else None
                probabilities, unfamiliar = outputs.probabilities[i], outputs.unfamiliar[i]
                mask = outputs.masks[i] if self.task.tiling else None
                yield self.task.prediction(probabilities, unfamiliar, path, mask)

    def _batches(self, sources: Iterator[Source], problems: Problems) -> Iterator[PredictedBatch]:
        decoded, tiling = self._decoded(sources, problems), self.task.tiling
        while chunk := list(itertools.islice(decoded, 1 if tiling else self.model.batch_size)):
            some, images = zip(*chunk, strict=True)
            pixels = np.stack(images)
            outputs = self._segment(some[0], tiling) if tiling else self.model.predict(pixels)
            yield PredictedBatch(some, pixels, outputs)

    def _segment(self, source: Source, tiling: Tiling) -> Outputs:
        read: Any = decode.read_regions if isinstance(source, str) else decode.read_in_memory
        tiles = LazyArray.of(read(source, self.preprocessing, tiling.boxes))
        size = decode.upright_size(source)
        return next(pictures.stitched(tiling, self.model.predict_batches(tiles), [size]))

    def _decoded(self, sources: Iterator[Any], problems: Problems) -> Iterator[tuple[Source, Any]]:
        """A file that cannot be read is left out and added to `problems`."""
        preprocessing = self.preprocessing
        for is_file, group in itertools.groupby(sources, lambda each: isinstance(each, str)):
            if not is_file:
                yield from ((each, decode.read_in_memory(each, preprocessing)[0]) for each in group)
                continue
            paths = list(map(str, group))
            for path, image in zip(paths, decode.read_all(paths, preprocessing), strict=True):
                if isinstance(image, decode.Unreadable):
                    problems.append(Problem(path, "skipped", str(image)))
                    continue
                bits = 0 if preprocessing.bits == bit_depth.FULL else decode.bits_used(path)
                facts = bits, *decode.unused_parts(path)
                problems += decode.decoding_problems(path, facts, preprocessing)
                yield path, image
