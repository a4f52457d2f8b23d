"""The ordinary recipe, trained in memory on the labels so far, and the advice that it gives."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from mean_teacher_tf.data import classes, files, leaks, tables, tags
from mean_teacher_tf.data.examples import Data, Examples
from mean_teacher_tf.data.frames import Frame
from mean_teacher_tf.data.legend import CLASSES, Legend
from mean_teacher_tf.data.tables import Entry
from mean_teacher_tf.networks import answer
from mean_teacher_tf.pipelines.frozen import FrozenFeatures
from mean_teacher_tf.recipes.checks import DEFAULT_IMAGE_SIZE
from mean_teacher_tf.recipes.config import Config
from mean_teacher_tf.tasks.scores import Scores
from mean_teacher_tf.training import cross_validation, loop, refitting, suspects
from mean_teacher_tf.training.build import Setup, build
from mean_teacher_tf.training.cross_validation import Predicted
from mean_teacher_tf.workflows import choosing
from mean_teacher_tf.workflows.estimate import Estimate
from mean_teacher_tf.workflows.labelling.advice import Advice
from mean_teacher_tf.workflows.labelling.marks import UNTOUCHED, Marks

QUEUE_LENGTH = 60  # several batches, so that labelling goes on while the model is retrained
MOST_TO_REVIEW = 48


class Learner:
    def __init__(self, config: Config, sample: Sequence[str]) -> None:
        """`sample` stands for the images in deciding how 16-bit files are read."""
        self.config, hardware = loop.find_devices(config)
        self.strategy = hardware.strategy
        self.pipeline = FrozenFeatures.from_config(self.config)
        size = config.image_size or DEFAULT_IMAGE_SIZE
        bits = files.bits_in_use(list(map(Entry, sample)))
        self.frame = Frame((size, size, 3), config.framing, bits)
        self.setup: Setup | None = None
        self.built_for = 0, 0  # images and classes

    def encode(self, paths: Sequence[str]) -> list[str]:
        """Put these files' features in the cache, and return the paths that are readable."""
        readable = files.readable(list(map(Entry, paths)), self.frame)
        if readable:
            self.pipeline.plain(files.read(readable, (), self.frame, [], keep_pixels=False))
        return [entry.path for entry in readable]

    def advise(self, paths: Sequence[str], marks: Marks, estimates: bool = True) -> Advice:
        """Train on these images. Without `estimates`, cross-validation is left out."""
        data, copies = self._data(paths, marks)
        train = data.train
        advice, doubt = Advice(unfamiliar=self._unfamiliar(train)), np.ones(len(train))
        if len(data.classes) > 1 and len(np.unique(train.labels[train.labeled])) > 1:
            doubt, advice = self._train(data, advice, estimates)

        is_skipped = np.array([marks.get(name, UNTOUCHED).skipped for name in train.names])
        taken, groups = train.labeled | is_skipped, train.group_ids
        is_first = np.isin(np.arange(len(train)), np.unique(groups, return_index=True)[1])
        is_open = is_first & ~np.isin(groups, groups[taken])
        vectors, pool = self.pipeline.vectors(train), np.flatnonzero(is_open)
        count = min(QUEUE_LENGTH, len(pool))
        queue = choosing.choose(vectors[pool], doubt[pool], vectors[taken], count)
        repeats = copies | set(train.names[~is_open & ~taken])
        return dataclasses.replace(advice, queue=list(train.names[pool[queue]]), repeats=repeats)

    def _data(self, paths: Sequence[str], marks: Marks) -> tuple[Data, set[str]]:
        """The data as `train` would have it, and the paths that are exact copies of others."""
        entries = [Entry(path, *marks.get(path, UNTOUCHED)[:2]) for path in paths]
        names = classes.names(entry.label for entry in entries)
        legend: Legend = CLASSES
        if self.config.task == "multilabel":
            entries = [
                e._replace(tags=tags.Tags(tags.split(e.label))) if e.label else e for e in entries
            ]
            names = tags.names_in(entries)
            legend = tags.TagLegend.of(entries, names)
        found = files.read(entries, names, self.frame, [], False, legend)
        picked = np.array([marks.get(name, UNTOUCHED).picked for name in found.names])
        # Of several copies, the first is kept, which should be the one that has a label.
        train = leaks.merge_copies(found.take(np.argsort(~found.labeled, stable=True)), names, [])
        train = leaks.grouped({"train": train})["train"]
        data = Data(
            names,
            train,
            train.take([]),
            train.take([]),
            chosen=found.digests[found.labeled & (picked == tables.SUGGESTED)],
            random=found.digests[found.labeled & (picked == tables.RANDOM)],
            bits=self.frame.bits,
        )
        return data, set(found.names) - set(train.names)

    def _train(self, data: Data, advice: Advice, estimates: bool) -> tuple[np.ndarray, Advice]:
        """How doubtful each image is, and the advice with all that the model adds to it."""
        images, class_count = self.built_for
        if self.setup is None or len(data.train) > images or len(data.classes) != class_count:
            self.setup = build(self.config, data, self.strategy)
            self.built_for = len(data.train), len(data.classes)
        held_out = Predicted.none(data)
        if estimates:
            held_out = cross_validation.in_memory(self.config, data, self.setup)
        refitting.fit_again(self.config, self.setup, data)
        probabilities = refitting.predict(self.setup, data.train)

        task = self.setup.task.calibrated_on([held_out.scores])
        estimate = Estimate.from_folds("cross-validation", data, held_out)
        scores, ranked = estimate.scores, suspects.ranked(held_out)
        answers = map(task.answer, task.calibrated(probabilities))
        return task.doubt(probabilities), dataclasses.replace(
            advice,
            labels=int(data.train.labeled.sum()),
            guesses={
                path: (task.text(names), confidence)
                for path, (names, confidence) in zip(data.train.names, answers, strict=True)
            },
            figures=_figures(scores) if scores else None,
            notes=[scores.meaning(estimate.is_random), *scores.weak_spots(data.classes)]
            if scores
            else [],
            labels_needed=estimate.labels_needed,
            neediest=_neediest(data, held_out),
            doubtful=[each[:3] for each in ranked if each.suggested != each.label][:MOST_TO_REVIEW],
        )

    def _unfamiliar(self, train: Examples) -> list[str]:
        size = self.pipeline.features.encoder(self.frame.shape[0]).part_sizes[0]
        summaries = self.pipeline.plain(train)[:][:, :size]
        familiarity = answer.familiarity_among(summaries, train.group_ids)
        return list(train.names[answer.least_familiar(familiarity)[:MOST_TO_REVIEW]])


def _figures(scores: Scores) -> dict[str, Any]:
    """The headline figure, and under "others" the rest."""
    first, *others = (
        {"title": title, "value": value, "low": interval.low, "high": interval.high}
        for _, title, value, interval in scores.figures()
    )
    return first | {"others": others, "images": len(scores)}


def _neediest(data: Data, held_out: Predicted) -> str:
    """The class whose held-out images are found least, with a handicap for one that has few."""
    count, legend, task = len(data.classes), data.legend, held_out.task
    found = np.zeros(count)
    for row, has in zip(
        held_out.predictions, legend.presence(held_out.examples.labels, count), strict=True
    ):
        found += has & np.isin(range(count), task.predicted_classes(row[None]))
    sizes = legend.counts(data.train.labels, count)
    return data.classes[np.lexsort((sizes, found / (sizes + 1)))[0]]
