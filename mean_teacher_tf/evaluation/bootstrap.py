"""Bootstrap intervals, for metrics that are not a mean over images, such as mAP and mIoU.

The images are resampled with replacement, a whole group at a time.
"""

import functools
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import stdtrit

from mean_teacher_tf.evaluation.comparison import Z_95, Comparison
from mean_teacher_tf.evaluation.metrics import Interval, Scores

RESAMPLES = 400
# From each image's count [resamples, images] to each class's metric [resamples, classes].
# That is NaN where a class cannot be scored.
ByClass = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, kw_only=True)
class BootstrapScores(Scores):
    """The main metric is a mean over the classes that can be scored."""

    @abstractmethod
    def metric_by_class(self, counts: np.ndarray) -> np.ndarray:
        """See `ByClass`."""

    @abstractmethod
    def _totals(self, counts: np.ndarray) -> list[np.ndarray]:
        """For each resample and class: the true positives, predicted positives and positives."""

    def precision(self, counts: np.ndarray) -> np.ndarray:
        right, predicted, _ = self._totals(counts)
        return ratio(right, predicted)

    def recall(self, counts: np.ndarray) -> np.ndarray:
        right, _, true = self._totals(counts)
        return ratio(right, true)

    def score_by_class(self) -> np.ndarray:
        return self.by_class(self.metric_by_class)

    def by_class(self, metric: ByClass) -> np.ndarray:
        """With every image counted once."""
        return metric(np.ones((1, len(self))))[0]

    @functools.cached_property
    def value(self) -> float:
        return float(mean_over_classes(self.by_class(self.metric_by_class)))

    @functools.cached_property
    def metric_samples(self) -> np.ndarray:
        return self.resampled(self.metric_by_class)

    def resampled(self, metric: ByClass) -> np.ndarray:
        """The metric's mean over classes in each resample. The same groups give the same ones."""
        groups = self.group_count
        counts = np.random.RandomState(0).multinomial(groups, [1 / groups] * groups, RESAMPLES)
        return mean_over_classes(metric(counts[:, self.group_of].astype(float)))

    def interval(self, value: float, draws: np.ndarray, max_trials: float) -> Interval:
        """Wilson's interval, at the effective sample size that gives the variance of `draws`.

        Resamples of a few perfect predictions do not vary, so that size is at most `max_trials`.
        """
        if self.group_count < 2:
            return Interval(0.0, 1.0)
        variance = (self._margin(draws) / Z_95) ** 2
        trials = value * (1 - value) / variance if variance > 1e-12 else self.group_count
        return Interval.around(value, self.effective_fraction * max(1e-3, min(trials, max_trials)))

    def compared_with(self, baseline: Self) -> Comparison:
        difference = self.value - baseline.value
        margin = self._margin(self.metric_samples - baseline.metric_samples)
        low, high = max(difference - margin, -1), min(difference + margin, 1)
        return Comparison(difference, low, high, higher_is_better=True)

    def _margin(self, draws: np.ndarray) -> float:
        """Half of a 95% interval. Student's t allows for there being few groups."""
        groups = self.group_count
        if groups < 2:
            return 2.0
        return float(stdtrit(groups - 1, 0.975) * draws.std() * np.sqrt(groups / (groups - 1)))


def mean_over_classes(metrics: np.ndarray) -> np.ndarray:
    return np.nansum(metrics, axis=-1) / np.maximum((~np.isnan(metrics)).sum(-1), 1)


def ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """NaN where `whole` is 0."""
    return np.divide(part, whole, out=np.full(np.shape(whole), np.nan), where=whole > 0)
