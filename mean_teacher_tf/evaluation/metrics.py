"""What the metrics of every task have in common."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from mean_teacher_tf.evaluation.comparison import Z_95, Comparison

LOST_RECALL, LOST_RECALL_HIGH = 0.15, 0.35


class Interval(NamedTuple):
    low: float
    high: float

    @classmethod
    def around(cls, fraction: float, count: float) -> Interval:
        """Wilson's 95% interval for a fraction of `count` independent trials."""
        extra = Z_95**2 / count
        centre = (fraction + extra / 2) / (1 + extra)
        margin = math.sqrt(extra * fraction * (1 - fraction) + extra**2 / 4) / (1 + extra)
        return cls(max(centre - margin, 0.0), min(centre + margin, 1.0))

    def __str__(self) -> str:
        return f"{100 * self.low:.1f} to {self.high:.1%}"


def is_lost(recall: np.ndarray, trials: np.ndarray) -> np.ndarray:
    """For each class: whether its recall is near zero, and its 95% interval supports that."""
    pairs = zip(np.nan_to_num(recall, nan=1), np.maximum(trials, 1e-9), strict=True)
    highs = np.array([Interval.around(value, count).high for value, count in pairs])
    return (recall <= LOST_RECALL) & (highs <= LOST_RECALL_HIGH)


class Metric(NamedTuple):
    key: str  # its name in files
    title: str  # its name for people
    value: float
    interval: Interval


@dataclass(frozen=True, kw_only=True)
class Scores(ABC):
    """Predictions on held-out images, with the ground truth."""

    names: Sequence[str] = ()  # the images' paths
    groups: np.ndarray | None = None  # intervals count these, not images
    duplicates: np.ndarray | None = None  # each of these weighs as one image. Default: the groups
    effective_fraction: float = 1.0  # the effective sample size, as a fraction of the groups

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def value(self) -> float:
        """The main metric."""

    @property
    def gap_to_perfect(self) -> float:
        """How far the main metric is from its best value."""
        return 1 - self.value

    @abstractmethod
    def metrics(self) -> list[Metric]:
        """The main metric with its interval, and then any others."""

    def extra_curves(self) -> dict[str, float]:
        """What TensorBoard logs besides the main metric."""
        return {}

    @abstractmethod
    def compared_with(self, baseline: Self) -> Comparison: ...

    @abstractmethod
    def class_warnings(self, classes: Sequence[str]) -> list[str]:
        """Sentences about classes with a very low recall, and those that were never scored."""

    @abstractmethod
    def score_by_class(self) -> np.ndarray:
        """From 0 to 1, or NaN for a class that cannot be scored."""

    def weakest_classes(self, count: int = 2) -> list[int]:
        scores = self.score_by_class()
        lowest = np.argsort(scores, stable=True)[:count].tolist()
        return [label for label in lowest if scores[label] < np.nanmean(scores)]

    def estimated_metric(self, is_random: bool) -> str:
        """Which metric on new images the main metric estimates."""
        return self.metrics()[0].key

    def interpretation(self, is_random: bool) -> str:
        """`estimated_metric` in words. `is_random` says that the images are a random sample."""
        if is_random:
            return "Only the random picks are scored, so this stands for your unlabelled images."
        return "It holds for new images that are like the scored ones."

    @functools.cached_property
    def group_of(self) -> np.ndarray:
        """Each image's group, numbered from 0."""
        if self.groups is None:
            return np.arange(len(self))
        return np.unique(self.groups, return_inverse=True)[1]

    @property
    def group_count(self) -> int:
        return len(np.unique(self.group_of))

    @property
    def residuals(self) -> np.ndarray:
        """How much more than the average each image adds to the error."""
        return np.zeros(len(self))

    def design_effect(self, clusters: np.ndarray) -> float:
        """The factor by which the error's variance grows, as mistakes come in these clusters."""
        by_cluster, by_group = (
            (np.bincount(np.unique(each, return_inverse=True)[1], self.residuals) ** 2).sum()
            for each in (clusters, self.group_of)
        )
        return max(1.0, float(by_cluster / by_group)) if by_group > 1e-12 else 1.0

    def trials(self, has_class: np.ndarray) -> np.ndarray:
        """The effective number of groups with each class, given a mask [images, classes]."""
        counts = [len(np.unique(self.group_of[column])) for column in has_class.T]
        return self.effective_fraction * np.array(counts)

    def size_text(self) -> str:
        """Such as "250 images in 110 groups"."""
        images = f"{len(self):,} image{'' if len(self) == 1 else 's'}"
        if self.group_count == len(self):
            return images
        return f"{images} in {self.group_count:,} groups"

    def describe(self, digits: int = 1) -> str:
        first, *others = self.metrics()
        rest = "".join(f"; {each.title} {each.value:.1%} ({each.interval})" for each in others)
        return f"{first.value:.{digits}%} (95% interval {first.interval}){rest}"

    def as_dict(self, prefix: str = "") -> dict[str, float]:
        """The same metrics, for a JSON file."""
        record: dict[str, float] = {}
        for key, _, value, interval in self.metrics():
            record |= {key: value, f"{key}_low": interval.low, f"{key}_high": interval.high}
        return {prefix + name: value for name, value in record.items()}
