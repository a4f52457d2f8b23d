"""What a training job prints before and after it trains."""

import re
import shlex
from collections.abc import Sequence

from mean_teacher_tf.base import formatting, messages
from mean_teacher_tf.data.dataset import Splits
from mean_teacher_tf.data.labels.tile_size import SHORTER_SIDE
from mean_teacher_tf.data.problems import count_by_kind
from mean_teacher_tf.engine.devices import Devices, usual_steps_per_execution
from mean_teacher_tf.recipes.config import Config
from mean_teacher_tf.recipes.paths import backbone_names
from mean_teacher_tf.recipes.registry import NETWORKS
from mean_teacher_tf.recipes.schema import NO_GUIDE, DataConfig
from mean_teacher_tf.reporting import terminal
from mean_teacher_tf.reporting.content import Table
from mean_teacher_tf.runs import checkpoints
from mean_teacher_tf.runs.directory import Run
from mean_teacher_tf.training.predictions import ScoredSet
from mean_teacher_tf.workflows.plan import PlannedRun

SLOW_RUN_SECONDS = 2 * 3600  # on a CPU
FINETUNING_SECONDS_PER_PIXEL = {"float32": 0.28 / 224**2, "bfloat16": 0.09 / 224**2}


def recipe(config: Config, devices: Devices) -> None:
    model, optimization = config.model, config.optimization
    batch = f"batch {optimization.batch_size}"
    if 0 < optimization.labeled_per_batch < optimization.batch_size:
        batch += f" ({optimization.labeled_per_batch} labelled)"
    network = " and ".join(backbone_names(model.backbone)) if model.pretrained else model.network
    if model.guide != NO_GUIDE:
        network += f" guided by {' and '.join(backbone_names(model.guide))}"
    minutes = optimization.minutes
    length = f"{minutes:g} min" if minutes else f"{optimization.steps:,} steps"
    parts = config.algorithm.method, network, length, batch, f"seed {config.seed}"
    messages.say("Recipe", f"{config.preset}: {', '.join(parts)}")

    count = devices.strategy.num_replicas_in_sync
    workers = f" on {devices.workers} workers" if devices.workers > 1 else ""
    replicas = f"{count} replicas{workers}" if count > 1 else "1 replica"
    steps = config.runtime.steps_per_execution or usual_steps_per_execution()
    shared = f"; up to {steps} steps a call" if steps > 1 else ""
    messages.say("Devices", f"{devices.name}; {replicas}; {config.runtime.precision}{shared}")

    images = optimization.steps * optimization.batch_size
    seconds = images * NETWORKS[model.network].cpu_seconds_per_image * model.width_scale**2
    if devices.kind == "CPU" and not minutes and seconds > SLOW_RUN_SECONDS:
        quick = "cifar10_fast" if config.data.dataset == "cifar10" else "small"
        messages.warn(
            f"There is no GPU, and this recipe takes about {formatting.duration(seconds)} on two "
            f"CPU cores. --preset={quick} takes minutes. For the lowest error, use "
            "--network=pretrained."
        )


def data(config: DataConfig, splits: Splits, run: Run) -> None:
    counts = splits.counts()
    sizes = [f"{counts['labeled']:,} labelled", f"{counts['unlabeled']:,} unlabelled"]
    sizes += [f"{len(examples):,} {role}" for role, examples in splits.held_out.items()]
    shape = "x".join(map(str, splits.train.images.shape[1:]))
    classes = f"{counts['classes']} classes"
    messages.say("Data", f"{config.dataset}: {', '.join(sizes)}; {classes}; {shape}")
    if config.from_files:
        messages.say("Task", f"{config.task}: {config.task_entry.description}")
        if tile_size := splits.label_store.describe().get("tile_size"):
            size = "the shorter side" if tile_size == SHORTER_SIDE else f"{tile_size:,} pixels"
            messages.say("Tiles", f"squares of {size}, scaled to {config.side}; see --tile_size")
        sets = {"labelled": splits.train} | splits.held_out
        columns = [splits.label_store.counts(examples.labels) for examples in sets.values()]
        rows = [[name, *(f"{c[i]:,}" for c in columns)] for i, name in enumerate(splits.classes)]
        terminal.say_table("", Table(["class", *sets], rows), columns[0])
    if splits.problems:
        messages.say("Files", f"{count_by_kind(splits.problems)}; see {run.path / 'problems.csv'}")
    messages.say("Run", str(run.path))
    if run.is_from_other_release:
        messages.say("", "an earlier release began this run; it keeps its recipe")


def duration(runs: Sequence[PlannedRun], devices: Devices) -> None:
    """For fine-tuning on a CPU, where each run of the job takes minutes."""
    config = runs[0].config
    if devices.kind != "CPU" or not config.model.finetune or config.optimization.minutes:
        return
    planned = [each for run in runs for each in run.with_dependencies()]
    left = [each for each in planned if each.config.model.finetune and not each.run.finished]
    done = sum(checkpoints.newest_step(each.run.checkpoints) for each in left)
    if (steps := sum(each.config.optimization.steps for each in left) - done) > 0:
        pixels = steps * config.optimization.batch_size * config.data.side**2
        seconds = pixels * FINETUNING_SECONDS_PER_PIXEL[config.runtime.precision]
        messages.say(
            "Time",
            f"{steps:,} steps are to come, and take about {formatting.duration(seconds)} for "
            "DINOv2-small on two CPU cores, besides features and scoring",
        )


def results(run: Run, splits: Splits) -> None:
    for name in splits.held_out:
        predicted = ScoredSet.held_out(run, splits, name)
        task, scores = predicted.task, predicted.scores
        scored = f"{name} {task.title} on {scores.size_text()}"
        messages.say("Result", f"{scored}: teacher {scores.describe(2)}")
        if (student := run.result()[f"student_{name}_{task.metric}"]) is not None:
            messages.say("", f"the student's is {student:.2%}")


def next_steps(run: Run, runs: Sequence[PlannedRun]) -> None:
    """`run` is the one to ship."""
    # Docker reads --mount as a line of CSV. Unlike -v, it takes a path with a colon in it.
    source = f"source={run.export.resolve()}"
    if re.search('[,"]', source):
        source = '"{}"'.format(source.replace('"', '""'))
    mount = shlex.quote(f"type=bind,{source},target=/models/classifier,readonly")
    docker = f"docker run --rm -p 127.0.0.1:8501:8501 --mount {mount} -e MODEL_NAME=classifier"
    messages.say("Export", str(run.export / "1"))
    messages.say("TensorBoard", shlex.join(["tensorboard", *_logdir(runs)]))
    messages.say("TF Serving", f"{docker} tensorflow/serving")


def _logdir(runs: Sequence[PlannedRun]) -> list[str]:
    """TensorBoard's flag for all these runs. Only plain paths can be given names."""
    main, *others = runs
    if not others:
        return ["--logdir", str(main.run.tensorboard)]
    if re.search("[,:]", str(main.run.path)):
        return ["--logdir", str(main.run.path)]
    names = [main.config.algorithm.method.rpartition(":")[2], *(e.run.path.name for e in others)]
    pairs = zip(names, runs, strict=True)
    return ["--logdir_spec", ",".join(f"{name}:{each.run.tensorboard}" for name, each in pairs)]
