"""Sending messages and progress to whoever listens. By default that is the terminal."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from mean_teacher_tf.base.messages.console import Console
from mean_teacher_tf.base.messages.events import Event, Listener

_TERMINAL = Console()
_listener: ContextVar[Listener] = ContextVar("listener")


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Inside, this thread's events go to `listener`, and nothing is printed."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def send(event: Event) -> None:
    _listener.get(_TERMINAL)(event)


def say(topic: str, text: str) -> None:
    send(Event("message", topic, text))


def warn(text: str) -> None:
    send(Event("warning", "Warning", text))


@functools.lru_cache(maxsize=4096)
def warn_once(text: str) -> None:
    warn(text)


class Progress:
    """Reports progress through `total` units, starting at `done`."""

    def __init__(self, topic: str, total: int, unit: str, done: int = 0) -> None:
        self.topic, self.total, self.unit, self.done = topic, total, unit, done
        self.advance(0)

    def advance(self, count: int = 1, note: str = "") -> None:
        self.done += count
        send(Event("progress", self.topic, note, self.done, self.total, self.unit))

    def close(self) -> None:
        send(Event("finished", self.topic, "", self.done, self.total, self.unit))
