"""A classifier's error, and the other metrics that are made from its predictions.

Near-duplicates weigh as one image. Intervals count groups, whose images are not independent.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn import metrics

from mean_teacher_tf.base.formatting import MAX_LISTED, listed
from mean_teacher_tf.evaluation.comparison import Z_95, Comparison
from mean_teacher_tf.evaluation.metrics import Interval, Metric, Scores, is_lost

THRESHOLDS = (0.0, 0.5, 0.7, 0.9, 0.95, 0.99)
MAX_IMBALANCE = 1.5  # the largest class's size over the smallest's, up to which labels are balanced
MIN_CLASSES_FOR_TOP_5 = 100


@dataclass(frozen=True)
class ClassScores(Scores):
    probabilities: np.ndarray  # [images, classes]
    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def value(self) -> float:
        return self.error

    @property
    def gap_to_perfect(self) -> float:
        return self.error

    @property
    def predicted(self) -> np.ndarray:
        return self.probabilities.argmax(1)

    @property
    def classes(self) -> np.ndarray:
        return np.arange(self.probabilities.shape[1])

    @property
    def wrong(self) -> np.ndarray:
        return self.predicted != self.labels

    @property
    def weights(self) -> np.ndarray:
        copies = self.group_of if self.duplicates is None else self.duplicates
        _, copy_of, sizes = np.unique(copies, return_inverse=True, return_counts=True)
        return 1 / sizes[copy_of]

    @property
    def _sample_size(self) -> float:
        """Kish's effective number of groups, which is smaller if they differ in weight."""
        by_group = np.bincount(self.group_of, self.weights)
        return self.effective_fraction * by_group.sum() ** 2 / (by_group**2).sum()

    @property
    def _balanced_weights(self) -> np.ndarray:
        return self.weights / np.bincount(self.labels, self.weights)[self.labels]

    @property
    def error(self) -> float:
        return float(np.average(self.wrong, weights=self.weights))

    @property
    def residuals(self) -> np.ndarray:
        return self.weights * (self.wrong - self.error)

    @property
    def balanced_error(self) -> float:
        """The mean of the classes' own errors, over the classes that have images."""
        return float(np.average(self.wrong, weights=self._balanced_weights))

    @property
    def error_interval(self) -> Interval:
        return Interval.around(self.error, self._sample_size)

    @property
    def balanced_interval(self) -> Interval:
        """Images of small classes weigh more, which lowers the effective sample size.

        That is Kish's, or less where the small classes are also the uncertain ones.
        """
        by_group = np.bincount(self.group_of, self._balanced_weights)
        count, error = by_group.sum() ** 2 / (by_group**2).sum(), self.balanced_error
        recall = self.recall()[np.unique(self.labels)]
        sizes = np.bincount(self.labels, self.weights)[np.unique(self.labels)]
        variance = (recall * (1 - recall) / np.maximum(sizes - 1, 1)).sum() / len(sizes) ** 2
        if variance > 1e-12:
            count = min(count, error * (1 - error) / variance)
        return Interval.around(error, self.effective_fraction * count)

    @property
    def top5_error(self) -> float:
        """How often the label is not among the five likeliest classes. A tie counts against it."""
        of_label = self.probabilities[np.arange(len(self)), self.labels]
        ranks = len(self.classes) - (self.probabilities < of_label[:, None]).sum(1)
        return float(np.average(ranks > 5, weights=self.weights))

    def extra_curves(self) -> dict[str, float]:
        has_many_classes = len(self.classes) >= MIN_CLASSES_FOR_TOP_5
        return {"top5_error": self.top5_error} if has_many_classes else {}

    def metrics(self) -> list[Metric]:
        metrics = [
            Metric("error", "error", self.error, self.error_interval),
            Metric("balanced_error", "balanced error", self.balanced_error, self.balanced_interval),
        ]
        for key, error in self.extra_curves().items():
            interval = Interval.around(error, self._sample_size)
            metrics.append(Metric(key, "top-5 error", error, interval))
        return metrics

    def compared_with(self, baseline: Self) -> Comparison:
        """Agresti and Min's interval for paired proportions, which holds for few images too.

        Each group is one pair, whose difference is the weighted mean of its images'.
        Variation between folds affects both models alike, so it is not widened for that.
        """
        by_image = self.weights * (self.wrong.astype(int) - baseline.wrong)
        differences = np.bincount(self.group_of, by_image) * self.group_count / self.weights.sum()
        n, total = len(differences) + 2, float(differences.sum())
        margin = Z_95 * math.sqrt((differences**2).sum() + 1 - total**2 / n) / n
        low, high = max(total / n - margin, -1), min(total / n + margin, 1)
        return Comparison(total / len(differences), low, high, higher_is_better=False)

    def estimated_metric(self, is_random: bool) -> str:
        sizes = np.bincount(self.labels, minlength=len(self.classes))
        is_even = sizes.max() <= MAX_IMBALANCE * sizes.min()
        return "balanced_error" if is_even and not is_random else "error"

    def interpretation(self, is_random: bool) -> str:
        if is_random:
            return super().interpretation(is_random)
        if self.estimated_metric(is_random) == "balanced_error":
            return (
                "The scored images are spread about evenly over the classes. Among new images "
                "where some classes are more common, the error will differ."
            )
        return (
            "The error holds where the classes are as common as among the scored images. "
            "The balanced error counts every class equally."
        )

    def class_warnings(self, classes: Sequence[str]) -> list[str]:
        recall, sentences = self.recall(), []
        sizes = np.bincount(self.labels, self.weights, len(classes)).round(6)
        lost = np.flatnonzero(is_lost(recall, self.trials(self.labels[:, None] == self.classes)))
        for label in lost[:MAX_LISTED].tolist():
            went_to = np.bincount(self.predicted[self.labels == label], minlength=len(classes))
            total, found, instead = went_to.sum(), went_to[label], int(went_to.argmax())
            sentences.append(
                f"The model has lost the class {classes[label]}: it found {found or 'none'} of its "
                f"{total:,} images, and {went_to[instead]:,} went to {classes[instead]}. "
                "Label more of it."
            )
        if len(lost) > MAX_LISTED:
            sentences.append(f"It has lost {len(lost) - MAX_LISTED:,} more classes.")
        if unscored := [classes[label] for label in np.flatnonzero(sizes == 0).tolist()]:
            sentences.append(f"No image was scored of {listed(unscored)}.")
        return sentences

    def score_by_class(self) -> np.ndarray:
        return self.recall()

    def confusion(self) -> np.ndarray:
        """Counts of images, by true class and then by predicted class."""
        return metrics.confusion_matrix(self.labels, self.predicted, labels=self.classes)

    def recall(self) -> np.ndarray:
        """For each class, the fraction of its images that were found. NaN if it has none."""
        right = np.bincount(self.labels, self.weights * ~self.wrong, len(self.classes))
        total = np.bincount(self.labels, self.weights, len(self.classes))
        return np.divide(right, total, out=np.full(len(total), np.nan), where=total > 0)

    def by_confidence(self) -> list[tuple[float, float, float]]:
        """(threshold, fraction of images at least that confident, error on those or NaN)."""
        rows = []
        for threshold in THRESHOLDS:
            weights = self.weights * (self.probabilities.max(1) >= threshold)
            error = np.average(self.wrong, weights=weights) if weights.any() else np.nan
            rows.append((threshold, weights.sum() / self.weights.sum(), error))
        return rows
