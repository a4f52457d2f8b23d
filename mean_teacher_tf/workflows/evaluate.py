"""Scoring a finished run on labelled files, without the pictures that it was trained on."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mean_teacher_tf.base import messages, overwrite
from mean_teacher_tf.data.dataset import UNLABELED, Problems, digests_of
from mean_teacher_tf.data.dedup import near_duplicates, perceptual_hash
from mean_teacher_tf.data.records import Record
from mean_teacher_tf.data.tables import table_io
from mean_teacher_tf.evaluation.metrics import Scores
from mean_teacher_tf.runs.directory import Run
from mean_teacher_tf.tasks.interface import Task, Truth
from mean_teacher_tf.workflows import predict
from mean_teacher_tf.workflows.report import Report

MISTAKES = "mistakes.csv"


@dataclass(frozen=True)
class Evaluated:
    """The files that count, and what the model made of them."""

    task: Task
    scores: Scores
    unfamiliar_paths: list[str]
    limits: list[str]

    def write(self, folder: Path, run: Run, summary: Sequence[str], problems: Problems) -> None:
        """A page, the mistakes with the worst first, and the problems in the files."""
        table_io.write(folder / MISTAKES, *self.task.reporter.mistakes(self.scores))
        overwrite.record(folder / MISTAKES)
        table_io.write(folder / "problems.csv", ("path", "problem"), problems)
        Report(
            "How well does the model do?",
            [*summary, *self.limits],
            self.task.reporter,
            run.description().get("bits"),
            self.scores,
            unfamiliar_paths=self.unfamiliar_paths,
            problems=problems,
        ).write(folder / "report.html")


def free_folder(wanted: Path) -> Path:
    """`wanted` or, if someone has worked in its table of mistakes, that name with a number."""
    others = (wanted.with_name(f"{wanted.name}-{number}") for number in itertools.count(2))
    candidates = itertools.chain([wanted], others)
    return next(folder for folder in candidates if overwrite.is_free(folder / MISTAKES))


def score(run: Run, records: Sequence[Record], problems: Problems) -> Evaluated:
    model = predict.Model(run)
    task = model.task
    label_store = task.label_store_for(records, model.preprocessing.shape[0])
    numbers = label_store.numbers(records, task.classes)
    # The files are scored in the order that they are listed in, without those that are unreadable.
    waiting = zip((record.path for record in records), numbers, strict=True)
    batches = []
    for batch in model.answers_with_progress([record.path for record in records], problems):
        own = np.array([next(n for path, n in waiting if path == each) for each in batch.paths])
        predictions = task.predictions([batch.probabilities], own, label_store)
        known_by = digests_of(batch.pixels), perceptual_hash.of(batch.pixels)
        batches.append(
            (np.array(batch.paths, object), own, predictions, batch.unfamiliar, *known_by)
        )
    names, labels, predictions, unfamiliar, *identities = map(
        np.concatenate, zip(*batches, strict=True)
    )

    groups, leaked = _groups(run, label_store.strata(labels), *identities)
    reason = "not scored: the model was trained on this picture, or one nearly the same"
    problems += [(name, reason) for name in names[leaked]]
    truth = Truth(list(names[~leaked]), labels[~leaked], label_store, groups[~leaked])
    scores = task.scores(predictions[~leaked], truth, is_test=True)
    return Evaluated(task, scores, list(names[unfamiliar & ~leaked]), model.limits())


def _groups(
    run: Run, strata: np.ndarray, digests: np.ndarray, found_signatures: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each image's group of near-duplicates, and whether the run was trained on one of that."""
    known = run.digests()
    trained = np.concatenate([known["labeled"], known["unlabeled"]])
    if "signatures" not in known:
        if run.description()["recipe"].get("identify") == "listing":
            messages.warn("This run cannot tell its training images, so any of them are scored.")
        else:
            messages.say("Copies", "this run kept no signatures, so only exact ones are left out")
        groups = near_duplicates.groups(found_signatures, digests, strata)
        return groups, np.isin(groups, groups[np.isin(digests, trained)])
    groups = near_duplicates.groups(
        np.concatenate([found_signatures, known["signatures"]]),
        np.concatenate([digests, trained]),
        np.concatenate([strata, known["labels"], np.full(len(known["unlabeled"]), UNLABELED)]),
    )
    groups, trained_groups = np.split(groups, [len(digests)])
    return groups, np.isin(groups, trained_groups)
