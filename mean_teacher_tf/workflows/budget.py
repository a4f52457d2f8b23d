"""--minutes: timing a recipe once, and giving it the steps that end it on time."""

import dataclasses
import time
from typing import Any

import keras

from mean_teacher_tf.base import formatting, messages
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.base.lazy_array import evenly_spaced
from mean_teacher_tf.data import folds
from mean_teacher_tf.data.batches import Steps
from mean_teacher_tf.data.dataset import Splits
from mean_teacher_tf.engine.devices import Devices
from mean_teacher_tf.recipes import rules
from mean_teacher_tf.recipes.config import Config
from mean_teacher_tf.runs.directory import Run
from mean_teacher_tf.training import cross_validation
from mean_teacher_tf.training.build import TrainingState, build
from mean_teacher_tf.training.callbacks.monitor import scored_per_evaluation
from mean_teacher_tf.training.callbacks.progress import Clock, ExecutionLength

TIMED_FRACTION, MAX_TIMED_SECONDS = 0.03, 20.0  # how long the steps are timed for
MIN_TIMED_STEPS, MAX_TIMED_STEPS = 3, 2000  # steps
IMAGES_TIMED, MIN_STEPS = 200, 10
# What cannot be timed beforehand is mostly tracing, so it is counted in traces of the step.
TRACES_PER_MODEL, TRACES_PER_EXPORT = 2.0, 2.0


class _Stopwatch(keras.callbacks.Callback):
    """Notes when the first step ends, and stops training once the clock has timed `seconds`."""

    def __init__(self, clock: Clock, seconds: float, devices: Devices) -> None:
        super().__init__()
        self.clock, self.seconds, self.devices = clock, seconds, devices
        self.first_end = 0.0

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self.first_end = self.first_end or time.monotonic()
        seconds, steps = self.clock.timed.tolist()
        if steps >= MIN_TIMED_STEPS:
            self.model.stop_training = self.devices.any(seconds > self.seconds)


def fitted(config: Config, data: Splits, devices: Devices, started: float, judged: bool) -> Config:
    """`config` with steps in place of its minutes. A run that has begun keeps the steps it has.

    `started` is when the job began, by `time.monotonic`. `judged` says that a verdict follows.
    """
    if config.minutes is None:
        return config
    run = Run.for_recipe(config, data)
    has_begun = devices.is_chief and run.started
    steps = devices.largest(run.steps() if has_begun else 0)
    if steps:
        messages.say("Budget", f"this run was given {steps:,} steps when it began, and keeps them")
    else:
        steps = _affordable(config, data, devices, started + 60 * config.minutes, judged)
        messages.say("Budget", f"{steps:,} steps fit into {config.minutes:g} min")
    return dataclasses.replace(_with_steps(config, steps), minutes=None, run_dir=str(run.path))


def _with_steps(config: Config, steps: int) -> Config:
    longer = dataclasses.replace(config, steps=steps)
    return dataclasses.replace(longer, **rules.for_shorter_run(config, longer))


def _affordable(config: Config, data: Splits, devices: Devices, end: float, judged: bool) -> int:
    setup = build(config, data, devices.strategy)
    for examples in data.held_out.values():
        setup.pipeline.plain(examples)  # any features are computed now, and count as spent
    clock = Clock(0, MAX_TIMED_STEPS)
    timed_seconds = min(TIMED_FRACTION * 60 * (config.minutes or 0), MAX_TIMED_SECONDS)
    watch = _Stopwatch(clock, timed_seconds, devices)
    callbacks, began = [setup.ema, clock, ExecutionLength(clock, devices), watch], time.monotonic()
    setup.model.fit(Steps(setup.batches, 0, MAX_TIMED_STEPS), callbacks=callbacks, verbose=0)
    tracing, step = watch.first_end - began, clock.timed[0] / clock.timed[1]
    scoring = _seconds_to_score(setup, data)

    has_baseline = judged and cross_validation.has_baseline(config, data)
    models = 1 + has_baseline
    fits = models * (1 + _fold_count(config, data))
    held_out = sum(map(len, data.held_out.values()))
    images = 2 * held_out + min(len(data.train), setup.task.sample_size)
    fixed = models * (TRACES_PER_MODEL * tracing + images * scoring) + TRACES_PER_EXPORT * tracing
    fixed += fits * setup.start_seconds

    def seconds(steps: int) -> float:
        every = _with_steps(config, steps).eval_every
        scored = scored_per_evaluation(setup, every)
        monitored = steps / every * (2 * min(scored, held_out or scored) + scored / 4)
        return fixed + fits * steps * step + models * monitored * scoring

    left = end - time.monotonic()
    steps = max(MIN_STEPS, int((left - fixed) / (fits * step)))
    for _ in range(3):  # how much is evaluated on the way depends on the steps
        steps = max(MIN_STEPS, int(steps * (left - fixed) / (seconds(steps) - fixed)))
    if devices.any(seconds(MIN_STEPS) > left):
        least = 60 * (config.minutes or 0) - left + seconds(MIN_STEPS)
        raise UserError(
            f"--minutes={config.minutes:g} leaves no time to train: reading, scoring and exporting "
            f"take about {formatting.duration(least)}. Give more than that, or try again now that "
            "the data is cached."
        )
    return devices.smallest(steps)  # the slowest worker decides


def _seconds_to_score(setup: TrainingState, data: Splits) -> float:
    """For one image."""
    examples = next(iter(data.held_out.values()), data.train.take(data.train.labeled))
    some = examples.take(
        evenly_spaced(len(examples), int(min(IMAGES_TIMED, setup.task.max_monitored)))
    )
    rows = setup.pipeline.plain(some)
    setup.predictor(setup.model.teacher, rows, some)  # which traces it
    began = time.monotonic()
    setup.predictor(setup.model.teacher, rows, some)
    return (time.monotonic() - began) / len(some)


def _fold_count(config: Config, data: Splits) -> int:
    if not (config.from_files and cross_validation.is_affordable(config, data)):
        return 0
    make = folds.make if cross_validation.takes_every_fold(config) else folds.make_one
    return len(make(data, config.seed))
