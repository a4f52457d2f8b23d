"""A multi-label classifier's metrics and mistakes, for people to read."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mean_teacher_tf.base.formatting import percent
from mean_teacher_tf.data.labels import tag_syntax
from mean_teacher_tf.reporting import charts, content, terminal
from mean_teacher_tf.reporting.content import Gallery, Section, Table, Thumbnail
from mean_teacher_tf.tasks.interface import Reporter, SuspectLabel
from mean_teacher_tf.tasks.multilabel.metrics import TagScores

MAX_MISTAKE_KINDS = 12


@dataclass(frozen=True)
class TagReporter(Reporter):
    thresholds: np.ndarray

    def say(self, scores: TagScores) -> None:
        terminal.say_table("Tags", self._table(scores), scores.by_class(scores.metric_by_class))

    def _table(self, scores: TagScores) -> Table:
        metrics = scores.metric_by_class, scores.f1, scores.precision, scores.recall
        values = np.transpose(list(map(scores.by_class, metrics)))
        sizes = (scores.truth == 1).sum(0)
        rows = [
            [name, f"{sizes[i]:,}", *map(percent, values[i]), f"{self.thresholds[i]:.2f}"]
            for i, name in enumerate(self.classes)
        ]
        return Table(("tag", "images", "AP", "F1", "precision", "recall", "threshold"), rows)

    def charts(self, scores: TagScores) -> dict[str, np.ndarray]:
        precisions = scores.by_class(scores.metric_by_class)
        return {"average_precision": charts.bars(precisions, self.classes, "average precision")}

    def sections(self, scores: TagScores) -> list[Section]:
        hint = (
            "Average precision (AP) says how well the images with a tag are ranked above the "
            "others. The other metrics are at the tag's threshold: recall is the fraction of its "
            "images that were found, precision the fraction of those given it that have it, and F1 "
            "their harmonic mean."
        )
        return [Section("Tags", hint, self._table(scores)), self._mistakes(scores)]

    def _mistakes(self, scores: TagScores) -> Section:
        kinds, wrong, error_scores = [], scores.wrong, scores.label_error_scores
        for tag, name in enumerate(self.classes):
            for truth, words in ((1, "missed"), (0, "given wrongly")):
                ids = np.flatnonzero(wrong[:, tag] & (scores.truth[:, tag] == truth))
                shown = [
                    Thumbnail(scores.names[i], f"{scores.probabilities[i, tag]:.0%} {name}")
                    for i in ids[np.argsort(-error_scores[ids, tag], kind="stable")]
                ]
                gallery = Gallery.first_of(f"{name} {words}", shown, content.SMALL_GALLERY)
                kinds.append((len(ids), gallery))
        commonest = sorted(kinds, key=lambda kind: -kind[0])[:MAX_MISTAKE_KINDS]
        hint = "The commonest kinds, each with its most confident examples. mistakes.csv lists all."
        return Section("Mistakes", hint, galleries=[[gallery for _, gallery in commonest]])

    def typical_mistakes(self, scores: TagScores) -> list[tuple[str, str]]:
        given_wrongly = scores.wrong & (scores.truth == 0)
        counts, worst = given_wrongly.sum(0), (given_wrongly * scores.probabilities).argmax(0)
        tags = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist()
        return [(scores.names[worst[tag]], self.classes[tag]) for tag in tags]

    def unlabeled_galleries(
        self, paths: Sequence[str], predictions: np.ndarray
    ) -> list[list[Gallery]]:
        present, rows = predictions >= self.thresholds, []
        for tag in np.argsort(-present.sum(0), kind="stable")[: content.MAX_CLASSES_SHOWN].tolist():
            ids = np.argsort(-predictions[:, tag], kind="stable")[: present[:, tag].sum()]
            shown = [Thumbnail(paths[i], f"{predictions[i, tag]:.0%} confident") for i in ids]
            typical, rest = shown[: content.SMALL_GALLERY], shown[content.SMALL_GALLERY :]
            borderline = rest[::-1][: content.SMALL_GALLERY]
            title = f"{self.classes[tag]} ({len(ids) / len(paths):.0%} of them): typical"
            rows.append([Gallery(title, typical), Gallery("borderline", borderline)])
        return rows

    def suspects(self, scores: TagScores) -> list[SuspectLabel]:
        """A label's error score is the highest among its tags."""
        names, worst = np.array(self.classes, object), scores.label_error_scores.max(1)
        return [
            SuspectLabel(
                scores.names[i],
                tag_syntax.text(names[scores.truth[i] == 1]),
                tag_syntax.text(names[scores.present[i] & (scores.truth[i] >= 0)]),
                round(float(worst[i]), 4),
            )
            for i in np.argsort(-worst, kind="stable")
        ]
