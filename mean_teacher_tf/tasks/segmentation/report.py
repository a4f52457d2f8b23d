"""A segmentation model's metrics and masks, for people to look at."""

import contextlib
from collections.abc import Sequence

import numpy as np

from mean_teacher_tf.base.formatting import percent
from mean_teacher_tf.base.lazy_array import evenly_spaced
from mean_teacher_tf.data.images import decode
from mean_teacher_tf.reporting import charts, overlays, terminal, thumbnails
from mean_teacher_tf.reporting.content import Gallery, Section, Table, Thumbnail
from mean_teacher_tf.tasks.interface import Reporter
from mean_teacher_tf.tasks.segmentation.metrics import MaskScores

SIDE = 160
SHOWN_IN_TENSORBOARD, WORST_SHOWN, OTHERS_SHOWN, UNLABELED_SHOWN = 6, 4, 8, 24


class MaskReporter(Reporter):
    @property
    def colour_key(self) -> Sequence[str]:
        return self.classes

    def say(self, scores: MaskScores) -> None:
        terminal.say_table("Classes", self._table(scores), scores.by_class(scores.metric_by_class))

    def _table(self, scores: MaskScores) -> Table:
        metrics = scores.area, scores.metric_by_class, scores.precision, scores.recall
        values = np.transpose(list(map(scores.by_class, metrics)))
        rows = [[name, *map(percent, row)] for name, row in zip(self.classes, values, strict=True)]
        return Table(("class", "pixels", "IoU", "precision", "recall"), rows)

    def charts(self, scores: MaskScores) -> dict[str, np.ndarray]:
        iou = scores.by_class(scores.metric_by_class)
        drawn, columns = {"iou": charts.bars(iou, self.classes, "IoU")}, []
        for i in evenly_spaced(len(scores), SHOWN_IN_TENSORBOARD).tolist():
            with contextlib.suppress(decode.Unreadable):
                image = thumbnails.read(scores.names[i], SIDE).resize((SIDE, SIDE))
                masked = [overlays.over(image, mask) for mask in _true_and_predicted(scores, i)]
                columns.append(np.vstack([np.asarray(each) for each in (image, *masked)]))
        return drawn | {"image_truth_prediction": np.hstack(columns)} if columns else drawn

    def sections(self, scores: MaskScores) -> list[Section]:
        by_image = scores.by_image()

        def masks(title: str, hint: str, ids: np.ndarray) -> Section:
            galleries = []
            for i in ids.tolist():
                captions = "image", "mask", f"predicted: mIoU {by_image[i]:.0%}"
                overlaid = None, *_true_and_predicted(scores, i)
                three = list(map(Thumbnail, [scores.names[i]] * 3, captions, overlaid, strict=True))
                galleries.append(Gallery("", three, SIDE))
            return Section(title, hint, galleries=[galleries], colour_key=self.classes)

        worst, others = np.split(np.argsort(by_image, kind="stable"), [WORST_SHOWN])
        others = others[evenly_spaced(len(others), OTHERS_SHOWN)]
        hint = (
            "IoU is the intersection of a class's prediction and its mask, over their union. "
            "Recall is the fraction of its pixels that were found, and precision the fraction of "
            "its predicted pixels that were right."
        )
        return [
            Section("Classes", hint, self._table(scores)),
            masks("The worst masks", "Ignored pixels have no colour.", worst),
            masks("Other masks", "From poor to best.", others),
        ]

    def unlabeled_galleries(
        self, paths: Sequence[str], predictions: np.ndarray
    ) -> list[list[Gallery]]:
        ids = evenly_spaced(len(paths), UNLABELED_SHOWN).tolist()
        shown = [Thumbnail(paths[i], "", predictions["preview"][i]) for i in ids]
        return [[Gallery("", shown, SIDE)]]

    def mistakes(self, scores: MaskScores) -> tuple[Sequence[str], list[tuple]]:
        by_image = scores.by_image()
        order = np.argsort(by_image, kind="stable")
        return ("path", "miou"), [(scores.names[i], round(float(by_image[i]), 4)) for i in order]


def _true_and_predicted(scores: MaskScores, i: int) -> tuple[np.ndarray, np.ndarray]:
    return scores.label_store.values(scores.labels[[i]])[0], scores.predictions["preview"][i]
