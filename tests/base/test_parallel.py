"""Running a function over many items, in threads where that pays."""

import threading

import pytest

from mean_teacher_tf.base import parallel


@pytest.mark.parametrize(("quick_seconds", "in_this_thread"), [(100.0, 50), (-0.04, 3)])
def test_items_keep_their_order_and_only_slow_calls_go_to_threads(
    quick_seconds, in_this_thread, monkeypatch
):
    monkeypatch.setattr(parallel, "QUICK_SECONDS", quick_seconds)
    items, threads = zip(
        *parallel.in_order(lambda i: (i, threading.get_ident()), range(50)), strict=True
    )
    assert items == tuple(range(50))
    assert 1 <= threads.count(threading.get_ident()) <= in_this_thread
    assert (threads[-1] == threading.get_ident()) == (in_this_thread == 50)
