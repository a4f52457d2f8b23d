"""A classifier's scores and mistakes for people to read."""

import collections
from collections.abc import Sequence

import numpy as np

from mean_teacher_tf.base import messages
from mean_teacher_tf.base.formatting import padded, percent
from mean_teacher_tf.data.summary import MAX_CLASSES
from mean_teacher_tf.reporting import charts, pages
from mean_teacher_tf.reporting.pages import FEW, MAX_CLASSES_SHOWN, Picture
from mean_teacher_tf.tasks.classification.metrics import ClassScores
from mean_teacher_tf.tasks.interface import Reporter, SuspectLabel

MAX_COLUMNS = 10  # of a confusion matrix on a terminal
MAX_CLASSES_IN_MATRIX, MAX_CONFUSED_PAIRS = 30, 12


class ClassReporter(Reporter):
    def say(self, scores: ClassScores) -> None:
        """The weakest classes' recall, the confusion matrix if it fits, and error by confidence."""
        classes, recall, counts = self.classes, scores.recall(), scores.confusion()
        weakest = np.argsort(recall, kind="stable")  # a class with no images has NaN, and is last
        columns = range(len(classes) if len(classes) <= MAX_COLUMNS else 0)
        heading = "".join(f"{f'as {j + 1}':>6}" for j in columns)
        messages.say("Classes", f"{'':<24}{'recall':>7}{heading}")
        for i in sorted(weakest[:MAX_CLASSES]):
            name = padded(f"{i + 1} {classes[i]}", 24)
            cells = "".join(f"{counts[i, j]:>6}" for j in columns)
            messages.say("", f"{name}{percent(recall[i]):>7}{cells}")
        thresholds, kept, errors = zip(*scores.by_confidence(), strict=True)
        heading = "".join(f"{value:>8}" for value in thresholds)
        messages.say("Confidence", f"{'at least':<12}{heading}")
        for name, row in (("images kept", kept), ("their error", errors)):
            messages.say("", f"{name:<12}" + "".join(f"{percent(value):>8}" for value in row))

    def pictures(self, scores: ClassScores) -> dict[str, np.ndarray]:
        return {"confusion": charts.confusion(scores.confusion(), self.classes)}

    def scored_sections(self, scores: ClassScores, bits: int | None) -> list[str]:
        return [self._by_class(scores), self._confusions(scores, bits), _by_confidence(scores)]

    def _by_class(self, scores: ClassScores) -> str:
        counts, recall, precision = scores.confusion(), scores.recall(), scores.precision()
        with_matrix = len(self.classes) <= MAX_CLASSES_IN_MATRIX
        order = range(len(recall)) if with_matrix else np.argsort(recall, kind="stable")[:2000]
        rows, shades = [], []
        for i in order:
            shown = counts[i] if with_matrix else []
            figures = f"{counts[i].sum():,}", percent(recall[i]), percent(precision[i])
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

    def _confusions(self, scores: ClassScores, bits: int | None) -> str:
        confidence, predicted = scores.probabilities.max(1), scores.predicted
        by_pair = collections.defaultdict(list)
        for i in _surest_mistakes(scores):
            by_pair[scores.labels[i], predicted[i]].append(i)
        parts = []
        for truth, guess in sorted(by_pair, key=lambda pair: -len(by_pair[pair]))[
            :MAX_CONFUSED_PAIRS
        ]:
            ids = by_pair[truth, guess]
            shown = [Picture(scores.names[i], f"{confidence[i]:.0%} sure") for i in ids[:FEW]]
            title = f"{self.classes[truth]} taken for {self.classes[guess]} ({len(ids):,})"
            parts.append(pages.titled(title, pages.gallery(shown, bits)))
        hint = "The commonest confusions, each with the images that the model was surest of."
        return pages.section("Mistakes", hint, pages.columns(parts))

    def unlabeled_parts(
        self, paths: Sequence[str], predictions: np.ndarray, bits: int | None
    ) -> list[str]:
        runner_up, predicted = np.argsort(predictions, stable=True)[:, -2:].T
        second, best = np.sort(predictions)[:, -2:].T
        sizes = np.bincount(predicted, minlength=len(self.classes))
        parts = []
        for label in np.argsort(-sizes, kind="stable")[:MAX_CLASSES_SHOWN].tolist():
            ids = np.flatnonzero(predicted == label)
            ids = ids[np.argsort((second - best)[ids], kind="stable")]
            typical = [Picture(paths[i], f"{best[i]:.0%} sure") for i in ids[:FEW]]
            borderline = [
                Picture(paths[i], f"or {self.classes[runner_up[i]]}") for i in ids[FEW:][::-1][:FEW]
            ]
            title = f"{self.classes[label]} ({sizes[label] / len(predicted):.0%} of them)"
            parts.append(pages.typical_and_borderline(title, typical, borderline, bits))
        return parts

    def mistakes(self, scores: ClassScores) -> tuple[Sequence[str], list[tuple]]:
        confidence, predicted = scores.probabilities.max(1), scores.predicted
        rows = [
            (
                scores.names[i],
                self.classes[scores.labels[i]],
                self.classes[predicted[i]],
                round(float(confidence[i]), 6),
            )
            for i in _surest_mistakes(scores)
        ]
        return ("path", "label", "predicted", "confidence"), rows

    def suspects(self, scores: ClassScores) -> list[SuspectLabel]:
        """The score is the probability of all classes but the label."""
        belief, predicted = (
            scores.probabilities[range(len(scores)), scores.labels],
            scores.predicted,
        )
        return [
            SuspectLabel(
                scores.names[i],
                self.classes[scores.labels[i]],
                self.classes[predicted[i]],
                round(1 - float(belief[i]), 4),
            )
            for i in np.argsort(belief, kind="stable")
        ]


def _surest_mistakes(scores: ClassScores) -> np.ndarray:
    wrong = np.flatnonzero(scores.wrong)
    return wrong[np.argsort(-scores.probabilities.max(1)[wrong], kind="stable")]


def _by_confidence(scores: ClassScores) -> str:
    rows = [
        [str(least), percent(kept), percent(error)] for least, kept, error in scores.by_confidence()
    ]
    table = pages.table(["confidence at least", "images kept", "their error"], rows)
    return pages.section("Confidence", "What accepting only confident predictions gives.", table)
