"""The figures that are made from predictions on held-out images.

Near-duplicates are right or wrong together, so a group of them counts as one image.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn import metrics

from mean_teacher_tf.data.examples import Examples

THRESHOLDS = (0.0, 0.5, 0.7, 0.9, 0.95, 0.99)
Z_95 = 1.96  # deviations to either side, for a 95% interval


class Interval(NamedTuple):
    low: float
    high: float

    @classmethod
    def around(cls, share: float, count: float) -> "Interval":
        """Wilson's 95% interval for a share of `count` independent trials."""
        extra = Z_95**2 / count
        centre = (share + extra / 2) / (1 + extra)
        margin = math.sqrt(extra * share * (1 - share) + extra**2 / 4) / (1 + extra)
        return cls(max(centre - margin, 0.0), min(centre + margin, 1.0))

    def __str__(self) -> str:
        return f"{100 * self.low:.1f} to {self.high:.1%}"


@dataclass(frozen=True)
class Scores:
    """Predicted probabilities [count, classes] beside the true labels."""

    probabilities: np.ndarray
    labels: np.ndarray
    groups: np.ndarray | None = None  # without them, no image has a near-duplicate
    worth: float = 1.0  # how many independent trials each group amounts to

    @classmethod
    def on(cls, examples: Examples, probabilities: np.ndarray) -> "Scores":
        return cls(probabilities, examples.labels, examples.group_ids)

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
    def group_of(self) -> np.ndarray:
        """Each image's group, numbered from 0."""
        if self.groups is None:
            return np.arange(len(self.labels))
        return np.unique(self.groups, return_inverse=True)[1]

    @property
    def group_count(self) -> int:
        return len(np.unique(self.group_of))

    @property
    def weights(self) -> np.ndarray:
        group_of = self.group_of
        return 1 / np.bincount(group_of)[group_of]

    @property
    def _balanced_weights(self) -> np.ndarray:
        return self.weights / np.bincount(self.labels, self.weights)[self.labels]

    @property
    def error(self) -> float:
        return float(np.average(self.wrong, weights=self.weights))

    @property
    def balanced_error(self) -> float:
        """The mean of the classes' own errors, over the classes that have images."""
        return float(np.average(self.wrong, weights=self._balanced_weights))

    @property
    def error_interval(self) -> Interval:
        return Interval.around(self.error, self.worth * self.group_count)

    @property
    def balanced_interval(self) -> Interval:
        """A small class weighs much, so there are in effect fewer images.

        Kish's count allows for that, unless the small classes are also the uncertain ones.
        """
        by_group = np.bincount(self.group_of, self._balanced_weights)
        count, error = by_group.sum() ** 2 / (by_group**2).sum(), self.balanced_error
        recall = self.recall()[np.unique(self.labels)]
        sizes = np.bincount(self.labels, self.weights)[np.unique(self.labels)]
        variance = (recall * (1 - recall) / np.maximum(sizes - 1, 1)).sum() / len(sizes) ** 2
        if variance > 1e-12:
            count = min(count, error * (1 - error) / variance)
        return Interval.around(error, self.worth * count)

    def counted(self) -> str:
        """Such as "250 images in 110 groups of near-duplicates"."""
        images = f"{len(self.labels):,} images"
        if self.group_count == len(self.labels):
            return images
        return f"{images} in {self.group_count:,} groups of near-duplicates"

    def in_words(self, digits: int = 1) -> str:
        return (
            f"{self.error:.{digits}%} (95% interval {self.error_interval}); "
            f"balanced error {self.balanced_error:.1%} ({self.balanced_interval})"
        )

    def as_record(self, prefix: str = "") -> dict[str, float]:
        """The same figures, for a JSON file."""
        record: dict[str, float] = {}
        for name, value, interval in (
            ("error", self.error, self.error_interval),
            ("balanced_error", self.balanced_error, self.balanced_interval),
        ):
            record |= {name: value, f"{name}_low": interval.low, f"{name}_high": interval.high}
        return {prefix + name: value for name, value in record.items()}

    def confusion(self) -> np.ndarray:
        """Counts of images, by true class and then by predicted class."""
        return metrics.confusion_matrix(self.labels, self.predicted, labels=self.classes)

    def recall(self) -> np.ndarray:
        """For each class, the share of its images that were found. NaN if it has none."""
        return self._right_share(self.labels)

    def precision(self) -> np.ndarray:
        """For each class, the share of its predictions that were right. NaN if there are none."""
        return self._right_share(self.predicted)

    def _right_share(self, class_of: np.ndarray) -> np.ndarray:
        right = np.bincount(class_of, self.weights * ~self.wrong, len(self.classes))
        total = np.bincount(class_of, self.weights, len(self.classes))
        return np.divide(right, total, out=np.full(len(total), np.nan), where=total > 0)

    def by_confidence(self) -> list[tuple[float, float, float]]:
        """(threshold, share of images at least that sure, error on those or NaN)."""
        rows = []
        for threshold in THRESHOLDS:
            weights = self.weights * (self.probabilities.max(1) >= threshold)
            error = np.average(self.wrong, weights=weights) if weights.any() else np.nan
            rows.append((threshold, weights.sum() / self.weights.sum(), error))
        return rows
