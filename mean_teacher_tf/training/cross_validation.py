"""Predictions for labelled images from models that did not train on them."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from mean_teacher_tf import pipelines, tasks
from mean_teacher_tf.base import archives, messages
from mean_teacher_tf.base.hashing import hex_digest
from mean_teacher_tf.data import folds
from mean_teacher_tf.data.dataset import Examples, Splits
from mean_teacher_tf.engine.devices import Devices
from mean_teacher_tf.evaluation.metrics import Scores
from mean_teacher_tf.recipes.config import Config
from mean_teacher_tf.runs.directory import Run
from mean_teacher_tf.tasks.interface import Task, Truth
from mean_teacher_tf.training import refit
from mean_teacher_tf.training.build import TrainingState, build


@dataclass(frozen=True)
class Predicted:
    """Labelled examples with a model's predictions for them."""

    task: Task
    examples: Examples
    predictions: np.ndarray
    is_test: bool = False

    def __len__(self) -> int:
        return len(self.examples)

    @functools.cached_property
    def scores(self) -> Scores:
        return self.task.scores(self.predictions, Truth.of(self.examples), self.is_test)

    def take(self, which: np.ndarray) -> "Predicted":
        taken = self.examples.take(which), self.predictions[which]
        return Predicted(self.task, *taken, self.is_test)

    def calibrated(self, task: Task) -> "Predicted":
        return Predicted(task, self.examples, task.calibrated(self.predictions), self.is_test)

    @classmethod
    def none(cls, data: Splits) -> "Predicted":
        nothing = np.zeros((0, len(data.classes)), np.float32)
        return cls(tasks.for_data(data), data.train.take([]), nothing)

    @classmethod
    def among(cls, data: Splits, digests: np.ndarray, predictions: np.ndarray) -> "Predicted":
        """The training images that have these digests, in their own order."""
        row_of = {digest: row for row, digest in enumerate(digests.tolist())}
        examples = data.train.take(data.train.labeled & np.isin(data.train.digests, digests))
        rows = [row_of[each] for each in examples.digests.tolist()]
        return cls(tasks.for_data(data), examples, predictions[rows])

    @classmethod
    def held_out(cls, run: Run, data: Splits, name: str) -> "Predicted":
        """A finished run's predictions on its validation or its test set."""
        return cls(run.task(), data.held_out[name], run.predictions(name), name == "test")


def has_baseline(config: Config, data: Splits) -> bool:
    """Whether a run on the labels alone would differ from this one."""
    return config.method != "supervised" and not data.train.labeled.all()


def is_affordable(config: Config, data: Splits) -> bool:
    """Unless it takes seconds, a recipe trains again only if nothing else can judge it."""
    return pipelines.for_recipe(config).validates_always or (config.verdict and not data.held_out)


def takes_every_fold(config: Config) -> bool:
    return pipelines.for_recipe(config).trains_quickly


def basis(config: Config) -> str:
    return "cross-validation" if takes_every_fold(config) else "one held-out fold"


def stored(data: Splits, run: Run) -> Predicted | None:
    try:
        return Predicted.among(data, **archives.load(run.folds_file))
    except archives.Unreadable:
        return None


def of_run(
    config: Config,
    data: Splits,
    run: Run,
    devices: Devices,
    train: Callable[..., Run],
    setup: TrainingState | None = None,
) -> Predicted:
    """The run's stored predictions, which are first made if it has none.

    `train` is the training loop. Every worker takes part, but only the chief has the result.
    """
    earlier = stored(data, run) if devices.is_chief else None
    if devices.any(earlier is not None):
        return earlier or Predicted.none(data)

    if takes_every_fold(config):
        setup = setup or build(config, data, devices.strategy)
        with refit.borrowed(setup):
            predicted = in_memory(config, data, setup)
    else:
        predicted = _on_one_fold(config, data, run, train)
    if devices.is_chief:
        arrays = {"digests": predicted.examples.digests, "predictions": predicted.predictions}
        archives.save(run.folds_file, arrays)
    return predicted


def in_memory(config: Config, data: Splits, setup: TrainingState) -> Predicted:
    """Train on every fold in turn. The model is left with the last fold's weights."""
    parts = folds.make(data, config.seed)
    progress = messages.Progress("Estimating", len(parts), "folds")
    predictions = []
    for part in parts:
        refit.fit_again(config, setup, part)
        predictions.append(refit.predict(setup, part.validation))
        progress.advance()
    progress.close()
    return _joined(data, parts, predictions)


def _on_one_fold(config: Config, data: Splits, run: Run, train: Callable[..., Run]) -> Predicted:
    """This takes as long as the run itself, so it has a directory and can be resumed."""
    parts = folds.make_one(data, config.seed)
    if not parts:
        return Predicted.none(data)
    who = "the labels-only model" if config.method == "supervised" else "the recipe"
    messages.say("Estimating", f"there is no held-out set, so {who} trains again on a fold")
    data_hash = hex_digest(repr(parts[0].fingerprints()).encode())[:6]
    folder = run.path / "folds" / f"{config.method.rpartition(':')[2]}-{data_hash}"
    config = dataclasses.replace(config, run_dir=str(folder), eval_every=config.steps)
    trained = train(config, parts[0], save=False, topic="Fold")
    if not trained.finished:  # a worker other than the chief has no files
        return Predicted.none(data)
    return _joined(data, parts, [trained.predictions("validation")])


def _joined(data: Splits, parts: Sequence[Splits], predictions: Sequence[np.ndarray]) -> Predicted:
    if not parts:
        return Predicted.none(data)
    digests = np.concatenate([part.validation.digests for part in parts])
    return Predicted.among(data, digests, np.concatenate(predictions))
