"""Intervals for figures that are no mean over images, such as mAP and mIoU: the bootstrap.

The images are drawn again and again with replacement, a whole group of near-duplicates at a time.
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

DRAWS = 400
# From how often each image counts [draws, images] to a figure for each class [draws, classes].
# That is NaN where a class cannot be scored.
ByClass = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, kw_only=True)
class BootstrapScores(Scores):
    """The headline figure is a mean over the classes that can be scored."""

    @abstractmethod
    def metric_by_class(self, counts: np.ndarray) -> np.ndarray:
        """See `ByClass`."""

    @abstractmethod
    def _totals(self, counts: np.ndarray) -> list[np.ndarray]:
        """For each draw and class: how much is right, how much is predicted, and how much true."""

    def precision(self, counts: np.ndarray) -> np.ndarray:
        right, predicted, _ = self._totals(counts)
        return ratio(right, predicted)

    def recall(self, counts: np.ndarray) -> np.ndarray:
        right, _, true = self._totals(counts)
        return ratio(right, true)

    def by_class(self, figure: ByClass) -> np.ndarray:
        """With every image counted once."""
        return figure(np.ones((1, len(self))))[0]

    @functools.cached_property
    def value(self) -> float:
        return float(mean_over_classes(self.by_class(self.metric_by_class)))

    @functools.cached_property
    def metric_samples(self) -> np.ndarray:
        return self.drawn(self.metric_by_class)

    def drawn(self, figure: ByClass) -> np.ndarray:
        """The figure's mean over classes in each draw. The same groups give the same draws."""
        groups = self.group_count
        counts = np.random.RandomState(0).multinomial(groups, [1 / groups] * groups, DRAWS)
        return mean_over_classes(figure(counts[:, self.group_of].astype(float)))

    def interval(self, value: float, draws: np.ndarray, max_trials: float) -> Interval:
        """Wilson's interval, for as many trials as would vary as much as the draws do.

        Draws from a few images that are all right do not vary, so there are `max_trials` at most.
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
