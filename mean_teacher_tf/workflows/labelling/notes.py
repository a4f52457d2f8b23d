"""What the page keeps beside its table: each class's key, and the last final model."""

import contextlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mean_teacher_tf.base import atomic
from mean_teacher_tf.data.labels import class_names


class Notes:
    """None of it is a label, so a file that is lost or cannot be written stops nothing."""

    def __init__(self, table_file: Path) -> None:
        self.folder = table_file.parent
        self._file = table_file.with_name(f".{table_file.name}.page")
        self._content: dict[str, Any] = {}

    def get(self, name: str) -> Any:
        with contextlib.suppress(OSError, ValueError, TypeError):
            self._content = dict(json.loads(self._file.read_bytes()))
        return self._content.get(name)

    def set(self, name: str, value: Any) -> None:
        if self.get(name) != value:
            self._content[name] = value
            with contextlib.suppress(OSError):
                atomic.write_text(self._file, json.dumps(self._content))


def deal_keys(notes: Notes, labeled: Sequence[str], reserved: Sequence[str] = ()) -> list[str]:
    """The class of each key in turn, or an empty text. A class keeps its key while it lasts.

    One that appears just as another goes has been renamed from that, and takes over its key. A
    `reserved` tag has no label yet, and keeps its key until it has had one.
    """
    spelt = {class_names.key(name): name for name in labeled}
    slots: list[list] = notes.get("keys") or []  # a name, and whether it has had a label
    known = [class_names.key(name) for name, _ in slots]
    freed = [i for i, (_, was_used) in enumerate(slots) if was_used and known[i] not in spelt]
    free = freed + [i for i, (name, _) in enumerate(slots) if not name]
    dealt: list[list] = [
        [spelt[key], True] if key in spelt else ["", False] if i in free else slots[i]
        for i, key in enumerate(known)
    ]
    for name in (*labeled, *reserved):
        if (key := class_names.key(name)) not in known:
            known.append(key)
            place = free.pop(0) if free else len(dealt)
            dealt[place : place + 1] = [[name, key in spelt]]
    notes.set("keys", dealt)
    return [name for name, _ in dealt]


def forget_reserved_keys(notes: Notes) -> None:
    if slots := notes.get("keys"):
        notes.set("keys", [[name if was_used else "", was_used] for name, was_used in slots])
