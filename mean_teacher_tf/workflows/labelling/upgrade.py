"""Moving the page from its quick backbone to all of them, in time that it would spend idle."""

import contextlib
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

from mean_teacher_tf.base import messages
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.base.messages.console import Console
from mean_teacher_tf.base.messages.events import Event

if TYPE_CHECKING:
    from mean_teacher_tf.workflows.labelling.learner import Learner

CHUNK = 16  # images, which is a few seconds' wait at most for new labels


def _say_only_messages(event: Event) -> None:
    """The terminal gets the download's size, and no progress bar."""
    if event.kind == "message":
        Console()(event)


class Upgrade(threading.Thread):
    """The thread only downloads. If that fails, the page keeps its quick backbone."""

    def __init__(self, learner: Learner) -> None:
        super().__init__(daemon=True)
        self.learner, self.encoded = learner, set[str]()
        self.is_downloaded = False

    def run(self) -> None:
        with messages.listening(_say_only_messages), contextlib.suppress(UserError, OSError):
            self.learner.download()
            self.is_downloaded = True

    def has_caught_up(self, paths: Sequence[str]) -> bool:
        """Encode a few more of these images, and say whether that was all."""
        waiting = [path for path in paths if path not in self.encoded]
        self.learner.encode(waiting[:CHUNK])
        self.encoded.update(waiting[:CHUNK])
        return len(waiting) <= CHUNK
