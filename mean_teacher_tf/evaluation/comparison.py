"""Whether one model does better than another, judged on the same images."""

from dataclasses import dataclass

Z_95 = 1.96  # standard deviations to either side, for a 95% interval


@dataclass(frozen=True)
class Comparison:
    """The teacher's main metric minus the baseline's, and the 95% interval of that difference."""

    difference: float
    low: float
    high: float
    higher_is_better: bool

    @property
    def word(self) -> str:
        if self.low <= 0 <= self.high:
            return "can't tell"
        return "helped" if (self.low > 0) == self.higher_is_better else "hurt"

    @property
    def favours_baseline(self) -> bool:
        """With "can't tell", the teacher is the better bet: see docs/results.md."""
        return self.word == "hurt"

    @property
    def change(self) -> str:
        points = f"{100 * abs(self.difference):.1f} points"
        change = f"{points} {'higher' if self.difference > 0 else 'lower'}"
        interval = f"95% interval {100 * self.low:+.1f} to {100 * self.high:+.1f}"
        return f"{change if self.difference else 'the same'} ({interval})"

    def describe(self, title: str) -> str:
        """`title` names the main metric."""
        outcome = {
            "helped": "The unlabelled images helped",
            "hurt": "The unlabelled images hurt",
            "can't tell": "We can't tell whether the unlabelled images helped",
        }[self.word]
        words = f"{outcome}: with them, the {title} is {self.change}."
        looks_worse = self.difference < 0 if self.higher_is_better else self.difference > 0
        if looks_worse and not self.favours_baseline:
            words += " That may be chance, so it does not count against the teacher."
        return words
