"""Train a classifier on a few labelled and many unlabelled images, and export the teacher.

  mean-teacher train                                      digits with 50 labels, in a minute
  mean-teacher train --dataset=cifar10 --labels=4000      the paper's recipe
  mean-teacher train --dataset=photos/labeled --unlabeled=photos/rest
  mean-teacher train --dataset=cells                      segmentation, from images/ and masks/

The data set, label count and method pick a recipe. --preset picks another, and the flags below
beat both. --flagfile=FILE reads flags from a file. The same command again carries on a run.
"""

import re
import shlex
import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from mean_teacher_tf.base import formatting, messages
from mean_teacher_tf.commands import parsing, startup
from mean_teacher_tf.recipes import plugins, presets
from mean_teacher_tf.recipes.config import FIELDS, Config
from mean_teacher_tf.recipes.fields import PATHS, SWITCH
from mean_teacher_tf.recipes.flagfiles import read_value
from mean_teacher_tf.recipes.registry import NETWORKS
from mean_teacher_tf.recipes.resolve import resolve

if TYPE_CHECKING:
    from mean_teacher_tf.data.dataset import Splits
    from mean_teacher_tf.engine.devices import Devices
    from mean_teacher_tf.runs.directory import Run


SLOW_RUN_SECONDS = 2 * 3600  # seconds on a CPU


def _flag(name: str) -> parsing.Flag:
    kind, text = FIELDS[name].metadata["kind"], FIELDS[name].metadata["help"]
    choices = f"one of {', '.join(presets.names())}" if name == "preset" else kind.words
    text += f" It is {choices}." if choices.startswith("one of") else ""
    return parsing.Flag(text, switch=kind is SWITCH, repeated=kind is PATHS)


FLAGS = {name: _flag(name) for name in FIELDS}


def read_values(given: Mapping[str, Any]) -> dict[str, Any]:
    return {name: read_value(name, v) if isinstance(v, str) else v for name, v in given.items()}


def read_config(arguments: Sequence[str]) -> Config:
    values = parsing.parse(arguments, __doc__, FLAGS)
    plugins.check_typed(values, arguments)
    return resolve(**values)


def main(arguments: Sequence[str], serve: bool = True) -> None:
    """Without `serve`, the SavedModel is left out."""
    started, config = time.monotonic(), read_config(arguments)
    startup.load_tensorflow()
    from mean_teacher_tf.runs import lock, migrations
    from mean_teacher_tf.runs.directory import Run
    from mean_teacher_tf.training import fit
    from mean_teacher_tf.workflows import budget, compare

    config, devices = fit.find_devices(config)
    _describe_recipe(config, devices)
    data = migrations.load_stored(config)
    run = Run.for_recipe(config, data)
    _describe_data(config, data, run)
    judged = config.from_files and config.verdict
    config = budget.fitted(config, data, devices, started, judged)
    if judged and (baseline := compare.baseline_of(config, data, run)):
        lock.check_same(run, config, data)  # the twin's too, and before any training
        lock.check_same(run.baseline, baseline, data)
    run = fit.train(config, data, serve=serve)
    if devices.is_chief:
        _describe_scores(run, data)
    shipped = compare.judge(config, data, run) if judged else run
    if devices.is_chief and serve:
        _describe_next_steps(shipped)


def _describe_recipe(config: Config, devices: "Devices") -> None:
    from mean_teacher_tf.engine.devices import usual_steps_per_execution

    batch = str(config.batch_size)
    if 0 < config.labeled_per_batch < config.batch_size:
        batch += f" ({config.labeled_per_batch} labelled)"
    network = config.backbone if config.pretrained else config.network
    length = f"{config.minutes:g} min" if config.minutes else f"{config.steps:,} steps"
    messages.say(
        "Recipe",
        f"{config.preset}: {config.method}, {network}, {length}, batch {batch}, seed {config.seed}",
    )
    count = devices.strategy.num_replicas_in_sync
    workers = f" on {devices.workers} workers" if devices.workers > 1 else ""
    replicas = f"{count} replicas{workers}" if count > 1 else "1 replica"
    steps = config.steps_per_execution or usual_steps_per_execution()
    shared = f"; up to {steps} steps a call" if steps > 1 else ""
    messages.say("Devices", f"{devices.name}; {replicas}; {config.precision}{shared}")
    seconds = config.steps * config.batch_size * NETWORKS[config.network].cpu_seconds_per_row
    seconds *= config.width_scale**2
    if devices.kind == "CPU" and not config.minutes and seconds > SLOW_RUN_SECONDS:
        quick = "cifar10_fast" if config.dataset == "cifar10" else "small"
        length = formatting.duration(seconds)
        messages.warn(
            f"There is no GPU, and this recipe takes about {length} on two CPU cores. "
            f"--preset={quick} takes minutes. For the lowest error, use --network=pretrained."
        )


def _describe_data(config: Config, data: "Splits", run: "Run") -> None:
    from mean_teacher_tf.data import summary

    summary.describe(config.dataset, data, per_class=config.from_files)
    if data.problems:
        counts = summary.count_problems(data.problems)
        messages.say("Files", f"{counts}; see {run.path / 'problems.csv'}")
    messages.say("Run", str(run.path))


def _describe_scores(run: "Run", data: "Splits") -> None:
    from mean_teacher_tf.training.cross_validation import Predicted

    for name in data.held_out:
        predicted = Predicted.held_out(run, data, name)
        task, scores = predicted.task, predicted.scores
        scored = f"{name} {task.title} on {scores.counted()}"
        messages.say("Result", f"{scored}: teacher {scores.in_words(2)}")
        if (student := run.result()[f"student_{name}_{task.metric}"]) is not None:
            messages.say("", f"the student's is {student:.2%}")


def _describe_next_steps(run: "Run") -> None:
    # Docker reads this as a line of CSV. Unlike -v, it takes a path with a colon in it.
    source = f"source={run.export.resolve()}"
    if re.search('[,"]', source):
        source = '"{}"'.format(source.replace('"', '""'))
    mount = shlex.quote(f"type=bind,{source},target=/models/classifier,readonly")
    messages.say("Export", str(run.export / "1"))
    messages.say("TensorBoard", f"tensorboard --logdir {shlex.quote(str(run.tensorboard))}")
    messages.say(
        "TF Serving",
        f"docker run --rm -p 127.0.0.1:8501:8501 --mount {mount} -e MODEL_NAME=classifier "
        "tensorflow/serving",
    )
