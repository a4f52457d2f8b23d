"""A teacher's scores for people to read: on the terminal, and as one HTML page."""

import html
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from mean_teacher_tf.base import atomic, messages
from mean_teacher_tf.base.formatting import padded
from mean_teacher_tf.data.summary import MOST_CLASSES
from mean_teacher_tf.training.scores import Scores

MOST_COLUMNS = 10  # of a confusion matrix on a terminal

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; margin: 2em auto; max-width: 60em; padding: 0 1em }
table { border-collapse: collapse } th, td { padding: .25em .8em; text-align: right }
tr:first-child { border-bottom: 1px solid #999 } th:first-child { text-align: left }
figure { display: inline-block; vertical-align: top; width: 200px; margin: .5em }
figcaption { font-size: 13px; overflow-wrap: anywhere }
"""


def _percent(share: float) -> str:
    return "-" if np.isnan(share) else f"{share:.1%}"


def say(scores: Scores, classes: Sequence[str]) -> None:
    """Recall for the weakest classes, the confusion matrix if it fits, and error by confidence."""
    recall, counts = scores.recall(), scores.confusion()
    weakest = np.argsort(recall, kind="stable")  # a class with no images has NaN, and comes last
    columns = range(len(classes) if len(classes) <= MOST_COLUMNS else 0)
    heading = "".join(f"{f'as {j + 1}':>6}" for j in columns)
    messages.say("Classes", f"{'':<24}{'recall':>7}{heading}")
    for i in sorted(weakest[:MOST_CLASSES]):
        cells = "".join(f"{counts[i, j]:>6}" for j in columns)
        messages.say("", f"{padded(f'{i + 1} {classes[i]}', 24)}{_percent(recall[i]):>7}{cells}")
    thresholds, kept, errors = zip(*scores.by_confidence(), strict=True)
    messages.say("Confidence", f"{'at least':<12}" + "".join(f"{value:>8}" for value in thresholds))
    for name, row in (("images kept", kept), ("their error", errors)):
        messages.say("", f"{name:<12}" + "".join(f"{_percent(value):>8}" for value in row))


def write_page(path: Path, title: str, body: Iterable[str]) -> None:
    start = f'<!doctype html><meta charset="utf-8"><title>{title}</title><style>{_STYLE}</style>'
    atomic.write_text(path, "\n".join([start, f"<h1>{title}</h1>", *body, ""]))


def write(path: Path, summary: Sequence[str], scores: Scores, classes: Sequence[str]) -> None:
    def table(header: Sequence[str], rows: Iterable[tuple[str, str]]) -> str:
        head = "".join(f"<th>{html.escape(name)}</th>" for name in header)
        body = "".join(f"<tr><th>{html.escape(name)}</th>{cells}</tr>" for name, cells in rows)
        return f"<table><tr>{head}</tr>{body}</table>"

    def percents(*shares: float) -> str:
        return "".join(f"<td>{_percent(share)}</td>" for share in shares)

    def shaded(row: np.ndarray) -> str:
        shades = 0.6 * row / max(row.sum(), 1)
        return "".join(
            f'<td style="background:rgb(40 120 220/{shade:.2f})">{count}</td>' if count else "<td>"
            for count, shade in zip(row, shades, strict=True)
        )

    by_class = zip(classes, scores.recall(), scores.confusion(), strict=True)
    body = [
        *(f"<p>{html.escape(line)}</p>" for line in summary),
        "<h2>Recall and confusion</h2><p>Rows are true classes, and columns are predictions.</p>",
        table(
            ["class", "recall", *classes],
            ((name, percents(recall) + shaded(row)) for name, recall, row in by_class),
        ),
        "<h2>Error by confidence</h2><p>What accepting only confident predictions gives.</p>",
        table(
            ["confidence at least", "images kept", "their error"],
            ((str(least), percents(kept, error)) for least, kept, error in scores.by_confidence()),
        ),
    ]
    write_page(path, "Did the unlabelled images help?", body)
