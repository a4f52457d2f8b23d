"""The whole training job, for the command line and for Python alike."""

import time
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

import keras

from mean_teacher_tf.base import messages
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.dataset import Splits
from mean_teacher_tf.data.load import load_data
from mean_teacher_tf.engine.devices import Devices, find
from mean_teacher_tf.recipes.config import Config
from mean_teacher_tf.runs import lock
from mean_teacher_tf.runs.directory import Run
from mean_teacher_tf.runs.identity import identity
from mean_teacher_tf.training import refit
from mean_teacher_tf.training.artifacts import Artifacts, Wanted
from mean_teacher_tf.training.build import TrainingState
from mean_teacher_tf.training.fit import fit
from mean_teacher_tf.training.predictions import ScoredSet
from mean_teacher_tf.workflows import announce, budget, compare
from mean_teacher_tf.workflows.plan import PlannedRun, plan

Callbacks = Sequence[keras.callbacks.Callback]
TOPICS = {"main": "Training", "baseline": "Labels only", "frozen": "Frozen", "fold": "Fold"}


def train(
    config: Config,
    data: Splits | None = None,
    *,
    verdict: bool | None = None,
    callbacks: Callbacks = (),
    save: bool = True,
    serve: bool = True,
    started: float | None = None,
) -> Run:
    """Train, evaluate and export, or carry on where the same call stopped. Return the main run.

    Args:
        config: from `resolve`.
        data: what to train on, if not what the config's flags name.
        verdict: whether to train the labels-only baseline too, compare the two and write the
            report. By default that is done on your own files, unless the config says otherwise.
        callbacks: further Keras callbacks for the main run. If one stops training early, the run
            comes back with `finished` false.
        save: whether to write teacher.keras, which the verdict and the SavedModel need.
        serve: whether to write the SavedModel.
        started: when the time for --minutes began, by `time.monotonic`, if not now.
    """
    started = started or time.monotonic()
    if verdict and not save:
        raise UserError("verdict=True names a model to ship, so it cannot go with save=False.")
    if verdict is None:
        verdict = save and config.runtime.verdict and config.data.from_files
    wanted = Wanted(save, save and serve, verdict)
    config, devices = with_devices(config)
    announce.recipe(config, devices)
    named = Run(Path(config.runtime.run_dir)) if config.runtime.run_dir else None
    splits = data or load_data(config, named.recorded_split() if named else None)
    announce.data(config.data, splits, Run.for_config(config, splits))
    runs = plan(
        budget.with_budgeted_steps(config, splits, wanted, devices, started), splits, wanted
    )
    for planned in runs:  # before any training
        lock.check_same(planned.run, planned.config, splits)

    main, *others = runs
    announce.duration(runs, devices)
    if not execute(main, devices, callbacks):
        return main.run
    if devices.is_chief:
        announce.results(main.run, splits)
    for planned in others:
        execute(planned, devices)
    if devices.is_chief:
        shipped = compare.write_verdict(runs) if verdict else main.run
        if not verdict:
            compare.say_without_verdict(runs)
        if wanted.export:
            announce.next_steps(shipped, runs)
    return main.run


def with_devices(config: Config) -> tuple[Config, Devices]:
    """The devices to train on, and `config` with the precision and replicas that they decide."""
    devices = find(config.optimization.batch_size, config.runtime.replicas)
    precision = config.runtime.precision
    precision = devices.best_precision() if precision == "auto" else precision
    return config.replace(precision=precision, replicas=devices.local_replicas), devices


def execute(planned: PlannedRun, devices: Devices, callbacks: Callbacks = ()) -> bool:
    """Train a run in its directory, with its start and its folds. Return whether it finished."""
    run, config, splits, topic = planned.run, planned.config, planned.splits, TOPICS[planned.role]
    artifacts = Artifacts(run, config, splits, devices, planned.wanted)
    with lock.locked(run, config, splits) if devices.is_chief else nullcontext():
        if not devices.all_equal(identity(config, splits) % 2**62):  # it must fit a signed int64
            raise UserError("The workers in TF_CONFIG were given different flags or data.")
        if devices.any(devices.is_chief and artifacts.complete_without_training()):
            messages.say(topic, f"already finished in {run.path}")
            if planned.wanted.verdict and not splits.held_out:  # it may have had no verdict yet
                _out_of_fold(planned, devices)
            return True
        state, _ = planned.build(devices.strategy)
        clock = fit(state, splits, run, devices, topic, callbacks)
        if clock.step < clock.total:
            messages.say(topic, f"stopped and saved at step {clock.step:,} of {clock.total:,}")
            return False
        out_of_fold = _out_of_fold(planned, devices, state)
        if devices.is_chief:
            artifacts.write(state, clock.seconds_per_step, out_of_fold)
    return True


def _out_of_fold(
    planned: PlannedRun, devices: Devices, state: TrainingState | None = None
) -> ScoredSet:
    """Train its folds, unless their predictions are stored. Only the chief gets the result."""
    train_set, is_read = planned.splits.train, planned.fold_role and devices.is_chief
    stored = ScoredSet.stored_folds(planned.run, train_set) if is_read else None
    if not planned.fold_role or devices.any(stored is not None) or not planned.folds:
        return stored or ScoredSet.of_folds(train_set)
    folds = [fold.splits for fold in planned.folds]
    if planned.fold_role == "fold in memory":
        predictions = refit.cross_validate(state or planned.build(devices.strategy)[0], folds)
    else:
        messages.say("Estimating", "there is no held-out set, so it trains again on a fold")
        for fold in planned.folds:
            execute(fold, devices)
        if not devices.is_chief:
            return ScoredSet.of_folds(train_set)
        predictions = [fold.run.predictions("validation") for fold in planned.folds]
    predicted = ScoredSet.of_folds(train_set, folds, predictions)
    if devices.is_chief:
        predicted.store_folds(planned.run)
    return predicted
