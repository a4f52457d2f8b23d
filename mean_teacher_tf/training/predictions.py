"""Labelled examples with a model's predictions: held out, or out of fold."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mean_teacher_tf import tasks
from mean_teacher_tf.base import archives
from mean_teacher_tf.data.dataset import Examples, Splits
from mean_teacher_tf.evaluation.metrics import Scores
from mean_teacher_tf.runs.directory import Run
from mean_teacher_tf.runs.teacher import load_task
from mean_teacher_tf.tasks.interface import GroundTruth, SuspectLabel, Task


@dataclass(frozen=True)
class ScoredSet:
    task: Task
    examples: Examples
    predictions: np.ndarray
    is_test: bool = False
    scenes: np.ndarray | None = None  # the groups that the folds kept whole, as `Examples.groups`

    def __len__(self) -> int:
        return len(self.examples)

    @functools.cached_property
    def scores(self) -> Scores:
        return self.task.scores(self.predictions, GroundTruth.of(self.examples), self.is_test)

    def suspects(self) -> list[SuspectLabel]:
        return self.task.reporter.suspects(self.scores) if len(self) else []

    def take(self, which: np.ndarray) -> Self:
        examples, predictions = self.examples.take(which), self.predictions[which]
        scenes = None if self.scenes is None else self.scenes[which]
        return replace(self, examples=examples, predictions=predictions, scenes=scenes)

    def calibrated(self, task: Task) -> Self:
        return replace(self, task=task, predictions=task.calibrated(self.predictions))

    @classmethod
    def held_out(cls, run: Run, splits: Splits, name: str) -> Self:
        """A finished run's predictions on its validation or its test set."""
        return cls(load_task(run), splits.held_out[name], run.predictions(name), name == "test")

    @classmethod
    def of_folds(
        cls, train: Examples, folds: Sequence[Splits] = (), predictions: Sequence[np.ndarray] = ()
    ) -> Self:
        """The out-of-fold predictions, from those on each fold's validation set."""
        if not folds:
            return cls._among(train, np.zeros(0), np.zeros((0, len(train.label_store.classes))))
        digests = np.concatenate([fold.validation.digests for fold in folds])
        scenes = np.concatenate([fold.validation.groups for fold in folds])
        return cls._among(train, digests, np.concatenate(predictions), scenes)

    @classmethod
    def stored_folds(cls, run: Run, train: Examples) -> Self | None:
        try:
            return cls._among(train, **archives.load(run.folds_file))
        except archives.Unreadable:
            return None

    def store_folds(self, run: Run) -> None:
        arrays = {"digests": self.examples.digests, "predictions": self.predictions}
        archives.save(
            run.folds_file, arrays | ({} if self.scenes is None else {"scenes": self.scenes})
        )

    @classmethod
    def _among(
        cls,
        train: Examples,
        digests: np.ndarray,
        predictions: np.ndarray,
        scenes: np.ndarray | None = None,
    ) -> Self:
        row_of = {digest: row for row, digest in enumerate(digests.tolist())}
        examples = train.take(train.labeled & np.isin(train.digests, digests))
        rows = [row_of[each] for each in examples.digests.tolist()]
        task = tasks.from_description(train.label_store.describe())
        return cls(
            task, examples, predictions[rows], scenes=None if scenes is None else scenes[rows]
        )
