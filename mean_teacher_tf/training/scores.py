"""The figures that are made from predictions on held-out images."""

from dataclasses import dataclass

import numpy as np
from sklearn import metrics

THRESHOLDS = (0.0, 0.5, 0.7, 0.9, 0.95, 0.99)


@dataclass(frozen=True)
class Scores:
    """Predicted probabilities [count, classes] beside the true labels."""

    probabilities: np.ndarray
    labels: np.ndarray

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
    def error(self) -> float:
        return float(self.wrong.mean())

    @property
    def balanced_error(self) -> float:
        """The mean of the classes' own errors, over the classes that have images."""
        return float(1 - np.nanmean(self.recall()))

    def confusion(self) -> np.ndarray:
        """Counts, by true class and then by predicted class."""
        return metrics.confusion_matrix(self.labels, self.predicted, labels=self.classes)

    def recall(self) -> np.ndarray:
        """For each class, the share of its images that were found. NaN if it has none."""
        return metrics.recall_score(
            self.labels, self.predicted, labels=self.classes, average=None, zero_division=np.nan
        )

    def by_confidence(self) -> list[tuple[float, float, float]]:
        """(threshold, share of images at least that sure, error on those or NaN)."""
        rows = []
        for threshold in THRESHOLDS:
            kept = self.probabilities.max(1) >= threshold
            rows.append((threshold, kept.mean(), self.wrong[kept].mean() if kept.any() else np.nan))
        return rows
