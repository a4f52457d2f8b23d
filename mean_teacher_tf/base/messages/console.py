"""Showing events on a terminal, or as plain lines in a log."""

import sys
import time
from typing import TextIO

from tqdm import tqdm

from mean_teacher_tf.base.formatting import duration
from mean_teacher_tf.base.messages.events import Event

FIRST_PAUSE, MAX_PAUSE = 10.0, 120.0  # seconds between the progress lines of a log


def _write(topic: str, text: str, stream: TextIO) -> None:
    """One labelled line. It does not disturb a progress bar."""
    tqdm.write(f"{topic:<11} {text}", file=stream)
    stream.flush()


class Console:
    """A listener that writes to `log`, or else to the standard output and error streams."""

    def __init__(self, log: TextIO | None = None) -> None:
        self.log = log
        self.meters: dict[str, _Meter] = {}

    def __call__(self, event: Event) -> None:
        output, errors = self.log or sys.stdout, self.log or sys.stderr
        if event.kind == "message":
            _write(event.topic, event.text, output)
        elif event.kind == "warning":
            _write(event.topic, event.text, errors)
        elif event.kind == "error":
            print(f"Error: {event.text}", file=errors)
        elif event.kind == "finished":
            if meter := self.meters.pop(event.topic, None):
                meter.bar.close()
        elif event.kind == "done":
            return
        elif event.topic in self.meters and event.done > self.meters[event.topic].done:
            self.meters[event.topic].show(event)
        else:
            self.meters[event.topic] = _Meter(event, output)


class _Meter:
    """A bar with the time remaining on a terminal, and an occasional plain line elsewhere."""

    def __init__(self, start: Event, stream: TextIO) -> None:
        self.stream = stream
        self.first = self.done = start.done
        self.started = self.last_line = time.monotonic()
        self.pause = FIRST_PAUSE
        self.bar = tqdm(
            desc=f"{start.topic:<11}",
            total=start.total,
            initial=start.done,
            file=stream,
            disable=not stream.isatty(),
            leave=False,
            smoothing=0.05,
            dynamic_ncols=True,
            bar_format="{desc} {percentage:3.0f}%|{bar}| {n}/{total}, {remaining} left{postfix}",
        )

    def show(self, event: Event) -> None:
        now = time.monotonic()
        if not self.bar.disable:
            self.bar.set_postfix_str(event.text, refresh=False)
            self.bar.update(event.done - self.done)
        elif now - self.last_line >= self.pause:
            self.last_line, self.pause = now, min(1.5 * self.pause, MAX_PAUSE)
            left = (now - self.started) / (event.done - self.first) * (event.total - event.done)
            count = f"{event.done:,}/{event.total:,} {event.unit}"
            parts = count, f"{duration(left)} left", event.text
            _write(event.topic, ", ".join(filter(None, parts)), self.stream)
        self.done = event.done
