"""Whether one model errs less than another, judged on the same images."""

import math
from dataclasses import dataclass

import numpy as np

from mean_teacher_tf.training.scores import Z_95, Scores


@dataclass(frozen=True)
class Comparison:
    """The teacher's error minus the twin's, and the 95% interval of that difference."""

    difference: float
    low: float
    high: float

    @classmethod
    def of(cls, teacher: Scores, twin: Scores) -> "Comparison":
        """Agresti and Min's interval for paired proportions, which holds for few images too.

        Each group of near-duplicates is one pair, whose difference is the mean of its images'.
        The folds' own variation strikes both models alike, so it is not widened for that.
        """
        by_image = teacher.weights * (teacher.wrong.astype(int) - twin.wrong)
        differences = np.bincount(teacher.group_of, by_image)
        n, total = len(differences) + 2, float(differences.sum())
        margin = Z_95 * math.sqrt((differences**2).sum() + 1 - total**2 / n) / n
        centre = total / n
        return cls(total / len(differences), max(centre - margin, -1), min(centre + margin, 1))

    @property
    def word(self) -> str:
        return "helped" if self.high < 0 else "hurt" if self.low > 0 else "can't tell"

    @property
    def favours_twin(self) -> bool:
        """With "can't tell", the teacher is the better bet: see docs/results.md."""
        return self.word == "hurt"

    def __str__(self) -> str:
        outcome = {
            "helped": "The unlabelled images helped",
            "hurt": "The unlabelled images hurt",
            "can't tell": "We can't tell whether the unlabelled images helped",
        }[self.word]
        return (
            f"{outcome}: {100 * self.difference:+.1f} points "
            f"(95% interval {100 * self.low:+.1f} to {100 * self.high:+.1f})."
        )
