"""A model's scores and mistakes for people to read, as one HTML page."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mean_teacher_tf.data.dataset import Problems
from mean_teacher_tf.data.summary import count_problems
from mean_teacher_tf.evaluation.metrics import Scores
from mean_teacher_tf.reporting import pages
from mean_teacher_tf.reporting.pages import MANY, MAX_CLASSES_SHOWN, Picture
from mean_teacher_tf.tasks.interface import Reporter, SuspectLabel

MAX_PROBLEMS = 200


@dataclass(frozen=True)
class Report:
    """What the page shows. Whatever is missing leaves its section out."""

    title: str
    summary: Sequence[str]
    reporter: Reporter
    bits: int | None
    scores: Scores | None = None
    suspects: Sequence[SuspectLabel] = ()
    unlabeled_paths: Sequence[str] = ()
    unlabeled_predictions: np.ndarray | None = None
    unfamiliar_paths: Sequence[str] = ()
    problems: Problems = field(default_factory=list)

    def write(self, path: Path) -> None:
        body = [pages.summary(self.summary)]
        if self.scores:
            body += self.reporter.scored_sections(self.scores, self.bits)
        body += [self._suspects(), self._unlabeled(), self._unfamiliar(), self._problems()]
        pages.write(path, self.title, body)

    def _suspects(self) -> str:
        disputed = [each for each in self.suspects if each.suggested != each.label][:MANY]
        shown = [Picture(path, f"{label}, or {other}?") for path, label, other, _ in disputed]
        hint = (
            "A model that did not train on these labels disagrees with them, the first most of "
            "all. Some are just hard. suspects.csv ranks all that were checked."
        )
        return pages.section("Doubtful labels", hint, pages.gallery(shown, self.bits))

    def _unlabeled(self) -> str:
        paths, predictions = self.unlabeled_paths, self.unlabeled_predictions
        if predictions is None or not paths:
            return ""
        hint = f"What the model makes of {len(paths):,} images that have no label."
        if len(self.reporter.classes) > MAX_CLASSES_SHOWN:
            hint += " Only the commonest classes are shown."
        parts = self.reporter.unlabeled_parts(paths, predictions, self.bits)
        return pages.section("Unlabelled images", hint, *parts)

    def _unfamiliar(self) -> str:
        shown = [Picture(path, "") for path in self.unfamiliar_paths[:MANY]]
        hint = (
            f"Of the images that were looked at for this page, {len(self.unfamiliar_paths):,} are "
            "unlike the other training images. Some may belong to no class."
        )
        return pages.section("Unfamiliar images", hint, pages.gallery(shown, self.bits))

    def _problems(self) -> str:
        hint = f"{count_problems(self.problems)}."
        if len(self.problems) > MAX_PROBLEMS:
            hint += f" These are the first {MAX_PROBLEMS}; problems.csv has them all."
        rows = self.problems[:MAX_PROBLEMS]
        table = pages.table(["file", "problem"], rows, words=True)
        return pages.section("Problems in the files", hint, table)
