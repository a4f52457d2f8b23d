"""Scoring a finished run on labelled files, without the pictures that it was trained on."""

from collections.abc import Sequence

import numpy as np

from mean_teacher_tf.base import messages
from mean_teacher_tf.data import duplicates, files
from mean_teacher_tf.data.examples import UNLABELED, Problems
from mean_teacher_tf.data.tables import Entry
from mean_teacher_tf.runs.directory import Run
from mean_teacher_tf.runs.teacher import load_teacher
from mean_teacher_tf.training.scores import Scores
from mean_teacher_tf.workflows import predict


def score(run: Run, entries: Sequence[Entry], problems: Problems) -> tuple[np.ndarray, Scores]:
    """The paths of the files that count, and the scores on them."""
    known = run.digests()
    teacher = load_teacher(run)
    paths = [entry.path for entry in entries]
    found = predict.classify(teacher, run.frame(teacher.input_shape[1:]), paths, problems)
    names = np.array(paths, object)[found.readable]
    labels = files.label_ids(entries, run.classes())[found.readable]

    trained = np.concatenate([known["labeled"], known["unlabeled"]])
    if "signatures" in known:
        groups = duplicates.groups(
            np.concatenate([found.signatures, known["signatures"]]),
            np.concatenate([found.digests, trained]),
            np.concatenate([labels, known["labels"], np.full(len(known["unlabeled"]), UNLABELED)]),
        )
        groups, trained_groups = np.split(groups, [len(labels)])
        leaked = np.isin(groups, trained_groups)
    else:
        messages.say("Copies", "this run kept no signatures, so only exact ones are left out")
        groups = duplicates.groups(found.signatures, found.digests, labels)
        leaked = np.isin(groups, groups[np.isin(found.digests, trained)])
    reason = "not scored: the model was trained on this picture, or one nearly the same"
    problems += [(name, reason) for name in names[leaked]]
    return names[~leaked], Scores(found.probabilities[~leaked], labels[~leaked], groups[~leaked])
