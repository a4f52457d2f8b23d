"""A classifier's metrics and mistakes, for people to read."""

import collections
from collections.abc import Sequence
from typing import Any

import numpy as np

from mean_teacher_tf.base.formatting import percent
from mean_teacher_tf.evaluation.bootstrap import ratio
from mean_teacher_tf.reporting import charts, content, terminal
from mean_teacher_tf.reporting.content import Gallery, Section, Table, Thumbnail
from mean_teacher_tf.tasks.classification.metrics import ClassScores
from mean_teacher_tf.tasks.interface import Reporter, SuspectLabel

MAX_CLASSES_IN_MATRIX, MAX_CLASSES_IN_PRINTED_MATRIX = 30, 10
MAX_CLASSES_IN_TABLE, MAX_CONFUSED_PAIRS = 2000, 12


class ClassReporter(Reporter):
    def say(self, scores: ClassScores) -> None:
        counts = scores.confusion()
        recall = _diagonal_shares(counts, axis=1)
        columns = range(len(counts) if len(counts) <= MAX_CLASSES_IN_PRINTED_MATRIX else 0)
        rows = [
            [f"{i + 1} {name}", percent(recall[i]), *(str(counts[i, j]) for j in columns)]
            for i, name in enumerate(self.classes)
        ]
        table = Table(["", "recall", *(f"as {j + 1}" for j in columns)], rows)
        terminal.say_table("Classes", table, recall)
        header, rows_by_threshold, *_ = _by_confidence(scores)
        first, *others = zip(header, *rows_by_threshold, strict=True)
        terminal.say_table("Confidence", Table(first, others))

    def charts(self, scores: ClassScores) -> dict[str, np.ndarray]:
        return {"confusion": charts.confusion(scores.confusion(), self.classes)}

    def sections(self, scores: ClassScores) -> list[Section]:
        hint = "What accepting only confident predictions gives."
        confidence = Section("Confidence", hint, _by_confidence(scores))
        return [self._by_class(scores), self._confusions(scores), confidence]

    def _by_class(self, scores: ClassScores) -> Section:
        counts = scores.confusion()
        recall, precision = (_diagonal_shares(counts, axis) for axis in (1, 0))
        with_matrix = len(self.classes) <= MAX_CLASSES_IN_MATRIX
        order = range(len(recall)) if with_matrix else np.argsort(recall, kind="stable")
        rows, shades = [], []
        for i in order[:MAX_CLASSES_IN_TABLE]:
            shown = counts[i] if with_matrix else []
            metrics = f"{counts[i].sum():,}", percent(recall[i]), percent(precision[i])
            rows.append([self.classes[i], *metrics, *(str(count or "") for count in shown)])
            shades.append([0, 0, 0, *(count / max(counts[i].sum(), 1) for count in shown)])
        header = ["class", "images", "recall", "precision"]
        header += [f"as {name}" for name in self.classes if with_matrix]
        hint = (
            "Recall is the fraction of a class that was found, and precision the fraction of its "
            "predictions that were right. "
        )
        hint += "The other columns count predictions." if with_matrix else "The weakest come first."
        if len(order) > len(rows):
            hint += f" These are {len(rows):,} of {len(order):,}."
        if (scores.weights < 1).any():
            hint += " Every image counts here, while in the error near-duplicates count as one."
        return Section("Classes", hint, Table(header, rows, shades))

    def _by_pair(self, scores: ClassScores) -> list[tuple[tuple[str, str], list[Thumbnail]]]:
        """The mistakes under their label and their prediction, with the commonest pair first."""
        by_pair = collections.defaultdict(list)
        for path, label, predicted, confidence in self.mistakes(scores)[1]:
            by_pair[label, predicted].append(Thumbnail(path, f"{confidence:.0%} confident"))
        return sorted(by_pair.items(), key=lambda item: -len(item[1]))

    def typical_mistakes(self, scores: ClassScores) -> list[tuple[str, str]]:
        return [(shown[0].path, predicted) for (_, predicted), shown in self._by_pair(scores)]

    def _confusions(self, scores: ClassScores) -> Section:
        by_pair = self._by_pair(scores)
        commonest = by_pair[:MAX_CONFUSED_PAIRS]
        galleries = [
            Gallery.first_of(
                f"labelled {label}, predicted {predicted}", shown, content.SMALL_GALLERY
            )
            for (label, predicted), shown in commonest
        ]
        hint = (
            f"The commonest {len(commonest)} of {len(by_pair):,} confusions, each with its most "
            f"confident mistakes. mistakes.csv lists all {scores.wrong.sum():,}."
        )
        return Section("Mistakes", hint, galleries=[galleries])

    def unlabeled_galleries(
        self, paths: Sequence[str], predictions: np.ndarray
    ) -> list[list[Gallery]]:
        runner_up, predicted = np.argsort(predictions, stable=True)[:, -2:].T
        second, best = np.sort(predictions)[:, -2:].T
        sizes, rows = np.bincount(predicted, minlength=len(self.classes)), []
        for label in np.argsort(-sizes, kind="stable")[: content.MAX_CLASSES_SHOWN].tolist():
            ids = np.flatnonzero(predicted == label)
            by_margin = ids[np.argsort((second - best)[ids], stable=True)]
            first, rest = np.split(by_margin, [content.SMALL_GALLERY])
            typical = [Thumbnail(paths[i], f"{best[i]:.0%} confident") for i in first]
            last = rest[::-1][: content.SMALL_GALLERY]
            borderline = [Thumbnail(paths[i], f"or {self.classes[runner_up[i]]}") for i in last]
            title = f"{self.classes[label]} ({sizes[label] / len(predicted):.0%} of them): typical"
            rows.append([Gallery(title, typical), Gallery("borderline", borderline)])
        return rows

    def mistakes(self, scores: ClassScores) -> tuple[Sequence[str], list[tuple]]:
        wrong, confidence = np.flatnonzero(scores.wrong), scores.probabilities.max(1)
        order = wrong[np.argsort(-confidence[wrong], kind="stable")]
        rows = self._rows(scores, order, confidence, 6)
        return ("path", "label", "predicted", "confidence"), rows

    def suspects(self, scores: ClassScores) -> list[SuspectLabel]:
        of_label = scores.probabilities[range(len(scores)), scores.labels]
        rows = self._rows(scores, np.argsort(of_label, kind="stable"), 1 - of_label, 4)
        return [SuspectLabel(*row) for row in rows]

    def _rows(self, scores: ClassScores, order: Any, values: np.ndarray, digits: int) -> list:
        names = np.array(self.classes, object)
        true, predicted, rounded = names[scores.labels], names[scores.predicted], values.tolist()
        return [(scores.names[i], true[i], predicted[i], round(rounded[i], digits)) for i in order]


def _diagonal_shares(counts: np.ndarray, axis: int) -> np.ndarray:
    """Each class's recall along axis 1, or its precision along axis 0. NaN where it has none."""
    return ratio(counts.diagonal(), counts.sum(axis))


def _by_confidence(scores: ClassScores) -> Table:
    rows = [[str(least), *map(percent, rest)] for least, *rest in scores.by_confidence()]
    return Table(["confidence at least", "images kept", "their error"], rows)
