"""What the user reads while a job runs."""

import sys
import time

from tqdm import tqdm


def say(topic: str, text: str) -> None:
    """One labelled line. It does not disturb a progress bar."""
    tqdm.write(f"{topic:<11} {text}")
    sys.stdout.flush()


def warn(text: str) -> None:
    tqdm.write(f"{'Warning':<11} {text}", file=sys.stderr)


def duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{max(seconds, 1):.0f} s"


def megabytes(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{max(size / 1e6, 1):.0f} MB"


class Progress:
    """A bar with the time remaining on a terminal, and an occasional plain line elsewhere."""

    def __init__(self, topic: str, total: int, unit: str, done: int = 0) -> None:
        self.topic, self.total, self.unit = topic, total, unit
        self.first = self.done = done
        self.started = self.spoke = time.monotonic()
        self.pause = 10.0
        self.bar = tqdm(
            desc=f"{topic:<11}",
            total=total,
            initial=done,
            file=sys.stdout,
            disable=not sys.stdout.isatty(),
            leave=False,
            smoothing=0.05,
            dynamic_ncols=True,
            bar_format="{desc} {percentage:3.0f}%|{bar}| {n}/{total}, {remaining} left{postfix}",
        )

    def advance(self, count: int = 1, note: str = "") -> None:
        self.done += count
        now = time.monotonic()
        if not self.bar.disable:
            self.bar.set_postfix_str(note, refresh=False)
            self.bar.update(count)
        elif now - self.spoke >= self.pause:
            self.spoke, self.pause = now, min(1.5 * self.pause, 120)
            left = (now - self.started) / (self.done - self.first) * (self.total - self.done)
            parts = f"{self.done:,}/{self.total:,} {self.unit}", f"{duration(left)} left", note
            say(self.topic, ", ".join(filter(None, parts)))

    def close(self) -> None:
        self.bar.close()
