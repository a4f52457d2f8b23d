"""Tables on a terminal."""

import numpy as np

from mean_teacher_tf.base import messages
from mean_teacher_tf.base.formatting import padded
from mean_teacher_tf.reporting.content import Table

MAX_ROWS = 20


def say_table(topic: str, table: Table, values: np.ndarray | None = None) -> None:
    """Of a table with many classes, only the rows with the lowest `values` are shown."""
    shown = range(len(table.rows)) if values is None else np.argsort(values, kind="stable")
    lines = [table.header, *(table.rows[i] for i in sorted(shown[:MAX_ROWS]))]
    widths = [max(map(len, column)) + 2 for column in zip(*lines, strict=True)]
    for i, (name, *cells) in enumerate(lines):
        line = padded(name, min(widths[0], 24)) + "".join(
            map(str.rjust, cells, widths[1:], strict=True)
        )
        messages.say("" if i else topic, line)
    if len(table.rows) > MAX_ROWS:
        messages.say("", f"and {len(table.rows) - MAX_ROWS} more classes, none lower")
