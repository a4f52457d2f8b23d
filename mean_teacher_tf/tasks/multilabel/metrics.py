"""Average precision and F1, for each tag and as means over the tags."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mean_teacher_tf.base.formatting import listed
from mean_teacher_tf.evaluation.bootstrap import BootstrapScores, mean_over_classes, ratio
from mean_teacher_tf.evaluation.metrics import Metric, is_lost
from mean_teacher_tf.tasks.multilabel import thresholds


@dataclass(frozen=True)
class TagScores(BootstrapScores):
    probabilities: np.ndarray  # [images, tags]
    truth: np.ndarray  # 1, 0, or -1 where it is unknown and so is not scored
    # None where the model's thresholds may have been fitted to these very images.
    thresholds: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.truth)

    @functools.cached_property
    def present(self) -> np.ndarray:
        """Which tags each image is given."""
        if self.thresholds is not None:
            return self.probabilities >= self.thresholds
        own = thresholds.cross_fitted(self.probabilities, self.truth, self.group_of)
        return self.probabilities >= own

    @property
    def wrong(self) -> np.ndarray:
        return (self.truth >= 0) & (self.present != self.truth)

    @property
    def label_error_scores(self) -> np.ndarray:
        """For each image and tag, the probability that is given to the opposite of the truth."""
        return np.abs(self.truth - self.probabilities) * (self.truth >= 0)

    @property
    def residuals(self) -> np.ndarray:
        errors = self.label_error_scores.sum(1)
        return errors - errors.mean()

    def metric_by_class(self, counts: np.ndarray) -> np.ndarray:
        """Average precision, for the tags that some images have and others lack."""
        columns = []
        for probabilities, truth in zip(self.probabilities.T, self.truth.T, strict=True):
            order = np.argsort(-probabilities, kind="stable")
            last_of_equals = np.diff(probabilities[order], append=-1) != 0
            found, taken = (
                np.cumsum(counts[:, order] * which[order], axis=1)[:, last_of_equals]
                for which in (truth == 1, truth >= 0)
            )
            total = (np.diff(found, prepend=0) * found / np.maximum(taken, 1)).sum(1)
            columns.append(ratio(total, found[:, -1] * (taken[:, -1] > found[:, -1])))
        return np.stack(columns, axis=1)

    def f1(self, counts: np.ndarray) -> np.ndarray:
        right, given, true = self._totals(counts)
        can_be_scored = (true > 0) & (counts @ (self.truth == 0) > 0)
        return ratio(2 * right, (given + true) * can_be_scored)

    def _totals(self, counts: np.ndarray) -> list[np.ndarray]:
        given, true = self.present & (self.truth >= 0), self.truth == 1
        return [counts @ each for each in (given & true, given, true)]

    def metrics(self) -> list[Metric]:
        f1, trials = float(mean_over_classes(self.by_class(self.f1))), (self.truth == 1).sum()
        map_interval = self.interval(self.value, self.metric_samples, trials)
        f1_interval = self.interval(f1, self.resampled(self.f1), trials)
        main = Metric("map", "mAP", self.value, map_interval)
        return [main, Metric("f1", "mean F1", f1, f1_interval)]

    def class_warnings(self, classes: Sequence[str]) -> list[str]:
        names, sentences = np.array(classes, object), []
        if len(lost := names[is_lost(self.by_class(self.recall), self.trials(self.truth == 1))]):
            sentences.append(f"The model has lost {listed(lost)}. Label more images with that.")
        if len(unscored := names[np.isnan(self.by_class(self.metric_by_class))]):
            sentences.append(f"Not scored, for lack of positives or negatives: {listed(unscored)}.")
        return sentences
