"""--minutes: timing a recipe once, and giving it the steps that end the job on time."""

import time
from typing import Any

import keras

from mean_teacher_tf.base import formatting, messages
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.base.lazy_array import evenly_spaced
from mean_teacher_tf.data.batches import Steps
from mean_teacher_tf.data.dataset import Splits
from mean_teacher_tf.engine.devices import Devices
from mean_teacher_tf.pipelines import tiles
from mean_teacher_tf.recipes.config import Config
from mean_teacher_tf.recipes.resolve import with_steps
from mean_teacher_tf.runs.directory import Run
from mean_teacher_tf.training.artifacts import Wanted
from mean_teacher_tf.training.build import TrainingState
from mean_teacher_tf.training.callbacks.monitor import scored_per_evaluation
from mean_teacher_tf.training.callbacks.progress import Clock, ExecutionLength
from mean_teacher_tf.workflows.plan import PlannedRun, plan

TIMED_FRACTION, MAX_TIMED_SECONDS = 0.03, 20.0  # of the budget, for which the steps are timed
MIN_TIMED_STEPS, MAX_TIMED_STEPS = 3, 2000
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


def with_budgeted_steps(
    config: Config, splits: Splits, wanted: Wanted, devices: Devices, started: float
) -> Config:
    """`config` with steps in place of its minutes. A run that has begun keeps the steps it has."""
    if (minutes := config.optimization.minutes) is None:
        return config
    run = Run.for_config(config, splits)
    steps = devices.largest(run.recipe()["steps"] if devices.is_chief and run.started else 0)
    if steps:
        messages.say("Budget", f"this run was given {steps:,} steps when it began, and keeps them")
    else:
        steps = _affordable_steps(plan(config, splits, wanted), devices, started, 60 * minutes)
        messages.say("Budget", f"{steps:,} steps fit into {minutes:g} min")
    return with_steps(config, steps).replace(run_dir=str(run.path))


def _affordable_steps(
    runs: list[PlannedRun], devices: Devices, started: float, budget: float
) -> int:
    splits, (state, start_seconds) = runs[0].splits, runs[0].build(devices.strategy)
    for examples in splits.held_out.values():
        state.pipeline.precompute(examples)  # now, so that it counts as time spent
    clock = Clock(0, MAX_TIMED_STEPS)
    watch = _Stopwatch(clock, min(TIMED_FRACTION * budget, MAX_TIMED_SECONDS), devices)
    callbacks, began = [state.ema, clock, ExecutionLength(clock, devices), watch], time.monotonic()
    state.model.fit(Steps(state.batches, 0, MAX_TIMED_STEPS), callbacks=callbacks, verbose=0)
    tracing, step = watch.first_end - began, clock.timed[0] / clock.timed[1]
    scoring = _seconds_per_prediction(state, splits)

    tuned = [run for run in runs if run.role != "frozen"]  # which trains as quickly as a start
    planned = [each for run in tuned for each in run.with_dependencies()]
    lengths = [each.config.optimization.steps for each in planned if each.role != "start"]
    models, fits = len(tuned), sum(lengths) / lengths[0]
    starts = len(planned) - len(lengths) + len(runs) - len(tuned)
    held_out = sum(int(tiles.counts(each).sum()) for each in splits.held_out.values())
    images = 2 * held_out + min(len(splits.train), state.task.sample_size)
    fixed = models * (TRACES_PER_MODEL * tracing + images * scoring) + TRACES_PER_EXPORT * tracing
    fixed += starts * start_seconds

    def seconds(steps: int) -> float:
        every = with_steps(state.config, steps).runtime.eval_every
        scored = scored_per_evaluation(state, every)
        monitored = steps / every * (2 * min(scored, held_out or scored) + scored / 4)
        return fixed + fits * steps * step + models * monitored * scoring

    spent = time.monotonic() - started
    for_steps = budget - spent - fixed
    steps = max(MIN_STEPS, int(for_steps / (fits * step)))
    for _ in range(3):  # how much is evaluated on the way depends on the steps
        steps = max(MIN_STEPS, int(steps * for_steps / (seconds(steps) - fixed)))
    if devices.any(spent + seconds(MIN_STEPS) > budget):
        raise UserError(
            f"--minutes={budget / 60:g} leaves no time to train: reading, scoring and exporting "
            f"take about {formatting.duration(spent + seconds(MIN_STEPS))}. Give more than that, "
            "or try again now that the data is cached."
        )
    return devices.smallest(steps)  # the slowest worker decides


def _seconds_per_prediction(state: TrainingState, splits: Splits) -> float:
    examples = next(iter(splits.held_out.values()), splits.train.take(splits.train.labeled))
    count = int(min(IMAGES_TIMED, state.task.max_monitored))
    some = tiles.within(examples.take(evenly_spaced(len(examples), count)), count, at_least=1)
    state.predict(some)  # which traces it
    began = time.monotonic()
    state.predict(some)
    return (time.monotonic() - began) / int(tiles.counts(some).sum())
