"""The thread that encodes images and retrains the model, so that labelling never waits."""

import contextlib
import threading
import time
import traceback
from collections.abc import Callable
from typing import TYPE_CHECKING

from mean_teacher_tf.base import messages
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.base.messages.events import Event
from mean_teacher_tf.workflows.labelling.annotations import Annotations
from mean_teacher_tf.workflows.labelling.session import Session, Status
from mean_teacher_tf.workflows.labelling.upgrade import Upgrade

if TYPE_CHECKING:
    from mean_teacher_tf.workflows.labelling.learner import Learner

CHUNK = 128  # images that are encoded between two checks for new labels
MIN_ENCODING_SECONDS = 5.0  # in a row, so that cached features are not taken a chunk at a time
MAX_LABELS = 3000  # the final model trains on all of them


class _Stopped(Exception):
    pass


class Background(threading.Thread):
    def __init__(self, session: Session, make_learner: Callable[[], Learner]) -> None:
        super().__init__(daemon=True)
        self.session, self.make_learner = session, make_learner
        self.stopping = threading.Event()
        self.learner: Learner | None = None
        self.upgrade: Upgrade | None = None
        self.readable: dict[str, bool] = {}  # for each path that has been encoded, or has failed
        self.trained_on: tuple[Annotations, int] = {}, 0  # the answers, and how many images
        self.finished_with: Annotations | None = None  # there is no more to do until these change

    def stop(self, seconds: float) -> None:
        self.stopping.set()
        self.session.retry.set()
        self.join(seconds)

    def run(self) -> None:
        with messages.listening(self._stop_if_asked), contextlib.suppress(_Stopped):
            while not self.stopping.is_set():
                try:
                    if not self._work():
                        self.session.status = Status("ready")
                        self.stopping.wait(0.2)
                except _Stopped:
                    raise
                except Exception as error:  # the page must go on taking labels, whatever happened
                    if not isinstance(error, UserError | OSError | MemoryError):
                        traceback.print_exc()
                    self.session.retry.clear()
                    self.session.status = Status("failed", str(error) or type(error).__name__)
                    self.readable = {}
                    if not self.stopping.is_set():
                        self.session.retry.wait()

    def _stop_if_asked(self, event: Event) -> None:
        if self.stopping.is_set():
            raise _Stopped

    def _work(self) -> bool:
        """Do what is most needed next. It returns false if nothing is."""
        session = self.session
        if self.learner is None:
            session.status = Status("starting")
            self.learner = self.make_learner()
            if quicker := self.learner.quicker():
                self.learner, self.upgrade = quicker, Upgrade(self.learner)
            session.bits = self.learner.preprocessing.bits
        annotations = session.store.annotations
        if annotations is self.finished_with:
            return self._work_on_upgrade()
        answered = {path: each for path, each in annotations.items() if each.is_answered}
        labeled = sorted((p for p in answered if answered[p].label), key=session.images.id_of)
        wanted = list(dict.fromkeys([*labeled[:MAX_LABELS], *session.sample()]))
        waiting = [path for path in wanted if path not in self.readable]
        had_waiting, started = bool(waiting), time.monotonic()
        while waiting and time.monotonic() - started < MIN_ENCODING_SECONDS:
            session.status = Status("encoding", "", len(wanted) - len(waiting), len(wanted))
            chunk, waiting = waiting[:CHUNK], waiting[CHUNK:]
            good = set(self.learner.encode(chunk))
            self.readable |= {path: path in good for path in chunk}
            session.images.readable |= {path: path in good for path in chunk}
            self._stop_if_asked(Event("message"))

        paths = [path for path in wanted if self.readable.get(path)]
        if not paths and not waiting:
            raise UserError("None of the images could be read.")
        earlier_answers, earlier_count = self.trained_on
        has_grown = len(paths) >= 2 * earlier_count if waiting else len(paths) != earlier_count
        if paths and (has_grown or answered != earlier_answers):
            session.status = Status("training")
            session.set_suggestions(self.learner.suggest(paths, annotations))
            self.trained_on = answered, len(paths)
            return True
        self.finished_with = None if had_waiting else annotations
        return had_waiting

    def _work_on_upgrade(self) -> bool:
        if (upgrade := self.upgrade) is None:
            return False
        if upgrade.ident is None:
            upgrade.start()
        if not upgrade.is_downloaded:
            return False
        if upgrade.has_caught_up([path for path in self.readable if self.readable[path]]):
            self.learner, self.upgrade = upgrade.learner, None
            self.trained_on, self.finished_with = ({}, 0), None
        return True
