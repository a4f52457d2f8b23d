"""A model's scores and mistakes for people to read: on the terminal, and as one HTML page."""

import collections
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mean_teacher_tf.base import messages
from mean_teacher_tf.base.formatting import padded
from mean_teacher_tf.data.examples import Problems
from mean_teacher_tf.data.summary import MOST_CLASSES, count_problems
from mean_teacher_tf.training.scores import Scores
from mean_teacher_tf.training.suspects import Suspect
from mean_teacher_tf.workflows import choosing, pages
from mean_teacher_tf.workflows.pages import Picture

MOST_COLUMNS = 10  # of a confusion matrix on a terminal
# These keep the page to some 500 pictures, however many classes and images there are.
MOST_IN_MATRIX, MOST_PAIRS, MOST_CLASSES_SHOWN, MOST_PROBLEMS = 30, 12, 40, 200
FEW, MANY = 4, 32  # pictures for one class or pair, and in a section that has no parts


def _percent(share: float) -> str:
    return "-" if np.isnan(share) else f"{share:.1%}"


def say(scores: Scores, classes: Sequence[str]) -> None:
    """Recall for the weakest classes, the confusion matrix if it fits, and error by confidence."""
    recall, counts = scores.recall(), scores.confusion()
    weakest = np.argsort(recall, kind="stable")  # a class with no images has NaN, and comes last
    columns = range(len(classes) if len(classes) <= MOST_COLUMNS else 0)
    heading = "".join(f"{f'as {j + 1}':>6}" for j in columns)
    messages.say("Classes", f"{'':<24}{'recall':>7}{heading}")
    for i in sorted(weakest[:MOST_CLASSES]):
        cells = "".join(f"{counts[i, j]:>6}" for j in columns)
        messages.say("", f"{padded(f'{i + 1} {classes[i]}', 24)}{_percent(recall[i]):>7}{cells}")
    thresholds, kept, errors = zip(*scores.by_confidence(), strict=True)
    messages.say("Confidence", f"{'at least':<12}" + "".join(f"{value:>8}" for value in thresholds))
    for name, row in (("images kept", kept), ("their error", errors)):
        messages.say("", f"{name:<12}" + "".join(f"{_percent(value):>8}" for value in row))


@dataclass(frozen=True)
class Report:
    """What the page shows. Whatever is missing leaves its section out."""

    title: str
    summary: Sequence[str]
    classes: Sequence[str]
    bits: int | None
    scores: Scores | None = None
    scored_paths: Sequence[str] = ()
    suspects: Sequence[Suspect] = ()
    unlabeled_paths: Sequence[str] = ()
    unlabeled_probabilities: np.ndarray | None = None
    unfamiliar_paths: Sequence[str] = ()
    problems: Problems = field(default_factory=list)

    def write(self, path: Path) -> None:
        body = [pages.summary(self.summary)]
        if scores := self.scores:
            body += [self._by_class(scores), self._mistakes(scores), _by_confidence(scores)]
        body += [self._suspects(), self._unlabeled(), self._unfamiliar(), self._problems()]
        pages.write(path, self.title, body)

    def _gallery(self, shown: Sequence[Picture]) -> str:
        return pages.gallery(shown, self.bits)

    def _by_class(self, scores: Scores) -> str:
        counts, recall, precision = scores.confusion(), scores.recall(), scores.precision()
        with_matrix = len(self.classes) <= MOST_IN_MATRIX
        order = range(len(recall)) if with_matrix else np.argsort(recall, kind="stable")[:2000]
        rows, shades = [], []
        for i in order:
            shown = counts[i] if with_matrix else []
            figures = f"{counts[i].sum():,}", _percent(recall[i]), _percent(precision[i])
            rows.append([self.classes[i], *figures, *(str(count or "") for count in shown)])
            shades.append([0, 0, 0, *(count / max(counts[i].sum(), 1) for count in shown)])
        header = ["class", "images", "recall", "precision"]
        hint = (
            "Recall is the share of a class that was found, and precision the share of its "
            "predictions that were right. "
        )
        if with_matrix:
            header += [f"as {name}" for name in self.classes]
        hint += "The other columns count predictions." if with_matrix else "The weakest come first."
        return pages.section("Classes", hint, pages.table(header, rows, shades))

    def _mistakes(self, scores: Scores) -> str:
        confidence, predicted, wrong = scores.probabilities.max(1), scores.predicted, scores.wrong
        by_pair = collections.defaultdict(list)
        for i in np.argsort(-confidence, kind="stable"):
            if wrong[i]:
                by_pair[scores.labels[i], predicted[i]].append(i)
        parts = []
        for (truth, guess), ids in sorted(by_pair.items(), key=_most_first)[:MOST_PAIRS]:
            shown = [Picture(self.scored_paths[i], f"{confidence[i]:.0%} sure") for i in ids[:FEW]]
            title = f"{self.classes[truth]} taken for {self.classes[guess]} ({len(ids):,})"
            parts.append(pages.titled(title, self._gallery(shown)))
        hint = "The commonest confusions, each with the images that the model was surest of."
        return pages.section("Mistakes", hint, pages.columns(parts))

    def _suspects(self) -> str:
        disputed = [each for each in self.suspects if each.suggested != each.label][:MANY]
        shown = [Picture(path, f"{label}, or {other}?") for path, label, other, _ in disputed]
        hint = (
            "A model that did not train on these labels disagrees with them, the first most of "
            "all. Some are just hard. suspects.csv ranks every label."
        )
        return pages.section("Doubtful labels", hint, self._gallery(shown))

    def _unlabeled(self) -> str:
        probabilities = self.unlabeled_probabilities
        if probabilities is None or not len(probabilities):
            return ""
        predicted, doubt = probabilities.argmax(1), choosing.doubt_of(probabilities)
        sizes = np.bincount(predicted, minlength=len(self.classes))
        parts = []
        for label in np.argsort(-sizes, kind="stable")[:MOST_CLASSES_SHOWN].tolist():
            ids = np.flatnonzero(predicted == label)
            ids = ids[np.argsort(doubt[ids], kind="stable")]
            typical = [
                Picture(self.unlabeled_paths[i], f"{probabilities[i, label]:.0%} sure")
                for i in ids[:FEW]
            ]
            borderline = [
                Picture(
                    self.unlabeled_paths[i], f"or {self.classes[probabilities[i].argsort()[-2]]}"
                )
                for i in ids[FEW:][::-1][:FEW]
            ]
            name, share = self.classes[label], sizes[label] / len(predicted)
            pair = (
                pages.titled(f"{name} ({share:.0%} of them): typical", self._gallery(typical)),
                pages.titled("borderline", self._gallery(borderline)),
            )
            parts.append(pages.columns(pair))
        hint = f"What the model makes of {len(predicted):,} images that have no label."
        if len(self.classes) > MOST_CLASSES_SHOWN:
            hint += f" These are the {MOST_CLASSES_SHOWN} commonest classes."
        return pages.section("Unlabelled images", hint, *parts)

    def _unfamiliar(self) -> str:
        shown = [Picture(path, "") for path in self.unfamiliar_paths[:MANY]]
        hint = (
            f"Of the images that were looked at for this page, {len(self.unfamiliar_paths):,} are "
            "unlike the other training images. Some may belong to no class."
        )
        return pages.section("Unfamiliar images", hint, self._gallery(shown))

    def _problems(self) -> str:
        hint = f"{count_problems(self.problems)}."
        if len(self.problems) > MOST_PROBLEMS:
            hint += f" These are the first {MOST_PROBLEMS}; problems.csv has them all."
        rows = self.problems[:MOST_PROBLEMS]
        table = pages.table(["file", "problem"], rows, words=True)
        return pages.section("Problems in the files", hint, table)


def _most_first(item: tuple[object, list[int]]) -> int:
    return -len(item[1])


def _by_confidence(scores: Scores) -> str:
    rows = [
        [str(least), _percent(kept), _percent(error)]
        for least, kept, error in scores.by_confidence()
    ]
    table = pages.table(["confidence at least", "images kept", "their error"], rows)
    return pages.section("Confidence", "What accepting only confident predictions gives.", table)
