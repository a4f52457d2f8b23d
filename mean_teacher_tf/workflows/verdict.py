"""Did the unlabelled images help? A run is compared with its labels-only twin, image by image."""

import dataclasses
import os
import time
from typing import Any

import numpy as np

from mean_teacher_tf import tasks
from mean_teacher_tf.base import messages
from mean_teacher_tf.base.archives import Arrays
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.examples import Data
from mean_teacher_tf.engine.devices import Devices
from mean_teacher_tf.exporting import saved_model
from mean_teacher_tf.networks import answer
from mean_teacher_tf.recipes.config import Config
from mean_teacher_tf.recipes.resolution import labels_only
from mean_teacher_tf.runs import migration
from mean_teacher_tf.runs.directory import Run
from mean_teacher_tf.runs.teacher import load_teacher
from mean_teacher_tf.tasks.interface import Task
from mean_teacher_tf.training import budget, cross_validation, loop, suspects
from mean_teacher_tf.training.cross_validation import Predicted
from mean_teacher_tf.workflows import report
from mean_teacher_tf.workflows.estimate import Estimate, never_predicted


def twin_of(config: Config, data: Data, run: Run) -> Config | None:
    """The labels-only run to compare with, where there is anything to compare."""
    if not cross_validation.has_twin(config, data):
        return None
    return dataclasses.replace(labels_only(config), run_dir=str(run.twin.path))


def train(
    config: Config, data: Data | None = None, *, verdict: bool = False, **options: Any
) -> Run:
    """Train, evaluate and export, or carry on where the same call stopped.

    With `verdict`, it goes on as the command does: the labels-only twin, the comparison and the
    report. The run's `verdict()` then has the figures. The options are those of `loop.train`.
    """
    started = time.monotonic()
    if verdict and not options.get("save", True):
        raise UserError("verdict=True names a model to ship, so it cannot go with save=False.")
    config = dataclasses.replace(config, verdict=config.verdict or verdict)
    config, hardware = loop.find_devices(config)
    data = data or migration.load_data(config)
    config = budget.fitted(config, data, hardware, started, verdict)
    run = loop.train(config, data, **options)
    if verdict and hardware.any(run.finished):
        judge(config, data, run)
    return run


def judge(config: Config, data: Data, run: Run) -> Run:
    """Train what the comparison needs, report it, and return the run to ship."""
    config, hardware = loop.find_devices(config)
    models = [(config, run)]
    if twin := twin_of(config, data, run):
        shared = config.frozen and run.twin.path.parent == run.path
        trained = loop.train(twin, data, serve=False, without_backbone=shared, topic="Labels only")
        models.append((twin, trained))
    estimates = [_estimate(*model, data, hardware) for model in models]
    if not hardware.is_chief:
        return run

    lines, record, twin_ships = _compare(config, data, tasks.for_data(data), *estimates)
    shipped, estimate = (run.twin, estimates[1]) if twin_ships else (run, estimates[0])
    export, scores, task = shipped.export / "1", estimate.scores, shipped.task()
    if twin_ships and not saved_model.is_whole(export):  # the twin is exported only when it ships
        saved_model.export_in_run(shipped, load_teacher(shipped), task)
    if scores:
        lines += scores.weak_spots(data.classes)
    if sample := shipped.sample():
        is_unlabeled = ~np.isin(sample["digests"], data.train.digests[data.train.labeled])
        lines += never_predicted(task, sample["predictions"][is_unlabeled])
    lines += task.limits()
    lines.append(f"Ship the {'labels-only model' if twin_ships else 'teacher'}: {export}")

    ship = os.path.relpath(export, run.path).replace(os.sep, "/")
    run.write("verdict.json", record | {"ship": ship})
    for i, line in enumerate(lines):
        messages.say("" if i else "Verdict", line)
    if scores:
        task.presenter.say(scores)
    _report(lines, data, shipped, estimate, sample).write(run.path / "report.html")
    messages.say("Report", str(run.path / "report.html"))
    return shipped


def _estimate(config: Config, run: Run, data: Data, hardware: Devices) -> Estimate:
    if not data.held_out:
        out_of_fold = cross_validation.of_run(config, data, run, hardware, loop.train)
        if hardware.is_chief:
            out_of_fold = out_of_fold.calibrated(run.task())
        return Estimate.from_folds(cross_validation.basis(config), data, out_of_fold)
    name = next(iter(data.held_out))
    predicted = Predicted.held_out(run, data, name) if hardware.is_chief else None
    return Estimate(f"the {name} set", predicted)


def _report(
    lines: list[str], data: Data, run: Run, estimate: Estimate, sample: Arrays
) -> report.Report:
    page = report.Report(
        "Did the unlabelled images help?",
        lines,
        run.task().presenter,
        data.bits,
        estimate.scores,
        suspects.ranked(cross_validation.stored(data, run) or Predicted.none(data)),
        problems=data.problems,
    )
    if not sample:
        return page
    position = {digest: i for i, digest in enumerate(data.train.digests.tolist())}
    images = data.train.take([position[digest] for digest in sample["digests"].tolist()])
    return dataclasses.replace(
        page,
        unlabeled_paths=list(images.names[~images.labeled]),
        unlabeled_predictions=sample["predictions"][~images.labeled],
        unfamiliar_paths=list(images.names[answer.least_familiar(sample["familiarity"])]),
    )


def _compare(
    config: Config, data: Data, task: Task, estimate: Estimate, twin: Estimate | None = None
) -> tuple[list[str], dict[str, Any], bool]:
    """The verdict in sentences and in figures, and whether the twin is the one to ship."""
    scores = estimate.scores
    if scores is None:
        figures = dict.fromkeys(["basis", *task.recorded])
        needed = {"images": 0, "labels_needed": estimate.labels_needed}
        return [estimate.why_none()], figures | needed, False

    lines = [
        f"Teacher's {task.title}: {scores.in_words()}.",
        f"That is by {estimate.basis} ({scores.counted()}). {scores.meaning(estimate.is_random)}",
    ]
    if not data.held_out:
        lines.append("That estimate held labels out; the exported model was trained on them all.")
    record: dict[str, Any] = {
        "basis": estimate.basis,
        "stands_for": scores.stands_for(estimate.is_random),
    }
    record |= {"images": len(scores), "groups": scores.group_count} | scores.as_record()
    if twin is None or twin.scores is None:
        if config.method != "supervised":
            lines.append("There are no unlabelled images, so there is nothing to compare.")
        return lines, record, False

    comparison = scores.compared_with(twin.scores)
    lines += [f"With labels only: {twin.scores.in_words()}.", comparison.in_words(task.title)]
    record |= twin.scores.as_record("labels_only_") | {"verdict": comparison.word}
    return lines, record | dataclasses.asdict(comparison), comparison.favours_twin
