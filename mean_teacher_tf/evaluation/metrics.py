"""What the metrics of every task have in common."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from mean_teacher_tf.evaluation.comparison import Z_95, Comparison


class Interval(NamedTuple):
    low: float
    high: float

    @classmethod
    def around(cls, fraction: float, count: float) -> "Interval":
        """Wilson's 95% interval for a fraction of `count` independent trials."""
        extra = Z_95**2 / count
        centre = (fraction + extra / 2) / (1 + extra)
        margin = math.sqrt(extra * fraction * (1 - fraction) + extra**2 / 4) / (1 + extra)
        return cls(max(centre - margin, 0.0), min(centre + margin, 1.0))

    def __str__(self) -> str:
        return f"{100 * self.low:.1f} to {self.high:.1%}"


class Metric(NamedTuple):
    key: str  # its name in files
    title: str  # its name for people
    value: float
    interval: Interval


@dataclass(frozen=True, kw_only=True)
class Scores(ABC):
    """Predictions on held-out images, with the ground truth."""

    names: Sequence[str] = ()  # the images' paths
    groups: np.ndarray | None = None  # without them, no image has a near-duplicate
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

    def estimated_metric(self, is_random: bool) -> str:
        """Which metric on new images the main metric estimates."""
        return self.metrics()[0].key

    def interpretation(self, is_random: bool) -> str:
        """`estimated_metric` in words. `is_random` says that the images are a random sample."""
        if is_random:
            return "Only the random picks are scored, so this stands for your unlabelled images."
        return "It holds for new images that are like the scored ones."

    @property
    def group_of(self) -> np.ndarray:
        """Each image's group, numbered from 0."""
        if self.groups is None:
            return np.arange(len(self))
        return np.unique(self.groups, return_inverse=True)[1]

    @property
    def group_count(self) -> int:
        return len(np.unique(self.group_of))

    def size_text(self) -> str:
        """Such as "250 images, or 110 with near-duplicates counted once"."""
        images = f"{len(self):,} image{'' if len(self) == 1 else 's'}"
        if self.group_count == len(self):
            return images
        return f"{images}, or {self.group_count:,} with near-duplicates counted once"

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
