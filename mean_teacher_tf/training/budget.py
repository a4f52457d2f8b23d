"""--minutes: timing a recipe once, and giving it the steps that end it on time."""

import dataclasses
import time
from typing import Any

import keras

from mean_teacher_tf.base import formatting, messages
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data import folds
from mean_teacher_tf.data.batches import Steps
from mean_teacher_tf.data.examples import Data, spread
from mean_teacher_tf.engine.devices import Devices
from mean_teacher_tf.recipes import rules
from mean_teacher_tf.recipes.config import Config
from mean_teacher_tf.runs.directory import Run
from mean_teacher_tf.training import cross_validation
from mean_teacher_tf.training.build import Setup, build
from mean_teacher_tf.training.callbacks.monitor import scored_per_evaluation
from mean_teacher_tf.training.callbacks.progress import Clock, ExecutionLength

TIMED_SHARE, MOST_TIMED_SECONDS = 0.03, 20.0  # how long the steps are timed for
FEWEST_TIMED, MOST_TIMED = 3, 2000  # steps
IMAGES_TIMED, FEWEST_STEPS = 200, 10
# What cannot be timed beforehand is mostly tracing, so it is counted in traces of the step.
TRACES_PER_MODEL, TRACES_PER_EXPORT = 2.0, 2.0


class _Stopwatch(keras.callbacks.Callback):
    """Notes when the first step ends, and stops training once the clock has timed `seconds`."""

    def __init__(self, clock: Clock, seconds: float, hardware: Devices) -> None:
        super().__init__()
        self.clock, self.seconds, self.hardware = clock, seconds, hardware
        self.first_end = 0.0

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self.first_end = self.first_end or time.monotonic()
        seconds, steps = self.clock.timed.tolist()
        if steps >= FEWEST_TIMED:
            self.model.stop_training = self.hardware.any(seconds > self.seconds)


def fitted(config: Config, data: Data, hardware: Devices, started: float, judged: bool) -> Config:
    """`config` with steps in place of its minutes. A run that has begun keeps the steps it has.

    `started` is when the job began, by `time.monotonic`. `judged` says that a verdict follows.
    """
    if config.minutes is None:
        return config
    run = Run.for_recipe(config, data)
    has_begun = hardware.is_chief and run.started
    steps = hardware.largest(run.steps() if has_begun else 0)
    if steps:
        messages.say("Budget", f"this run was given {steps:,} steps when it began, and keeps them")
    else:
        steps = _affordable(config, data, hardware, started + 60 * config.minutes, judged)
        messages.say("Budget", f"{steps:,} steps fit into {config.minutes:g} min")
    return dataclasses.replace(_with_steps(config, steps), minutes=None, run_dir=str(run.path))


def _with_steps(config: Config, steps: int) -> Config:
    longer = dataclasses.replace(config, steps=steps)
    return dataclasses.replace(longer, **rules.for_shorter_run(config, longer))


def _affordable(config: Config, data: Data, hardware: Devices, end: float, judged: bool) -> int:
    setup = build(config, data, hardware.strategy)
    for examples in data.held_out.values():
        setup.pipeline.plain(examples)  # any features are computed now, and count as spent
    clock = Clock(0, MOST_TIMED)
    timed_seconds = min(TIMED_SHARE * 60 * (config.minutes or 0), MOST_TIMED_SECONDS)
    watch = _Stopwatch(clock, timed_seconds, hardware)
    callbacks, began = [setup.ema, clock, ExecutionLength(clock, hardware), watch], time.monotonic()
    setup.model.fit(Steps(setup.batches, 0, MOST_TIMED), callbacks=callbacks, verbose=0)
    tracing, step = watch.first_end - began, clock.timed[0] / clock.timed[1]
    scoring = _seconds_to_score(setup, data)

    has_twin = judged and cross_validation.has_twin(config, data)
    models = 1 + has_twin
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
    steps = max(FEWEST_STEPS, int((left - fixed) / (fits * step)))
    for _ in range(3):  # how much is evaluated on the way depends on the steps
        steps = max(FEWEST_STEPS, int(steps * (left - fixed) / (seconds(steps) - fixed)))
    if hardware.any(seconds(FEWEST_STEPS) > left):
        least = 60 * (config.minutes or 0) - left + seconds(FEWEST_STEPS)
        raise UserError(
            f"--minutes={config.minutes:g} leaves no time to train: reading, scoring and exporting "
            f"take about {formatting.duration(least)}. Give more than that, or try again now that "
            "the data is cached."
        )
    return hardware.smallest(steps)  # the slowest worker decides


def _seconds_to_score(setup: Setup, data: Data) -> float:
    """For one image."""
    examples = next(iter(data.held_out.values()), data.train.take(data.train.labeled))
    some = examples.take(spread(len(examples), int(min(IMAGES_TIMED, setup.task.most_monitored))))
    rows = setup.pipeline.plain(some)
    setup.predictor(setup.model.teacher, rows, some)  # which traces it
    began = time.monotonic()
    setup.predictor(setup.model.teacher, rows, some)
    return (time.monotonic() - began) / len(some)


def _fold_count(config: Config, data: Data) -> int:
    if not (config.from_files and cross_validation.is_affordable(config, data)):
        return 0
    make = folds.make if cross_validation.takes_every_fold(config) else folds.make_one
    return len(make(data, config.seed))
