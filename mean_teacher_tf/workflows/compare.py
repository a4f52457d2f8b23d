"""The verdict: a run is compared with its labels-only baseline, and with any frozen start."""

import dataclasses
import os
from collections.abc import Sequence
from contextlib import closing
from typing import Any

import numpy as np

from mean_teacher_tf.base import messages
from mean_teacher_tf.data.dataset import Splits
from mean_teacher_tf.data.tables import table_io
from mean_teacher_tf.exporting import saved_model
from mean_teacher_tf.inference.out_of_distribution import least_familiar
from mean_teacher_tf.reporting import html
from mean_teacher_tf.reporting.content import Page, Section
from mean_teacher_tf.runs.directory import MODEL_TITLES, Run
from mean_teacher_tf.runs.teacher import load_task, load_teacher
from mean_teacher_tf.tasks.interface import SuspectLabel, Task
from mean_teacher_tf.training.callbacks.tensorboard import TensorBoardWriter
from mean_teacher_tf.training.predictions import ScoredSet
from mean_teacher_tf.workflows import advice, report
from mean_teacher_tf.workflows.estimate import Estimate, never_predicted
from mean_teacher_tf.workflows.plan import PlannedRun
from mean_teacher_tf.workflows.predict import Classifier
from mean_teacher_tf.workflows.unlike import Unlike

MODEL_OF_ROLE = {"main": "teacher", "baseline": "labels_only", "frozen": "frozen"}


def write_verdict(runs: Sequence[PlannedRun]) -> Run:
    """Write verdict.json and report.html for a finished plan, and return the run to ship."""
    run, splits, task = runs[0].run, runs[0].splits, load_task(runs[0].run)
    estimates = {MODEL_OF_ROLE[each.role]: _estimate(each) for each in runs}
    lines, verdict, choice = _compare(
        runs[0], task, estimates["teacher"], estimates.get("labels_only")
    )
    if "frozen" in estimates:
        more_lines, more_verdict, choice = _against_frozen_start(task, estimates, choice)
        lines, verdict = lines + more_lines, verdict | more_verdict
    shipped, scores = run.model(choice), estimates[choice].scores
    export, task = shipped.export / "1", load_task(shipped)
    if shipped != run and not saved_model.is_intact(export):  # it is exported only to ship
        saved_model.export_in_run(shipped, load_teacher(shipped), task)

    out_of_fold = ScoredSet.stored_folds(shipped, splits.train)
    sample_warnings, sample_sections = _about_training_sample(shipped, splits, task)
    lines += scores.class_warnings(splits.classes) if scores else []
    unlike = Unlike.of(run, splits.train)
    lines += [*unlike.sentences(), *sample_warnings, *task.limits()]
    lines.append(f"Ship the {MODEL_TITLES[choice]}: {export}")
    ship = os.path.relpath(export, run.path).replace(os.sep, "/")
    if not (run.has_verdict or splits.held_out):
        for each in runs:
            _log_estimate(each, estimates[MODEL_OF_ROLE[each.role]], task)
    run.write("verdict.json", verdict | {"ship": ship, "summary": lines})
    _say("Verdict", lines)
    title, sections = MODEL_TITLES[choice], []
    if scores:
        if shipped != run:
            messages.say("", f"These are the {title}'s:")
        task.reporter.say(scores)
        sections = [
            each._replace(title=f"{each.title}: the {title}")
            for each in task.reporter.sections(scores)
        ]
        explained = report.mistakes_explained(task.reporter, scores, lambda: Classifier(shipped))
        sections.append(explained)
        table_io.write_unless_edited(run.path / "mistakes.csv", *task.reporter.mistakes(scores))

    suspects = out_of_fold.suspects() if out_of_fold else []
    if suspects and shipped != run:
        table_io.write_unless_edited(run.path / "suspects.csv", SuspectLabel._fields, suspects)
    opening = [
        Section(
            "What to try next", "", steps=list(advice.steps(runs[0], scores, suspects, unlike))
        ),
        Section("Did the unlabelled images help?", "", paragraphs=lines[:-1]),
    ]
    sections += [report.suspects(suspects), report.unlike(unlike.paths), *sample_sections]
    summary = [_what_was_run(runs[0]), _how_good(title, task, estimates[choice]), lines[-1]]
    heading = f"A model for {os.path.basename(runs[0].config.data.dataset)}"
    page = Page(heading, summary, [*opening, *sections, report.problems(splits.problems)])
    html.write(run.report_file, page, splits.preprocessing.bits)
    messages.say("Report", str(run.report_file))
    return shipped


def _what_was_run(main: PlannedRun) -> str:
    config, counts = main.config, main.splits.counts()
    return (
        f"The {config.preset} recipe was trained for {config.data.task} into {counts['classes']:,} "
        f"classes, on {counts['labeled']:,} labelled and {counts['unlabeled']:,} unlabelled images."
    )


def _how_good(model: str, task: Task, estimate: Estimate) -> str:
    if estimate.scores is None:
        return estimate.why_none()
    return f"By {estimate.basis}, the {model}'s {task.title} is {estimate.scores.describe()}."


def _log_estimate(planned: PlannedRun, estimate: Estimate, task: Task) -> None:
    """With no held-out set, TensorBoard has no other score."""
    if scores := estimate.scores:
        step = planned.config.optimization.steps
        with closing(TensorBoardWriter(planned.run.tensorboard)) as writer:
            writer.scalars(step, {f"final/cross_validated_{task.metric}": scores.value})
            writer.charts(step, "cross_validated", task.reporter.charts(scores))


def say_without_verdict(runs: Sequence[PlannedRun]) -> None:
    """Only whether fine-tuning improved on where it began, and which images were left out."""
    lines: list[str] = []
    if "frozen" in (each.role for each in runs):
        estimates = {MODEL_OF_ROLE[each.role]: _estimate(each) for each in runs}
        lines, _, choice = _against_frozen_start(load_task(runs[0].run), estimates, "teacher")
        if choice == "frozen":
            lines.append("To predict with the frozen start, or export it, give --model=frozen.")
    elif runs[0].start and runs[0].wanted.teacher and not runs[0].splits.held_out:
        lines = [
            "With no verdict and no held-out set, it is not known whether fine-tuning improved on "
            "the frozen start. A short run can end worse than it began."
        ]
    _say("Compared", lines)
    _say("Left out", Unlike.of(runs[0].run, runs[0].splits.train).sentences())


def _say(topic: str, lines: Sequence[str]) -> None:
    for i, line in enumerate(lines):
        messages.say("" if i else topic, line)


def _estimate(planned: PlannedRun) -> Estimate:
    run, splits = planned.run, planned.splits
    if name := next(iter(splits.held_out), None):
        return Estimate(f"the {name} set", ScoredSet.held_out(run, splits, name))
    out_of_fold = ScoredSet.stored_folds(run, splits.train) or ScoredSet.of_folds(splits.train)
    basis = "one held-out fold" if planned.fold_role == "fold" else "cross-validation"
    return Estimate.from_folds(basis, splits, out_of_fold.calibrated(load_task(run)))


def _about_training_sample(run: Run, splits: Splits, task: Task) -> tuple[list[str], list[Section]]:
    if not (sample := run.sample()):
        return [], []
    position = {digest: i for i, digest in enumerate(splits.train.digests.tolist())}
    images = splits.train.take([position[digest] for digest in sample["digests"].tolist()])
    predictions: np.ndarray = sample["predictions"][~images.labeled]
    return never_predicted(task, predictions), [
        report.unlabeled(task.reporter, list(images.names[~images.labeled]), predictions),
        report.unfamiliar(list(images.names[least_familiar(sample["familiarity"])])),
    ]


def _compare(
    main: PlannedRun, task: Task, estimate: Estimate, baseline: Estimate | None
) -> tuple[list[str], dict[str, Any], str]:
    """The verdict in sentences and for verdict.json, and the name of the better model."""
    scores = estimate.scores
    if scores is None:
        nulls = dict.fromkeys(["basis", *task.verdict_keys])
        needed = {"images": 0, "labels_needed": estimate.labels_needed}
        return [estimate.why_none()], nulls | needed, "teacher"
    meaning = scores.interpretation(estimate.is_random)
    lines = [
        f"Teacher's {task.title}: {scores.describe()}.",
        f"That is by {estimate.basis} ({scores.size_text()}). {meaning}",
    ]
    if estimate.scenes:
        lines.append(
            f"Photos of a class that look alike were held out together, as {estimate.scenes:,} "
            "scenes. --group_column=none turns that off."
        )
    if not main.splits.held_out:
        lines.append("That estimate held labels out; the exported model was trained on them all.")
    verdict: Any = {
        "basis": estimate.basis,
        "stands_for": scores.estimated_metric(estimate.is_random),
    }
    verdict |= {"images": len(scores), "groups": scores.group_count, "scenes": estimate.scenes}
    verdict |= scores.as_dict()
    if baseline is None or baseline.scores is None:
        if main.config.algorithm.entry.uses_unlabeled:
            lines.append("There are no unlabelled images, so there is no baseline.")
        return lines, verdict, "teacher"
    comparison = scores.compared_with(baseline.scores)
    length = main.config.optimization.baseline_length
    steps = "" if length == 1 else f", for {length:.0%} of the steps"
    lines.append(f"With labels only{steps}: {baseline.scores.describe()}.")
    lines.append(comparison.describe(task.title))
    verdict |= baseline.scores.as_dict("labels_only_") | {"verdict": comparison.word}
    choice = "labels_only" if comparison.favours_baseline else "teacher"
    return lines, verdict | dataclasses.asdict(comparison), choice


def _against_frozen_start(
    task: Task, estimates: dict[str, Estimate], choice: str
) -> tuple[list[str], dict[str, Any], str]:
    """Like `_compare`, between the fine-tuned model `choice` and the frozen start."""
    start = estimates["frozen"]
    before, after = start.shared_with(estimates[choice]), estimates[choice].shared_with(start)
    if before is None or after is None:
        return ["So it is not known whether fine-tuning improved on the frozen start."], {}, choice
    is_worse = after.gap_to_perfect > before.gap_to_perfect
    outcome = "Fine-tuning made it worse" if is_worse else "After fine-tuning"
    change = after.compared_with(before).change
    lines = [
        f"The frozen start, on the same images: {before.describe()}.",
        f"{outcome}: the {MODEL_TITLES[choice]}'s {task.title} is {change}.",
    ]
    return lines, before.as_dict("frozen_"), "frozen" if is_worse else choice
