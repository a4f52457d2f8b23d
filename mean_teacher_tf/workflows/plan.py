"""The runs that a training job consists of. `train` carries them out, and --minutes counts them."""

import dataclasses
import functools
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import tensorflow as tf

from mean_teacher_tf import pipelines
from mean_teacher_tf.base import messages
from mean_teacher_tf.base.hashing import hex_digest
from mean_teacher_tf.data import folds, scenes
from mean_teacher_tf.data.dataset import Splits
from mean_teacher_tf.pipelines.frozen import FrozenFeatures
from mean_teacher_tf.recipes.config import Config
from mean_teacher_tf.recipes.paths import backbone_names
from mean_teacher_tf.recipes.resolve import frozen_start, labels_only, with_steps
from mean_teacher_tf.runs.directory import Run
from mean_teacher_tf.training.artifacts import Wanted
from mean_teacher_tf.training.build import TrainingState, build

Role = Literal["main", "baseline", "frozen", "start", "fold", "fold in memory"]
RESULT_ONLY = Wanted(teacher=False, export=False)


@dataclass(frozen=True)
class PlannedRun:
    role: Role
    config: Config
    splits: Splits
    wanted: Wanted = RESULT_ONLY
    start: PlannedRun | None = None  # trained first, in memory, to initialise this one's head
    fold_role: Role | None = None  # of its folds, if it has any

    @property
    def run(self) -> Run:
        return Run.for_config(self.config, self.splits)

    @functools.cached_property
    def folds(self) -> list[PlannedRun]:
        """They are trained afterwards, for out-of-fold predictions."""
        if self.fold_role is None:
            return []
        splits, seed = with_scenes(self.config, self.splits), self.config.seed
        if self.fold_role == "fold":
            return [_fold_on_disk(self.config, each) for each in folds.make_one(splits, seed)]
        return [PlannedRun(self.fold_role, self.config, each) for each in folds.make(splits, seed)]

    def with_dependencies(self) -> Iterator[PlannedRun]:
        """In the order in which they are trained."""
        yield from [self.start, self] if self.start else [self]
        for fold in self.folds:
            yield from fold.with_dependencies()

    def build(self, strategy: tf.distribute.Strategy) -> tuple[TrainingState, float]:
        """Its state before the first step, and the seconds that training its `start` took."""
        start, seconds = None, 0.0
        if self.start:
            config = self.start.config
            steps = config.optimization.steps
            messages.say("Starting", f"from the {config.preset} recipe, with {steps:,} steps")
            start = build(config, self.splits.train, strategy)
            began = time.monotonic()
            start.fit_in_memory()
            seconds = time.monotonic() - began
        return build(self.config, self.splits.train, strategy, start), seconds


def plan(config: Config, splits: Splits, wanted: Wanted) -> list[PlannedRun]:
    """The main run, and those that a verdict compares it with.

    Those are a fine-tuning run's frozen start, and the labels-only baseline if it would differ.
    The frozen start is quick, so with a held-out set it is trained even without a verdict.
    """
    run = Run.for_config(config, splits)
    runs = [_planned("main", config.replace(run_dir=str(run.path)), splits, wanted)]
    is_scored = wanted.verdict or (wanted.export and splits.held_out)
    began_without_one = run.is_from_other_release and not run.frozen_start.started
    if is_scored and not began_without_one and (start := runs[0].start):
        frozen = start.config.replace(run_dir=str(run.frozen_start.path))
        runs.append(_planned("frozen", frozen, splits, Wanted(export=False, verdict=True)))
    if wanted.verdict and config.algorithm.entry.uses_unlabeled and not splits.train.labeled.all():
        baseline = labels_only(config).replace(run_dir=str(run.baseline.path))
        if (length := config.optimization.baseline_length) != 1:
            # The EMA that the user gave is for the main run's length, so it shortens too.
            baseline = dataclasses.replace(baseline, explicit=frozenset())
            baseline = with_steps(baseline, max(1, config.optimization.steps_in(length)))
        shares_backbone = config.model.mode == "frozen" and run.baseline.path.parent == run.path
        wanted = Wanted(export=False, verdict=True, backbone=not shares_backbone)
        runs.append(_planned("baseline", baseline, splits, wanted))
    return runs


def _planned(role: Role, config: Config, splits: Splits, wanted: Wanted) -> PlannedRun:
    pipeline = pipelines.for_config(config)
    start = PlannedRun("start", pipeline.start_config, splits) if pipeline.start_config else None
    # Folds calibrate the model, and estimate its error where no images are held out.
    calibrates = wanted.teacher and config.data.from_files and pipeline.always_cross_validates
    if not (calibrates or (wanted.verdict and not splits.held_out)):
        return PlannedRun(role, config, splits, wanted, start)
    fold_role: Role = "fold in memory" if pipeline.trains_quickly else "fold"
    return PlannedRun(role, config, splits, wanted, start, fold_role)


def with_scenes(config: Config, splits: Splits) -> Splits:
    """Random picks need none: they estimate the error on the pool, whose scenes they share.

    The first backbone alone finds them, since the similarity that makes a scene suits DINOv2.
    """
    config = frozen_start(config) if config.model.finetune else config
    config = config.replace(backbone=backbone_names(config.model.backbone)[0])
    pipeline = pipelines.for_config(config)
    are_wanted = config.data.from_files and config.data.group_column != "none"
    if are_wanted and isinstance(pipeline, FrozenFeatures) and not len(splits.random):
        return scenes.grouped(splits, pipeline.similarity_vectors)
    return splits


def _fold_on_disk(config: Config, fold: Splits) -> PlannedRun:
    """It takes as long as the run itself, so it has a directory and can be resumed."""
    tag = hex_digest(repr(fold.fingerprints()).encode())[:6]
    folder = f"{config.runtime.run_dir}/folds/{config.algorithm.method.rpartition(':')[2]}-{tag}"
    config = config.replace(run_dir=folder, eval_every=config.optimization.steps)
    return _planned("fold", config, fold, RESULT_ONLY)
