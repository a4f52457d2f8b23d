"""The thread that encodes images and retrains the model, so that labelling never waits."""

import contextlib
import threading
import time
import traceback
from collections.abc import Callable
from typing import TYPE_CHECKING

from mean_teacher_tf.base import messages
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.base.events import Event
from mean_teacher_tf.workflows.labelling.desk import Desk, Status
from mean_teacher_tf.workflows.labelling.marks import Marks

if TYPE_CHECKING:
    from mean_teacher_tf.workflows.labelling.learner import Learner

CHUNK = 128  # images that are encoded between two looks at the labels
LEAST_ENCODING_SECONDS = 5.0  # in a row, so that cached features are not taken a chunk at a time
MOST_LABELS = 3000  # the final model trains on all of them


class _Stopped(Exception):
    pass


class Background(threading.Thread):
    def __init__(self, desk: Desk, make_learner: Callable[[], "Learner"]) -> None:
        super().__init__(daemon=True)
        self.desk, self.make_learner = desk, make_learner
        self.stopping = threading.Event()
        self.learner: Learner | None = None
        self.readable: dict[str, bool] = {}  # for each path that has been encoded, or has failed
        self.trained_on: tuple[Marks, int] = {}, 0  # the answers, and how many images
        self.finished_with: Marks | None = None  # there is no more to do until these change

    def stop(self, seconds: float) -> None:
        self.stopping.set()
        self.desk.retry.set()
        self.join(seconds)

    def run(self) -> None:
        with messages.listening(self._hear), contextlib.suppress(_Stopped):
            while not self.stopping.is_set():
                try:
                    if not self._work():
                        self.desk.status = Status("ready")
                        self.stopping.wait(0.2)
                except _Stopped:
                    raise
                except Exception as error:  # the page must go on taking labels, whatever happened
                    if not isinstance(error, UserError | OSError | MemoryError):
                        traceback.print_exc()
                    self.desk.retry.clear()
                    self.desk.status = Status("failed", str(error) or type(error).__name__)
                    self.readable = {}
                    if not self.stopping.is_set():
                        self.desk.retry.wait()

    def _hear(self, event: Event) -> None:
        if self.stopping.is_set():
            raise _Stopped

    def _work(self) -> bool:
        """Do what is most needed next. It returns false if nothing is."""
        desk = self.desk
        if self.learner is None:
            desk.status = Status("starting")
            self.learner = self.make_learner()
            desk.bits = self.learner.frame.bits
        marks = desk.book.marks
        if marks is self.finished_with:
            return False
        answered = {path: mark for path, mark in marks.items() if mark.is_answered}
        labeled = sorted((path for path in answered if answered[path].label), key=desk.images.id_of)
        wanted = list(dict.fromkeys([*labeled[:MOST_LABELS], *desk.sample()]))
        waiting = [path for path in wanted if path not in self.readable]
        had_waiting, started = bool(waiting), time.monotonic()
        while waiting and time.monotonic() - started < LEAST_ENCODING_SECONDS:
            desk.status = Status("encoding", "", len(wanted) - len(waiting), len(wanted))
            chunk, waiting = waiting[:CHUNK], waiting[CHUNK:]
            good = set(self.learner.encode(chunk))
            self.readable |= {path: path in good for path in chunk}
            self._hear(Event("message"))

        paths = [path for path in wanted if self.readable.get(path)]
        if not paths and not waiting:
            raise UserError("None of the images could be read.")
        earlier_answers, earlier_count = self.trained_on
        has_grown = len(paths) >= 2 * earlier_count if waiting else len(paths) != earlier_count
        if paths and (has_grown or answered != earlier_answers):
            desk.status = Status("training")
            desk.take_advice(self.learner.advise(paths, marks))
            self.trained_on = answered, len(paths)
            return True
        self.finished_with = None if had_waiting else marks
        return had_waiting
