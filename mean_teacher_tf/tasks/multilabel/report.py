"""A tagger's scores and mistakes for people to read."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mean_teacher_tf.base.formatting import percent
from mean_teacher_tf.data import summary
from mean_teacher_tf.data.labels import multilabel
from mean_teacher_tf.reporting import charts, pages
from mean_teacher_tf.reporting.pages import FEW, MAX_CLASSES_SHOWN, Picture
from mean_teacher_tf.tasks.interface import Reporter, SuspectLabel
from mean_teacher_tf.tasks.multilabel.metrics import TagScores

COLUMNS = ("images", "AP", "F1", "precision", "recall", "threshold")
MAX_MISTAKE_KINDS = 12


@dataclass(frozen=True)
class TagReporter(Reporter):
    thresholds: np.ndarray

    def say(self, scores: TagScores) -> None:
        weakest = np.argsort(scores.by_class(scores.metric_by_class), kind="stable")
        summary.say_table("Tags", COLUMNS, self._rows(scores), weakest)

    def _rows(self, scores: TagScores) -> list[list[str]]:
        figures = scores.metric_by_class, scores.f1, scores.precision, scores.recall
        shares = np.transpose([scores.by_class(figure) for figure in figures])
        sizes = (scores.truth == 1).sum(0)
        return [
            [name, f"{sizes[i]:,}", *map(percent, shares[i]), f"{self.thresholds[i]:.2f}"]
            for i, name in enumerate(self.classes)
        ]

    def pictures(self, scores: TagScores) -> dict[str, np.ndarray]:
        precisions = scores.by_class(scores.metric_by_class)
        return {"average_precision": charts.bars(precisions, self.classes, "average precision")}

    def scored_sections(self, scores: TagScores, bits: int | None) -> list[str]:
        hint = (
            "Average precision (AP) says how well the images with a tag are ranked above the "
            "others. The other figures are at the tag's threshold: recall is the share of its "
            "images that were found, precision the share of those given it that have it, and F1 "
            "lies between the two."
        )
        table = pages.table(["tag", *COLUMNS], self._rows(scores))
        return [pages.section("Tags", hint, table), self._mistakes(scores, bits)]

    def _mistakes(self, scores: TagScores, bits: int | None) -> str:
        kinds, wrong, label_error_scores = [], scores.wrong, scores.label_error_scores
        for tag, name in enumerate(self.classes):
            for truth, words in ((1, "missed"), (0, "given wrongly")):
                ids = np.flatnonzero(wrong[:, tag] & (scores.truth[:, tag] == truth))
                ids = ids[np.argsort(-label_error_scores[ids, tag], kind="stable")]
                shown = [
                    Picture(scores.names[i], f"{scores.probabilities[i, tag]:.0%} {name}")
                    for i in ids[:FEW]
                ]
                kinds.append((len(ids), f"{name} {words} ({len(ids):,})", shown))
        kinds.sort(key=lambda kind: -kind[0])
        parts = [
            pages.titled(title, pages.gallery(shown, bits))
            for _, title, shown in kinds[:MAX_MISTAKE_KINDS]
        ]
        hint = "The commonest mistakes, each with the images that the model was surest of."
        return pages.section("Mistakes", hint, pages.columns(parts))

    def unlabeled_parts(
        self, paths: Sequence[str], predictions: np.ndarray, bits: int | None
    ) -> list[str]:
        present, parts = predictions >= self.thresholds, []
        for tag in np.argsort(-present.sum(0), kind="stable")[:MAX_CLASSES_SHOWN].tolist():
            ids = np.argsort(-predictions[:, tag], kind="stable")[: present[:, tag].sum()]
            typical, borderline = (
                [Picture(paths[i], f"{predictions[i, tag]:.0%} sure") for i in some[:FEW]]
                for some in (ids, ids[FEW:][::-1])
            )
            title = f"{self.classes[tag]} ({len(ids) / len(paths):.0%} of them)"
            parts.append(pages.typical_and_borderline(title, typical, borderline, bits))
        return parts

    def mistakes(self, scores: TagScores) -> tuple[Sequence[str], list[tuple]]:
        wrong = [each for each in self.suspects(scores) if each.suggested != each.label]
        return ("path", "label", "predicted", "confidence"), list(wrong)

    def suspects(self, scores: TagScores) -> list[SuspectLabel]:
        """The score is that of the label's most doubtful tag."""
        names, uncertainty = np.array(self.classes, object), scores.label_error_scores.max(1)
        return [
            SuspectLabel(
                scores.names[i],
                multilabel.text(names[scores.truth[i] == 1]),
                multilabel.text(names[scores.present[i] & (scores.truth[i] >= 0)]),
                round(float(uncertainty[i]), 4),
            )
            for i in np.argsort(-uncertainty, kind="stable")
        ]
