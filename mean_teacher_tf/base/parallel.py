"""Decoding on every core, within a bound on memory."""

import collections
import functools
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

import joblib

MAX_THREADS = 16
QUICK_SECONDS, MAX_SURPLUS_SECONDS = 0.0005, 0.1


class Budget:
    """A weighted semaphore: threads borrow from a total, and wait while it is used up."""

    def __init__(self, total: int) -> None:
        self.total = self.left = total
        self.changed = threading.Condition()

    @contextmanager
    def borrowed(self, amount: int) -> Iterator[None]:
        """A request for more than the total takes all of it, and so runs alone."""
        amount = min(amount, self.total)
        with self.changed:
            self.changed.wait_for(lambda: self.left >= amount)
            self.left -= amount
        try:
            yield
        finally:
            with self.changed:
                self.left += amount
                self.changed.notify_all()


@functools.cache
def _thread_count() -> int:
    return min(joblib.cpu_count(), MAX_THREADS)  # it heeds affinity and a container's quota


def in_order[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """`function` of each item, computed only a little ahead of the consumer."""
    items = iter(items)
    yield from _while_quick(function, items)
    threads = _thread_count()
    ahead: collections.deque[Future] = collections.deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            ahead.append(pool.submit(function, item))
            if len(ahead) > 4 * threads:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()


def _while_quick[Item, Result](
    function: Callable[[Item], Result], items: Iterator[Item]
) -> Iterator[Result]:
    """Short calls mostly hold Python's lock, so threads would only slow them down."""
    surplus = 0.0  # seconds, of the latest calls over quick ones
    for item in items:
        started = time.perf_counter()
        result = function(item)
        surplus = max(0.0, surplus + time.perf_counter() - started - QUICK_SECONDS)
        yield result
        if surplus > MAX_SURPLUS_SECONDS:
            return
