"""Scoring a finished run on labelled files, without the images that it was trained on."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mean_teacher_tf.base import messages, overwrite
from mean_teacher_tf.data.dataset import digests_of
from mean_teacher_tf.data.dedup import near_duplicates, perceptual_hash
from mean_teacher_tf.data.labels.class_names import UNLABELED
from mean_teacher_tf.data.problems import Problem, Problems
from mean_teacher_tf.data.records import Record
from mean_teacher_tf.data.tables import table_io
from mean_teacher_tf.evaluation.metrics import Scores
from mean_teacher_tf.recipes.registry import TASKS
from mean_teacher_tf.reporting import html
from mean_teacher_tf.reporting.content import Page
from mean_teacher_tf.runs.directory import Run
from mean_teacher_tf.tasks.interface import GroundTruth
from mean_teacher_tf.workflows import report
from mean_teacher_tf.workflows.predict import Classifier

MISTAKES = "mistakes.csv"


@dataclass(frozen=True)
class Evaluated:
    classifier: Classifier
    scores: Scores
    unfamiliar_paths: list[str]

    def write(self, folder: Path, summary: Sequence[str], problems: Problems) -> None:
        """Write the report, the mistakes with the worst first, and the problems in the files."""
        reporter = self.classifier.task.reporter
        with overwrite.writing(folder / MISTAKES) as partial:
            table_io.write(partial, *reporter.mistakes(self.scores))
        table_io.write_problems(folder / "problems.csv", problems)
        sections = reporter.sections(self.scores)
        sections.append(report.mistakes_explained(reporter, self.scores, lambda: self.classifier))
        sections += [report.unfamiliar(self.unfamiliar_paths), report.problems(problems)]
        page = Page("How well does the model do?", [*summary, *self.classifier.limits], sections)
        html.write(folder / "report.html", page, self.classifier.preprocessing.bits)


def free_folder(wanted: Path) -> Path:
    """`wanted` or, if someone has worked in its table of mistakes, that name with a number."""
    others = (wanted.with_name(f"{wanted.name}-{number}") for number in itertools.count(2))
    candidates = itertools.chain([wanted], others)
    return next(folder for folder in candidates if overwrite.is_free(folder / MISTAKES))


def score(run: Run, records: Sequence[Record], problems: Problems) -> Evaluated:
    classifier, paths = Classifier(run), [record.path for record in records]
    task, store_class = classifier.task, TASKS[classifier.task_name].label_store.load()
    store = store_class.restore(run.description(), records, classifier.preprocessing.shape[0])
    # The batches keep the order of the records, without the files that cannot be read.
    waiting, batches = zip(paths, store.ids(records), strict=True), []
    for some, pixels, outputs in classifier.predict_files(paths, problems):
        ids = np.array([next(label for path, label in waiting if path == each) for each in some])
        predictions = task.predictions([outputs.for_scoring], ids, store)
        hashes = digests_of(pixels), perceptual_hash.of(pixels)
        batches.append((np.array(some, object), ids, predictions, outputs.unfamiliar, *hashes))
    columns = map(np.concatenate, zip(*batches, strict=True))
    names, labels, predictions, unfamiliar, *identities = columns
    duplicates, leaked = _duplicates(run, store.strata(labels), *identities)
    named = {record.path: record.group for record in records if record.group}
    groups = near_duplicates.union(np.array([named.get(name, name) for name in names]), duplicates)
    reason = "the model was trained on this image, or on a near-duplicate"
    problems += [Problem(name, "not scored", reason) for name in names[leaked]]
    truth = GroundTruth(
        list(names[~leaked]), labels[~leaked], store, groups[~leaked], duplicates[~leaked]
    )
    scores = task.scores(predictions[~leaked], truth, is_test=True)
    return Evaluated(classifier, scores, list(names[unfamiliar & ~leaked]))


def _duplicates(
    run: Run, strata: np.ndarray, digests: np.ndarray, hashes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each image's group of near-duplicates, and whether the run was trained on one of that."""
    known = run.digests()
    trained = np.concatenate([known["labeled"], known["unlabeled"]])
    if "signatures" not in known:
        if run.recipe()["identify"] == "listing":
            messages.warn("With --identify=listing, training images cannot be left out of --test.")
        else:
            messages.say("Duplicates", "this run kept no perceptual hashes to find near ones")
        groups = near_duplicates.groups(hashes, digests, strata)
        return groups, np.isin(groups, groups[np.isin(digests, trained)])
    groups = near_duplicates.groups(
        np.concatenate([hashes, known["signatures"]]),
        np.concatenate([digests, trained]),
        np.concatenate([strata, known["labels"], np.full(len(known["unlabeled"]), UNLABELED)]),
    )
    groups, trained_groups = np.split(groups, [len(digests)])
    return groups, np.isin(groups, trained_groups)
