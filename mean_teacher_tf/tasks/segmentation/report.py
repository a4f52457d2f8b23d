"""A segmenter's scores and masks for people to look at."""

import contextlib
from collections.abc import Sequence

import numpy as np

from mean_teacher_tf.base.formatting import percent
from mean_teacher_tf.base.lazy_array import evenly_spaced
from mean_teacher_tf.data import summary
from mean_teacher_tf.data.images import decode
from mean_teacher_tf.reporting import charts, overlays, pages, thumbnails
from mean_teacher_tf.reporting.pages import Picture
from mean_teacher_tf.tasks.interface import Reporter
from mean_teacher_tf.tasks.segmentation.metrics import MaskScores

COLUMNS = ("pixels", "IoU", "precision", "recall")
SIDE = 160
ON_BOARD, WORST_SHOWN, OTHERS_SHOWN, UNLABELED_SHOWN = 6, 4, 8, 24


class MaskReporter(Reporter):
    def say(self, scores: MaskScores) -> None:
        weakest = np.argsort(scores.by_class(scores.metric_by_class), kind="stable")
        summary.say_table("Classes", COLUMNS, self._rows(scores), weakest)

    def _rows(self, scores: MaskScores) -> list[list[str]]:
        figures = scores.area, scores.metric_by_class, scores.precision, scores.recall
        shares = np.transpose([scores.by_class(figure) for figure in figures])
        return [[name, *map(percent, row)] for name, row in zip(self.classes, shares, strict=True)]

    def pictures(self, scores: MaskScores) -> dict[str, np.ndarray]:
        iou = scores.by_class(scores.metric_by_class)
        drawn, columns = {"iou": charts.bars(iou, self.classes, "IoU")}, []
        for i in evenly_spaced(len(scores), ON_BOARD).tolist():
            with contextlib.suppress(decode.Unreadable):
                image = thumbnails.picture(scores.names[i], SIDE).resize((SIDE, SIDE))
                masked = [overlays.over(image, mask) for mask in _masks(scores, i)]
                columns.append(np.vstack([np.asarray(each) for each in (image, *masked)]))
        return drawn | {"image_truth_prediction": np.hstack(columns)} if columns else drawn

    def scored_sections(self, scores: MaskScores, bits: int | None) -> list[str]:
        by_image = scores.by_image()
        worst, others = np.split(np.argsort(by_image, kind="stable"), [WORST_SHOWN])

        def three_of_each(ids: np.ndarray) -> str:
            galleries = []
            for i in ids.tolist():
                path, (truth, predicted) = scores.names[i], _masks(scores, i)
                three = [
                    Picture(path, "image"),
                    Picture(path, "mask", truth),
                    Picture(path, f"predicted: mIoU {by_image[i]:.0%}", predicted),
                ]
                galleries.append(pages.gallery(three, bits, SIDE))
            return pages.columns(galleries)

        hint = (
            "IoU is the area that a class's prediction and its mask share, over the area that "
            "either covers. Recall is the share of its pixels that were found, and precision the "
            "share of its predicted pixels that were right."
        )
        return [
            pages.section("Classes", hint, pages.table(["class", *COLUMNS], self._rows(scores))),
            pages.section(
                "Masks",
                "Pixels that are ignored have no colour.",
                pages.key(self.classes),
                pages.titled("The worst", three_of_each(worst)),
                pages.titled(
                    "The others, from poor to best",
                    three_of_each(others[evenly_spaced(len(others), OTHERS_SHOWN)]),
                ),
            ),
        ]

    def unlabeled_parts(
        self, paths: Sequence[str], predictions: np.ndarray, bits: int | None
    ) -> list[str]:
        ids = evenly_spaced(len(paths), UNLABELED_SHOWN).tolist()
        shown = [Picture(paths[i], "", predictions["preview"][i]) for i in ids]
        return [pages.key(self.classes), pages.gallery(shown, bits, SIDE)]

    def mistakes(self, scores: MaskScores) -> tuple[Sequence[str], list[tuple]]:
        by_image = scores.by_image()
        rows = [
            (scores.names[i], round(float(by_image[i]), 4))
            for i in np.argsort(by_image, kind="stable")
        ]
        return ("path", "miou"), rows


def _masks(scores: MaskScores, i: int) -> tuple[np.ndarray, np.ndarray]:
    """The true one and the predicted one."""
    return scores.label_store.values(scores.labels[[i]])[0], scores.predictions["preview"][i]
