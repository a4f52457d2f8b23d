"""The few lines that describe the data before training starts."""

import collections
from collections.abc import Sequence

import numpy as np

from mean_teacher_tf.base import messages
from mean_teacher_tf.base.formatting import padded
from mean_teacher_tf.data.dataset import Problems, Splits
from mean_teacher_tf.recipes.registry import TASKS

MAX_CLASSES = 20


def describe(name: str, data: Splits, per_class: bool) -> None:
    counts = data.counts()
    sizes = [f"{counts['labeled']:,} labelled", f"{counts['unlabeled']:,} unlabelled"]
    sizes += [f"{len(examples):,} {role}" for role, examples in data.held_out.items()]
    shape = "x".join(map(str, data.train.images.shape[1:]))
    messages.say("Splits", f"{name}: {', '.join(sizes)}; {counts['classes']} classes; {shape}")
    if not per_class:
        return
    messages.say("Task", f"{data.label_store.task}: {TASKS[data.label_store.task].in_words}")
    columns = {
        role: data.label_store.counts(examples.labels, len(data.classes))
        for role, examples in ({"labelled": data.train} | data.held_out).items()
    }
    rows = [
        [name, *(f"{column[label]:,}" for column in columns.values())]
        for label, name in enumerate(data.classes)
    ]
    say_table("", list(columns), rows, np.argsort(columns["labelled"], kind="stable"))


def say_table(
    topic: str, columns: Sequence[str], rows: Sequence[Sequence[str]], lowest_first: np.ndarray
) -> None:
    """Each row starts with a class's name. Of many classes, only the lowest are shown."""
    shown = np.sort(lowest_first[:MAX_CLASSES])
    for i, (name, *cells) in enumerate([["class", *columns], *(rows[label] for label in shown)]):
        line = padded(name, 24) + "".join(f"{cell:>11}" for cell in cells)
        messages.say("" if i else topic, line)
    if more := len(rows) - len(shown):
        messages.say("", f"and {more} more classes, none lower")


def warn_of(problems: Problems) -> None:
    for path, problem in problems:
        messages.warn(f"{path}: {problem}.")


def count_problems(problems: Problems) -> str:
    """Such as "2 skipped, 1 duplicate"."""
    kinds = collections.Counter(problem.partition(":")[0] for _, problem in problems)
    return ", ".join(f"{count:,} {kind}" for kind, count in kinds.items())
