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
from mean_teacher_tf.data.dataset import Splits
from mean_teacher_tf.engine.devices import Devices
from mean_teacher_tf.exporting import saved_model
from mean_teacher_tf.inference import output
from mean_teacher_tf.recipes.config import Config
from mean_teacher_tf.recipes.resolve import labels_only
from mean_teacher_tf.runs import migrations
from mean_teacher_tf.runs.directory import Run
from mean_teacher_tf.runs.teacher import load_teacher
from mean_teacher_tf.tasks.interface import Task
from mean_teacher_tf.training import cross_validation, fit, label_errors
from mean_teacher_tf.training.cross_validation import Predicted
from mean_teacher_tf.workflows import budget, report
from mean_teacher_tf.workflows.estimate import Estimate, never_predicted


def baseline_of(config: Config, data: Splits, run: Run) -> Config | None:
    """The labels-only run to compare with, where there is anything to compare."""
    if not cross_validation.has_baseline(config, data):
        return None
    return dataclasses.replace(labels_only(config), run_dir=str(run.baseline.path))


def train(
    config: Config, data: Splits | None = None, *, verdict: bool = False, **options: Any
) -> Run:
    """Train, evaluate and export, or carry on where the same call stopped.

    With `verdict`, it goes on as the command does: the labels-only twin, the comparison and the
    report. The run's `verdict()` then has the figures. The options are those of `loop.train`.
    """
    started = time.monotonic()
    if verdict and not options.get("save", True):
        raise UserError("verdict=True names a model to ship, so it cannot go with save=False.")
    config = dataclasses.replace(config, verdict=config.verdict or verdict)
    config, devices = fit.find_devices(config)
    data = data or migrations.load_stored(config)
    config = budget.fitted(config, data, devices, started, verdict)
    run = fit.train(config, data, **options)
    if verdict and devices.any(run.finished):
        judge(config, data, run)
    return run


def judge(config: Config, data: Splits, run: Run) -> Run:
    """Train what the comparison needs, report it, and return the run to ship."""
    config, devices = fit.find_devices(config)
    models = [(config, run)]
    if baseline := baseline_of(config, data, run):
        shared = config.frozen and run.baseline.path.parent == run.path
        trained = fit.train(
            baseline, data, serve=False, without_backbone=shared, topic="Labels only"
        )
        models.append((baseline, trained))
    estimates = [_estimate(*model, data, devices) for model in models]
    if not devices.is_chief:
        return run

    lines, record, baseline_ships = _compare(config, data, tasks.for_data(data), *estimates)
    shipped, estimate = (run.baseline, estimates[1]) if baseline_ships else (run, estimates[0])
    export, scores, task = shipped.export / "1", estimate.scores, shipped.task()
    if baseline_ships and not saved_model.is_whole(
        export
    ):  # the twin is exported only when it ships
        saved_model.export_in_run(shipped, load_teacher(shipped), task)
    if scores:
        lines += scores.class_warnings(data.classes)
    if sample := shipped.sample():
        is_unlabeled = ~np.isin(sample["digests"], data.train.digests[data.train.labeled])
        lines += never_predicted(task, sample["predictions"][is_unlabeled])
    lines += task.limits()
    lines.append(f"Ship the {'labels-only model' if baseline_ships else 'teacher'}: {export}")

    ship = os.path.relpath(export, run.path).replace(os.sep, "/")
    run.write("verdict.json", record | {"ship": ship})
    for i, line in enumerate(lines):
        messages.say("" if i else "Verdict", line)
    if scores:
        task.reporter.say(scores)
    _report(lines, data, shipped, estimate, sample).write(run.path / "report.html")
    messages.say("Report", str(run.path / "report.html"))
    return shipped


def _estimate(config: Config, run: Run, data: Splits, devices: Devices) -> Estimate:
    if not data.held_out:
        out_of_fold = cross_validation.of_run(config, data, run, devices, fit.train)
        if devices.is_chief:
            out_of_fold = out_of_fold.calibrated(run.task())
        return Estimate.from_folds(cross_validation.basis(config), data, out_of_fold)
    name = next(iter(data.held_out))
    predicted = Predicted.held_out(run, data, name) if devices.is_chief else None
    return Estimate(f"the {name} set", predicted)


def _report(
    lines: list[str], data: Splits, run: Run, estimate: Estimate, sample: Arrays
) -> report.Report:
    page = report.Report(
        "Did the unlabelled images help?",
        lines,
        run.task().reporter,
        data.bits,
        estimate.scores,
        label_errors.ranked(cross_validation.stored(data, run) or Predicted.none(data)),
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
        unfamiliar_paths=list(images.names[output.least_familiar(sample["familiarity"])]),
    )


def _compare(
    config: Config, data: Splits, task: Task, estimate: Estimate, baseline: Estimate | None = None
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
    if baseline is None or baseline.scores is None:
        if config.method != "supervised":
            lines.append("There are no unlabelled images, so there is nothing to compare.")
        return lines, record, False

    comparison = scores.compared_with(baseline.scores)
    lines += [f"With labels only: {baseline.scores.in_words()}.", comparison.in_words(task.title)]
    record |= baseline.scores.as_record("labels_only_") | {"verdict": comparison.word}
    return lines, record | dataclasses.asdict(comparison), comparison.favours_baseline
