"""Messages and progress as records, which a terminal, a page or another process can show."""

import dataclasses
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Event:
    """One message, or the state of one piece of work.

    A piece of work sends "progress" when it starts and as it goes, and then "finished". Only
    those two kinds fill in `done`, `total` and `unit`. The `train` command's last event is either
    an "error", or "done" with the run's path as its text.
    """

    kind: Literal["message", "warning", "error", "progress", "finished", "done"]
    topic: str = ""
    text: str = ""
    done: int = 0
    total: int = 0
    unit: str = ""

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self))

    @classmethod
    def from_json(cls, line: str) -> Event:
        return cls(**json.loads(line))


Listener = Callable[[Event], None]

# With this set in its environment, a command prints each event as one line of JSON.
AS_JSON = "MEAN_TEACHER_JSON_EVENTS"
