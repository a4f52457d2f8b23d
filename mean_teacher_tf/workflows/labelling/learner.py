"""The ordinary recipe, trained in memory on the labels so far, and the advice that it gives."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from mean_teacher_tf.data.dataset import Examples, Splits
from mean_teacher_tf.data.dedup import leakage
from mean_teacher_tf.data.images import cached
from mean_teacher_tf.data.images.preprocessing import Preprocessing
from mean_teacher_tf.data.labels import class_names, multilabel
from mean_teacher_tf.data.labels.store import CLASSES, LabelStore
from mean_teacher_tf.data.records import RANDOM, SUGGESTED, Record
from mean_teacher_tf.evaluation.metrics import Scores
from mean_teacher_tf.inference import output
from mean_teacher_tf.pipelines.frozen import FrozenFeatures
from mean_teacher_tf.recipes.config import Config
from mean_teacher_tf.recipes.validate import DEFAULT_IMAGE_SIZE
from mean_teacher_tf.training import cross_validation, fit, label_errors, refit
from mean_teacher_tf.training.build import TrainingState, build
from mean_teacher_tf.training.cross_validation import Predicted
from mean_teacher_tf.workflows import active_learning
from mean_teacher_tf.workflows.estimate import Estimate
from mean_teacher_tf.workflows.labelling.annotations import NO_ANNOTATION, Annotations
from mean_teacher_tf.workflows.labelling.suggestions import Suggestions

QUEUE_LENGTH = 60  # several batches, so that labelling goes on while the model is retrained
MAX_TO_REVIEW = 48


class Learner:
    def __init__(self, config: Config, sample: Sequence[str]) -> None:
        """`sample` stands for the images in deciding how 16-bit files are read."""
        self.config, devices = fit.find_devices(config)
        self.strategy = devices.strategy
        self.pipeline = FrozenFeatures.from_config(self.config)
        size = config.image_size or DEFAULT_IMAGE_SIZE
        bits = cached.bits_in_use(list(map(Record, sample)))
        self.preprocessing = Preprocessing((size, size, 3), config.framing, bits)
        self.setup: TrainingState | None = None
        self.built_for = 0, 0  # images and classes

    def encode(self, paths: Sequence[str]) -> list[str]:
        """Put these files' features in the cache, and return the paths that are readable."""
        readable = cached.readable(list(map(Record, paths)), self.preprocessing)
        if readable:
            self.pipeline.plain(
                cached.read(readable, (), self.preprocessing, [], keep_pixels=False)
            )
        return [record.path for record in readable]

    def suggest(
        self, paths: Sequence[str], annotations: Annotations, estimates: bool = True
    ) -> Suggestions:
        """Train on these images. Without `estimates`, cross-validation is left out."""
        data, copies = self._data(paths, annotations)
        train = data.train
        suggestions, uncertainty = (
            Suggestions(unfamiliar=self._unfamiliar(train)),
            np.ones(len(train)),
        )
        if len(data.classes) > 1 and len(np.unique(train.labels[train.labeled])) > 1:
            uncertainty, suggestions = self._train(data, suggestions, estimates)

        is_skipped = np.array(
            [annotations.get(name, NO_ANNOTATION).skipped for name in train.names]
        )
        taken, groups = train.labeled | is_skipped, train.group_ids
        is_first = np.isin(np.arange(len(train)), np.unique(groups, return_index=True)[1])
        is_open = is_first & ~np.isin(groups, groups[taken])
        vectors, pool = self.pipeline.vectors(train), np.flatnonzero(is_open)
        count = min(QUEUE_LENGTH, len(pool))
        queue = active_learning.choose(vectors[pool], uncertainty[pool], vectors[taken], count)
        repeats = copies | set(train.names[~is_open & ~taken])
        return dataclasses.replace(
            suggestions, queue=list(train.names[pool[queue]]), repeats=repeats
        )

    def _data(self, paths: Sequence[str], annotations: Annotations) -> tuple[Splits, set[str]]:
        """The data as `train` would have it, and the paths that are exact copies of others."""
        records = [Record(path, *annotations.get(path, NO_ANNOTATION)[:2]) for path in paths]
        names = class_names.names(record.label for record in records)
        label_store: LabelStore = CLASSES
        if self.config.task == "multilabel":
            records = [
                e._replace(tags=multilabel.Tags(multilabel.split(e.label))) if e.label else e
                for e in records
            ]
            names = multilabel.names_in(records)
            label_store = multilabel.TagStore.of(records, names)
        found = cached.read(records, names, self.preprocessing, [], False, label_store)
        picked = np.array([annotations.get(name, NO_ANNOTATION).picked for name in found.names])
        # Of several copies, the first is kept, which should be the one that has a label.
        train = leakage.merge_copies(found.take(np.argsort(~found.labeled, stable=True)), names, [])
        train = leakage.grouped({"train": train})["train"]
        data = Splits(
            names,
            train,
            train.take([]),
            train.take([]),
            chosen=found.digests[found.labeled & (picked == SUGGESTED)],
            random=found.digests[found.labeled & (picked == RANDOM)],
            bits=self.preprocessing.bits,
        )
        return data, set(found.names) - set(train.names)

    def _train(
        self, data: Splits, suggestions: Suggestions, estimates: bool
    ) -> tuple[np.ndarray, Suggestions]:
        """How doubtful each image is, and the advice with all that the model adds to it."""
        images, class_count = self.built_for
        if self.setup is None or len(data.train) > images or len(data.classes) != class_count:
            self.setup = build(self.config, data, self.strategy)
            self.built_for = len(data.train), len(data.classes)
        held_out = Predicted.none(data)
        if estimates:
            held_out = cross_validation.in_memory(self.config, data, self.setup)
        refit.fit_again(self.config, self.setup, data)
        probabilities = refit.predict(self.setup, data.train)

        task = self.setup.task.calibrated_on([held_out.scores])
        estimate = Estimate.from_folds("cross-validation", data, held_out)
        scores, ranked = estimate.scores, label_errors.ranked(held_out)
        answers = map(task.answer, task.calibrated(probabilities))
        return task.uncertainty(probabilities), dataclasses.replace(
            suggestions,
            labels=int(data.train.labeled.sum()),
            guesses={
                path: (task.text(names), confidence)
                for path, (names, confidence) in zip(data.train.names, answers, strict=True)
            },
            figures=_figures(scores) if scores else None,
            notes=[scores.meaning(estimate.is_random), *scores.class_warnings(data.classes)]
            if scores
            else [],
            labels_needed=estimate.labels_needed,
            neediest=_neediest(data, held_out),
            doubtful=[each[:3] for each in ranked if each.suggested != each.label][:MAX_TO_REVIEW],
        )

    def _unfamiliar(self, train: Examples) -> list[str]:
        size = self.pipeline.features.encoder(self.preprocessing.shape[0]).part_sizes[0]
        summaries = self.pipeline.plain(train)[:][:, :size]
        familiarity = output.familiarity_among(summaries, train.group_ids)
        return list(train.names[output.least_familiar(familiarity)[:MAX_TO_REVIEW]])


def _figures(scores: Scores) -> dict[str, Any]:
    """The headline figure, and under "others" the rest."""
    first, *others = (
        {"title": title, "value": value, "low": interval.low, "high": interval.high}
        for _, title, value, interval in scores.figures()
    )
    return first | {"others": others, "images": len(scores)}


def _neediest(data: Splits, held_out: Predicted) -> str:
    """The class whose held-out images are found least, with a handicap for one that has few."""
    count, label_store, task = len(data.classes), data.label_store, held_out.task
    found = np.zeros(count)
    for row, has in zip(
        held_out.predictions, label_store.presence(held_out.examples.labels, count), strict=True
    ):
        found += has & np.isin(range(count), task.predicted_classes(row[None]))
    sizes = label_store.counts(data.train.labels, count)
    return data.classes[np.lexsort((sizes, found / (sizes + 1)))[0]]
