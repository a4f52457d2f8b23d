"""Scoring a finished run on labelled files, without the pictures that it was trained on."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mean_teacher_tf.base import messages, replaceable
from mean_teacher_tf.data import duplicates, files, sheets
from mean_teacher_tf.data.examples import UNLABELED, Problems
from mean_teacher_tf.data.tables import Entry
from mean_teacher_tf.runs.directory import Run
from mean_teacher_tf.runs.teacher import load_teacher
from mean_teacher_tf.training.scores import Scores
from mean_teacher_tf.workflows import predict
from mean_teacher_tf.workflows.report import Report

MISTAKES = "mistakes.csv"


@dataclass(frozen=True)
class Evaluated:
    """The files that count, and what the model made of them."""

    paths: np.ndarray
    scores: Scores
    unfamiliar: np.ndarray
    limits: list[str]

    def write(self, folder: Path, run: Run, summary: Sequence[str], problems: Problems) -> None:
        """A page, the mistakes with the surest first, and the problems in the files."""
        scores, classes = self.scores, run.classes()
        confidence, predicted = scores.probabilities.max(1), scores.predicted
        wrong = np.flatnonzero(scores.wrong)
        rows = [
            (
                self.paths[i],
                classes[scores.labels[i]],
                classes[predicted[i]],
                round(float(confidence[i]), 6),
            )
            for i in wrong[np.argsort(-confidence[wrong], kind="stable")]
        ]
        header = "path", "label", "predicted", "confidence"
        sheets.write(folder / MISTAKES, header, rows)
        replaceable.record(folder / MISTAKES)
        sheets.write(folder / "problems.csv", ("path", "problem"), problems)
        Report(
            "How well does the model do?",
            [*summary, *self.limits],
            classes,
            run.description().get("bits"),
            scores,
            list(self.paths),
            unfamiliar_paths=list(self.paths[self.unfamiliar]),
            problems=problems,
        ).write(folder / "report.html")


def free_folder(wanted: Path) -> Path:
    """`wanted` or, if someone has worked in its table of mistakes, that name with a number."""
    others = (wanted.with_name(f"{wanted.name}-{number}") for number in itertools.count(2))
    candidates = itertools.chain([wanted], others)
    return next(folder for folder in candidates if replaceable.is_free(folder / MISTAKES))


def score(run: Run, entries: Sequence[Entry], problems: Problems) -> Evaluated:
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
    scores = Scores(found.probabilities[~leaked], labels[~leaked], groups[~leaked])
    return Evaluated(names[~leaked], scores, found.unfamiliar[~leaked], predict.limits_of(teacher))
