"""Train a classifier on a few labelled and many unlabelled images, and export the teacher.

  mean-teacher train                                      digits with 50 labels, in a minute
  mean-teacher train --dataset=cifar10 --labels=4000      the paper's recipe
  mean-teacher train --dataset=photos/labeled --unlabeled=photos/rest

The data set, label count and method pick a recipe. --preset picks another, and the flags below
beat both. --flagfile=FILE reads flags from a file. The same command again carries on a run.
"""

import shlex
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from mean_teacher_tf import console, recipes
from mean_teacher_tf.commands import parsing, startup
from mean_teacher_tf.config import FIELDS, PATHS, SWITCH, Config, read_value

if TYPE_CHECKING:
    from mean_teacher_tf.data.examples import Data
    from mean_teacher_tf.devices import Devices
    from mean_teacher_tf.run import Run


# Roughly, for one training step at 32x32 and the published width, on two cores.
_CPU_SECONDS_PER_ROW = {"convnet13": 0.014, "wrn28": 0.01, "shake_shake": 0.12}


def _flag(name: str) -> parsing.Flag:
    kind, text = FIELDS[name].metadata["kind"], FIELDS[name].metadata["help"]
    choices = f"one of {', '.join(recipes.preset_names())}" if name == "preset" else kind.words
    text += f" ({choices})" if choices.startswith("one of") else ""
    return parsing.Flag(text, switch=kind is SWITCH, repeated=kind is PATHS)


FLAGS = {name: _flag(name) for name in FIELDS}


def read_values(given: Mapping[str, Any]) -> dict[str, Any]:
    return {name: read_value(name, v) if isinstance(v, str) else v for name, v in given.items()}


def read_config(arguments: Sequence[str]) -> Config:
    return recipes.resolve(**read_values(parsing.parse(arguments, __doc__, FLAGS)))


def main(arguments: Sequence[str]) -> None:
    config = read_config(arguments)
    startup.load_tensorflow()
    from mean_teacher_tf import training, verdict
    from mean_teacher_tf.data import sources
    from mean_teacher_tf.run import Run

    config, hardware = training.place(config)
    _describe_recipe(config, hardware)
    data = sources.load(config)
    _describe_data(config, data, Run.for_recipe(config, data))
    judged = config.from_files and config.verdict
    if judged and (twin := verdict.twin_of(config, data)):
        Run.for_recipe(twin, data).check_same(twin, data)  # now, rather than after training
    run = training.train(config, data)
    if hardware.is_chief:
        _describe_errors(run)
    shipped = verdict.judge(config, data, run) if judged else run
    if hardware.is_chief:
        _describe_next_steps(shipped)


def _describe_recipe(config: Config, hardware: "Devices") -> None:
    rest = config.batch_size - config.labeled_per_batch
    batch = (
        f"{config.labeled_per_batch} + {rest}"
        if config.labeled_per_batch and rest
        else config.batch_size
    )
    network = config.backbone if config.network == "pretrained" else config.network
    console.say(
        "Recipe",
        f"{config.preset}: {config.method}, {network}, {config.steps:,} steps, batch {batch}, "
        f"seed {config.seed}",
    )
    count = hardware.strategy.num_replicas_in_sync
    workers = f" on {hardware.workers} workers" if hardware.workers > 1 else ""
    replicas = f"{count} replica{'s' * (count > 1)}{workers}"
    console.say("Devices", f"{hardware.name}; {replicas}; {config.precision}")
    seconds = config.steps * config.batch_size * _CPU_SECONDS_PER_ROW.get(config.network, 0)
    if hardware.kind == "CPU" and seconds > 7200:
        quick = "cifar10_fast" if config.dataset == "cifar10" else "small"
        length = console.duration(seconds)
        console.warn(
            f"There is no GPU, and this recipe takes about {length} on two CPU cores. "
            f"--preset={quick} takes minutes."
        )


def _describe_data(config: Config, data: "Data", run: "Run") -> None:
    from mean_teacher_tf.data import summary

    summary.describe(config.dataset, data, per_class=config.from_files)
    if data.problems:
        counts = summary.count_problems(data.problems)
        console.say("Files", f"{counts}; see {run.path / 'problems.csv'}")
    console.say("Run", str(run.path))


def _describe_errors(run: "Run") -> None:
    result = run.result()
    for name in ("validation", "test"):
        if (teacher := result[f"{name}_error"]) is not None:
            student, count = result[f"student_{name}_error"], result["counts"][name]
            both = f"teacher {teacher:.2%}, student {student:.2%}"
            console.say("Result", f"{name} error on {count:,} images: {both}")


def _describe_next_steps(run: "Run") -> None:
    mount = shlex.quote(f"{run.export.resolve()}:/models/classifier:ro")
    console.say("Export", str(run.export / "1"))
    console.say("TensorBoard", f"tensorboard --logdir {shlex.quote(str(run.tensorboard))}")
    console.say(
        "TF Serving",
        f"docker run --rm -p 127.0.0.1:8501:8501 -v {mount} -e MODEL_NAME=classifier "
        "tensorflow/serving",
    )
