"""The few lines that describe the data before training starts."""

import collections

import numpy as np

from mean_teacher_tf.base import messages
from mean_teacher_tf.base.formatting import padded
from mean_teacher_tf.data.examples import Data, Problems

MOST_CLASSES = 20


def describe(name: str, data: Data, per_class: bool) -> None:
    counts = data.counts()
    sizes = [f"{counts['labeled']:,} labelled", f"{counts['unlabeled']:,} unlabelled"]
    sizes += [f"{len(examples):,} {role}" for role, examples in data.held_out.items()]
    shape = "x".join(map(str, data.train.images.shape[1:]))
    messages.say("Data", f"{name}: {', '.join(sizes)}; {counts['classes']} classes; {shape}")
    if not per_class:
        return
    columns = {
        role: np.bincount(examples.labels[examples.labeled], minlength=len(data.classes))
        for role, examples in ({"labelled": data.train} | data.held_out).items()
    }
    shown = np.sort(np.argsort(columns["labelled"], kind="stable")[:MOST_CLASSES])
    messages.say("", padded("class", 24) + "".join(f"{role:>11}" for role in columns))
    for label in shown:
        cells = "".join(f"{column[label]:>11,}" for column in columns.values())
        messages.say("", padded(data.classes[label], 24) + cells)
    if more := len(data.classes) - len(shown):
        messages.say("", f"and {more} more classes, none with fewer labels")


def warn_of(problems: Problems) -> None:
    for path, problem in problems:
        messages.warn(f"{path}: {problem}.")


def count_problems(problems: Problems) -> str:
    """Such as "2 skipped, 1 duplicate"."""
    kinds = collections.Counter(problem.partition(":")[0] for _, problem in problems)
    return ", ".join(f"{count:,} {kind}" for kind, count in kinds.items())
