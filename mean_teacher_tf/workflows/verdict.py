"""Did the unlabelled images help? A run is compared with its labels-only twin, image by image."""

import dataclasses
import math
import os
import shutil
from dataclasses import dataclass

import numpy as np

from mean_teacher_tf.base import messages
from mean_teacher_tf.data.examples import Data
from mean_teacher_tf.exporting import saved_model
from mean_teacher_tf.recipes.config import Config
from mean_teacher_tf.recipes.resolution import labels_only
from mean_teacher_tf.runs.directory import Run
from mean_teacher_tf.runs.teacher import load_teacher
from mean_teacher_tf.training import loop
from mean_teacher_tf.training.scores import Scores
from mean_teacher_tf.workflows import cross_validation, report


@dataclass(frozen=True)
class Comparison:
    """The teacher's error minus the twin's, and the 95% interval of that difference."""

    difference: float
    low: float
    high: float

    @classmethod
    def of(cls, wrong: np.ndarray, twin_wrong: np.ndarray) -> "Comparison":
        """Agresti and Min's interval for paired proportions, which holds for few images too."""
        worse, better = int((wrong & ~twin_wrong).sum()), int((twin_wrong & ~wrong).sum())
        n = len(wrong) + 2
        margin = 1.96 * math.sqrt(worse + better + 1 - (worse - better) ** 2 / n) / n
        centre = (worse - better) / n
        return cls((worse - better) / len(wrong), max(centre - margin, -1), min(centre + margin, 1))

    @property
    def word(self) -> str:
        return "helped" if self.high < 0 else "hurt" if self.low > 0 else "can't tell"


def twin_of(config: Config, data: Data) -> Config | None:
    """The labels-only run to compare with, where there is anything to compare."""
    if config.method == "supervised" or data.train.labeled.all():
        return None
    beside = config.run_dir and f"{os.path.abspath(config.run_dir)}-labels-only"
    return dataclasses.replace(labels_only(config), run_dir=beside)


def judge(config: Config, data: Data, run: Run) -> Run:
    """Train what the comparison needs, report it, and return the run to ship."""
    is_chief = loop.find_devices(config)[1].is_chief
    configs, runs = [config], [run]
    if twin := twin_of(config, data):
        configs.append(twin)
        runs.append(loop.train(twin, data, serve=False, topic="Labels only"))

    if data.held_out:
        name, examples = next(iter(data.held_out.items()))
        basis = f"the {name} set"
        scores = [Scores(each.probabilities(name), examples.labels) for each in runs if is_chief]
    else:
        basis, scores = cross_validation.estimate(configs, data, run)
    if not is_chief:
        return run
    if not scores:
        messages.say(
            "Verdict", "none: too few unlike labelled images to hold any out. Give --test."
        )
        return run

    labels = scores[0].labels
    record = {"basis": basis, "images": len(labels), "error": scores[0].error}
    lines = [f"Teacher's error: {scores[0].error:.1%}, by {basis} ({len(labels):,} images)."]
    if not data.held_out:
        lines.append("That estimate held labels out; the exported model was trained on them all.")
    shipped = 0
    if twin:
        comparison = Comparison.of(scores[0].wrong, scores[1].wrong)
        shipped = int(comparison.word == "hurt")
        record |= {"verdict": comparison.word, "labels_only_error": scores[1].error}
        record |= dataclasses.asdict(comparison)
        lines.append(_sentence(comparison, scores[1].error))
    elif config.method != "supervised":
        lines.append("There are no unlabelled images, so there is nothing to compare.")
    export = runs[shipped].export / "1"
    if shipped and not saved_model.is_whole(export):  # the twin is exported only when it ships
        shutil.rmtree(export, ignore_errors=True)
        model = load_teacher(runs[shipped])
        saved_model.publish(model, data.classes, config.framing, export.parent, version=1)
    lines.append(f"Ship the {'labels-only model' if shipped else 'teacher'}: {export}")

    run.write("verdict.json", record | {"ship": os.path.relpath(export, run.path)})
    report.write(run.path / "report.html", lines, scores[shipped], data.classes)
    for i, line in enumerate(lines):
        messages.say("" if i else "Verdict", line)
    report.say(scores[shipped], data.classes)
    messages.say("Report", str(run.path / "report.html"))
    return runs[shipped]


def _sentence(comparison: Comparison, twin_error: float) -> str:
    outcome = {
        "helped": "The unlabelled images helped",
        "hurt": "The unlabelled images hurt",
        "can't tell": "We can't tell whether the unlabelled images helped",
    }[comparison.word]
    difference, low, high = (f"{100 * value:+.1f}" for value in dataclasses.astuple(comparison))
    return (
        f"{outcome}: {difference} points against {twin_error:.1%} with labels only "
        f"(95% interval {low} to {high})."
    )
