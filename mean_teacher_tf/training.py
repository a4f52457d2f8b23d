"""One run, from recipe to export."""

import dataclasses
import platform
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from mean_teacher_tf import __version__, atomic, checkpoints, console, devices
from mean_teacher_tf import run as runs
from mean_teacher_tf.assembly import Parts, assemble
from mean_teacher_tf.callbacks.board import Board
from mean_teacher_tf.callbacks.monitor import Monitor
from mean_teacher_tf.callbacks.progress import Clock, Profile, ProgressBar
from mean_teacher_tf.callbacks.saving import Checkpoint, FiniteLoss
from mean_teacher_tf.config import Config
from mean_teacher_tf.data import sources
from mean_teacher_tf.data.examples import Data
from mean_teacher_tf.devices import Devices
from mean_teacher_tf.errors import UserError
from mean_teacher_tf.evaluation import Scores
from mean_teacher_tf.run import Run
from mean_teacher_tf.serving import export


def train(
    config: Config,
    data: Data | None = None,
    *,
    callbacks: Sequence[keras.callbacks.Callback] = (),
    save: bool = True,
    topic: str = "Training",
) -> Run:
    """Train, evaluate and export, or carry on where the same call stopped.

    Args:
        config: the recipe, from `resolve`.
        data: what to train on, if not what the recipe's flags name.
        callbacks: further Keras callbacks, which run last.
        save: whether to write teacher.keras and the SavedModel.
        topic: the label of the progress bar.
    """
    config, hardware = place(config)
    data = data or sources.load(config)
    run = Run.for_recipe(config, data)
    with ExitStack() as stack:
        if hardware.is_chief:
            stack.enter_context(run.claimed(config, data))
        _check_workers_agree(hardware, runs.identity(config, data) >> 2)
        saved = run.teacher_file.exists() and bool(export.versions(run.export))
        if hardware.largest(hardware.is_chief and run.finished and (saved or not save)):
            console.say(topic, f"already finished in {run.path}")
            return run

        parts = assemble(config, data, hardware.strategy)
        clock = _resume(run, parts, hardware, config.steps)
        board = Board(run.tensorboard, clock.step) if hardware.is_chief else None
        if board:
            stack.callback(board.close)
        if clock.step < config.steps:
            _fit(config, data, parts, run, hardware, clock, board, topic, callbacks)
        if board:
            errors = _evaluate(data, parts, run, board, clock.step)
            if save:
                _save_teacher(data, parts, run)
            board.flush()
            run.write("result.json", _result(config, data, hardware, clock, errors))
    return run


def place(config: Config) -> tuple[Config, Devices]:
    """The devices, and `config` with the two values that they decide."""
    hardware = devices.find(config.batch_size, config.replicas)
    precision = hardware.best_precision() if config.precision == "auto" else config.precision
    placed = dataclasses.replace(config, precision=precision, replicas=hardware.local_replicas)
    return placed, hardware


def _check_workers_agree(hardware: Devices, identity: int) -> None:
    if hardware.largest(identity) != -hardware.largest(-identity):
        raise UserError("The workers in TF_CONFIG were given different flags or different data.")


def _resume(run: Run, parts: Parts, hardware: Devices, steps: int) -> Clock:
    state = checkpoints.state_of(parts.model)
    restored = checkpoints.restore(run.checkpoints, state) if hardware.is_chief else {}
    hardware.share([variable.value for variable in state.values()])
    if step := int(parts.model.step.numpy()):
        console.say("Resuming", f"from step {step:,}")
    return Clock(step, steps, restored.get("timed"))


def _fit(
    config: Config,
    data: Data,
    parts: Parts,
    run: Run,
    hardware: Devices,
    clock: Clock,
    board: Board | None,
    topic: str,
    extra: Sequence[keras.callbacks.Callback],
) -> None:
    def save(arrays: checkpoints.Arrays) -> None:
        if board:
            board.flush()  # first, so that a kill leaves no gap in the curves
            checkpoints.save(run.checkpoints, arrays)

    bar = ProgressBar(clock, topic)
    checkpoint = Checkpoint(clock, config.checkpoint_every, hardware, save)
    monitor = Monitor(config, data, parts, clock, bar, board)
    callbacks = [parts.ema, clock, FiniteLoss(clock), monitor, bar, checkpoint, *extra]
    if config.profile and board:
        callbacks.append(Profile(run.tensorboard))
    try:
        with checkpoint.catching_signals():
            parts.model.fit(
                parts.batches.dataset(clock.step, config.steps),
                steps_per_epoch=config.steps - clock.step,
                callbacks=callbacks,
                verbose=0,
            )
    finally:
        bar.close()


def _evaluate(data: Data, parts: Parts, run: Run, board: Board, step: int) -> dict[str, Any]:
    """The last step's errors on the whole of each held-out set."""
    errors = dict.fromkeys(
        ("test_error", "student_test_error", "validation_error", "student_validation_error")
    )
    predictions = {}
    for name, examples in data.held_out.items():
        rows = parts.inputs.plain(examples)
        teacher = Scores(parts.predictor(parts.model.teacher, rows), examples.labels)
        student = Scores(parts.predictor(parts.model.student, rows), examples.labels)
        errors |= {f"{name}_error": teacher.error, f"student_{name}_error": student.error}
        predictions[name] = teacher.probabilities
        board.confusion(step, f"confusion/{name}", teacher.confusion(), data.classes)
        board.scalars(step, {f"final/{name}_error": teacher.error})
    with atomic.writing(run.path / "predictions.npz") as partial:
        np.savez(partial, allow_pickle=False, **predictions)
    return errors


def _save_teacher(data: Data, parts: Parts, run: Run) -> None:
    classifier = parts.inputs.classifier(parts.predictor.holding(parts.model.teacher))
    with atomic.writing(run.teacher_file) as partial:
        classifier.save(partial)
    if not export.versions(run.export):  # a kill may have come just after it
        export.publish(classifier, data.classes, run.export)


def _result(
    config: Config, data: Data, hardware: Devices, clock: Clock, errors: dict[str, Any]
) -> dict[str, Any]:
    return {
        "step": clock.step,
        **errors,
        "seconds_per_step": clock.seconds_per_step,
        "counts": data.counts(),
        "versions": {
            "mean_teacher_tf": __version__,
            "python": platform.python_version(),
            "tensorflow": tf.__version__,
            "keras": keras.__version__,
        },
        "hardware": {
            "device": hardware.name,
            "workers": hardware.workers,
            "replicas": hardware.strategy.num_replicas_in_sync,
            "precision": config.precision,
        },
    }
