"""One run, from recipe to export."""

import dataclasses
from collections.abc import Sequence
from contextlib import ExitStack

import keras

from mean_teacher_tf.base import messages
from mean_teacher_tf.base.archives import Arrays
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.batches import Steps
from mean_teacher_tf.data.dataset import Splits
from mean_teacher_tf.engine.devices import Devices, find
from mean_teacher_tf.recipes.config import Config
from mean_teacher_tf.runs import checkpoints, lock, migrations
from mean_teacher_tf.runs.directory import Run
from mean_teacher_tf.runs.identity import identity
from mean_teacher_tf.training import cross_validation
from mean_teacher_tf.training.artifacts import Outputs
from mean_teacher_tf.training.build import TrainingState, build
from mean_teacher_tf.training.callbacks.monitor import Evaluation, Logging
from mean_teacher_tf.training.callbacks.progress import Clock, ExecutionLength, Profile, ProgressBar
from mean_teacher_tf.training.callbacks.saving import Checkpoint, FiniteLoss
from mean_teacher_tf.training.callbacks.tensorboard import TensorBoardWriter


def train(
    config: Config,
    data: Splits | None = None,
    *,
    callbacks: Sequence[keras.callbacks.Callback] = (),
    save: bool = True,
    serve: bool = True,
    without_backbone: bool = False,
    topic: str = "Training",
) -> Run:
    """Train, evaluate and export, or carry on where the same call stopped.

    Args:
        config: the recipe, from `resolve`.
        data: what to train on, if not what the recipe's flags name.
        callbacks: further Keras callbacks, which run last. If one stops training early, the run
            comes back with `finished` false, and the same call carries on.
        save: whether to write teacher.keras and the SavedModel.
        serve: if false, the SavedModel is left out.
        without_backbone: for a twin inside a run, which holds the same frozen backbone.
        topic: the label of the progress bar.
    """
    config, devices = find_devices(config)
    data = data or migrations.load_stored(config)
    run = Run.for_recipe(config, data)
    outputs = Outputs(run, config, data, devices, save, serve, without_backbone)
    with ExitStack() as stack:
        if devices.is_chief:
            stack.enter_context(lock.claimed(run, config, data))
        if not devices.all_equal(identity(config, data) % 2**62):  # it must fit a signed int64
            raise UserError(
                "The workers in TF_CONFIG were given different flags or different data."
            )
        if devices.any(devices.is_chief and outputs.complete_without_training()):
            messages.say(topic, f"already finished in {run.path}")
            return run

        setup = build(config, data, devices.strategy)
        clock = _resume(run, setup, devices, config.steps)
        board = TensorBoardWriter(run.tensorboard, clock.step, active=devices.is_chief)
        stack.callback(board.close)
        if clock.step < config.steps:
            bar = ProgressBar(clock, topic)
            stack.callback(bar.close)
            watching = _watching(config, data, setup, clock, bar, board, devices.is_chief)
            _fit(config, setup, run, devices, clock, board, [*watching, bar], callbacks)
        if clock.step < config.steps:
            messages.say(topic, f"stopped and saved at step {clock.step:,} of {config.steps:,}")
            return run
        out_of_fold = None
        if save and config.from_files and cross_validation.is_affordable(config, data):
            out_of_fold = cross_validation.of_run(config, data, run, devices, train, setup)
        if devices.is_chief:
            outputs.write(setup, board, clock.seconds_per_step, out_of_fold)
    return run


def find_devices(config: Config) -> tuple[Config, Devices]:
    """`config` with the two values that the devices decide, and those devices."""
    devices = find(config.batch_size, config.replicas)
    precision = devices.best_precision() if config.precision == "auto" else config.precision
    decided = dataclasses.replace(config, precision=precision, replicas=devices.local_replicas)
    return decided, devices


def _resume(run: Run, setup: TrainingState, devices: Devices, steps: int) -> Clock:
    state = checkpoints.state_of(setup.model)
    restored = checkpoints.restore(run.checkpoints, state) if devices.is_chief else {}
    devices.broadcast([variable.value for variable in state.values()])
    if step := int(setup.model.step.numpy()):
        messages.say("Resuming", f"from step {step:,}")
    return Clock(step, steps, restored.get("timed"))


def _watching(
    config: Config,
    data: Splits,
    setup: TrainingState,
    clock: Clock,
    bar: ProgressBar,
    board: TensorBoardWriter,
    is_chief: bool,
) -> list[keras.callbacks.Callback]:
    """The callbacks that measure the run. Every worker resets its metrics as it logs."""
    callbacks = [Logging(setup, clock, board, config.log_every)]
    if is_chief:
        callbacks.append(Evaluation(setup, data, clock, board, bar, config.eval_every))
        if config.profile:
            callbacks.append(Profile(board.folder))
        if clock.step == 0:
            flags = dataclasses.asdict(config)
            board.hyperparameters({name: flags[name] for name in flags if name != "run_dir"})
    return callbacks


def _fit(
    config: Config,
    setup: TrainingState,
    run: Run,
    devices: Devices,
    clock: Clock,
    board: TensorBoardWriter,
    watching: Sequence[keras.callbacks.Callback],
    users_callbacks: Sequence[keras.callbacks.Callback],
) -> None:
    def save(arrays: Arrays) -> None:
        if devices.is_chief:
            board.flush()  # first, so that a kill leaves no gap in the curves
            checkpoints.save(run.checkpoints, arrays)

    steps = Steps(setup.batches, clock.step, config.steps)
    checkpoint = Checkpoint(clock, config.checkpoint_every, devices, save)
    intervals = config.log_every, config.eval_every, config.checkpoint_every
    counting = clock, ExecutionLength(clock, devices, intervals)
    callbacks = [setup.ema, *counting, FiniteLoss(clock), *watching, checkpoint, *users_callbacks]
    with checkpoint.active():
        setup.model.fit(steps, callbacks=callbacks, verbose=0)
