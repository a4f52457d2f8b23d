"""What a finished run holds: predictions, the teacher, its export and the result.

All four come from the weights of the last step. Once one of the last three exists, the run is never
trained again: a file that is missing or damaged is rebuilt from those same weights, or else named.
"""

import functools
import platform
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import keras
import tensorflow as tf

from mean_teacher_tf import __version__, pipelines, tasks
from mean_teacher_tf.base import archives, messages
from mean_teacher_tf.base.archives import Arrays
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.dataset import Splits
from mean_teacher_tf.data.tables import table_io
from mean_teacher_tf.engine.devices import Devices
from mean_teacher_tf.exporting import saved_model
from mean_teacher_tf.inference.model import InferenceModel
from mean_teacher_tf.pipelines import tiles
from mean_teacher_tf.recipes.config import Config
from mean_teacher_tf.runs import checkpoints, teacher
from mean_teacher_tf.runs.directory import Damaged, Run
from mean_teacher_tf.tasks.interface import SuspectLabel, Task
from mean_teacher_tf.training import areas
from mean_teacher_tf.training.build import TrainingState
from mean_teacher_tf.training.callbacks.tensorboard import TensorBoardWriter
from mean_teacher_tf.training.predictions import ScoredSet
from mean_teacher_tf.training.sample import finished_model

ScoredSets = dict[str, ScoredSet]  # under "validation" and "test"


class Wanted(NamedTuple):
    """What a run should produce besides its result."""

    teacher: bool = True  # teacher.keras
    export: bool = True  # the SavedModel, which needs that
    verdict: bool = False
    backbone: bool = True  # in teacher.keras. A baseline can use the main run's frozen one.


@dataclass
class Artifacts:
    run: Run
    config: Config
    splits: Splits
    devices: Devices
    wanted: Wanted

    def __post_init__(self) -> None:
        self.export = self.run.export / "1"
        saved = [self.run.teacher_file] if self.wanted.teacher else []
        saved += [self.export] if self.wanted.export else []
        self.to_write = [self.run.predictions_file, *saved, self.run.result_file]

    def complete_without_training(self) -> bool:
        """Whether the run is whole, or could be made whole from teacher.keras.

        If not, it goes on from a checkpoint: that of the last step, if it had got so far before.
        """
        run = self.run
        if not any(path.exists() for path in (run.teacher_file, self.export, run.result_file)):
            return False
        self.to_write = [path for path in self.to_write if not self._is_intact(path)]
        if not self.to_write:
            return True
        faults = ", ".join(
            f"{path} is {'damaged' if path.exists() else 'missing'}" for path in self.to_write
        )
        if checkpoints.is_intact(run.checkpoints, self.config.optimization.steps):
            messages.say("Rebuilding", f"{faults}; the last checkpoint has the same weights")
            return False
        if teacher.is_intact(run.teacher_file):
            messages.say("Rebuilding", f"{faults}; teacher.keras has the same weights")
            self._write_from_teacher(teacher.load_teacher(run))
            return True
        raise UserError(
            f"{faults}, and there is neither a last checkpoint nor a teacher.keras to rebuild "
            "from. Restore them from a backup, or train again in another --run_dir."
        )

    def _is_intact(self, path: Path) -> bool:
        if path == self.run.teacher_file:
            return teacher.is_intact(path)
        if path == self.export:
            return saved_model.is_intact(path)
        if not path.exists():
            return False
        try:
            if path == self.run.result_file:
                self.run.result()
            else:
                archives.load(path)
        except Damaged, archives.Unreadable:
            return False
        return True

    def write(self, state: TrainingState, seconds_per_step: float | None, folds: ScoredSet) -> None:
        """Score the last step's weights on the whole of each held-out set, and save them."""
        state = areas.matched(state, self.splits.train)
        task, model, step = state.task, state.model, self.config.optimization.steps
        teachers: ScoredSets = {}
        students: ScoredSets = {}
        for name, examples in self.splits.held_out.items():
            scored = functools.partial(ScoredSet, task, examples, is_test=name == "test")
            teachers[name] = scored(state.predict(examples))
            if tiles.counts(examples).sum() <= task.max_scored_for_student:
                students[name] = scored(state.predict(examples, model.student))

        if self.config.data.from_files:
            # The test set is left out of this, so that it measures the calibration without bias.
            held_out = filter(None, (folds, teachers.get("validation")))
            task = task.calibrated_on([each.scores for each in held_out])
        with closing(TensorBoardWriter(self.run.tensorboard)) as writer:
            for name, each in teachers.items():
                exact = state.as_exported(each.predictions, each.examples, task)
                teachers[name] = replace(each, predictions=exact).calibrated(task)
                writer.charts(step, name, task.reporter.charts(teachers[name].scores))
                writer.scalars(step, {f"final/{name}_{task.metric}": teachers[name].scores.value})
        if suspects := folds.calibrated(task).suspects():
            file = self.run.path / "suspects.csv"
            table_io.write_unless_edited(file, SuspectLabel._fields, suspects)
        saved, sample = state.inference, Arrays()
        if self.wanted.teacher:
            saved, sample = finished_model(state, task, self.splits.train)
        self._write_files(task, saved, teachers, students, seconds_per_step, sample)

    def _write_from_teacher(self, model: InferenceModel) -> None:
        """The student and the timing are lost, so a rebuilt result has null for those."""
        task = tasks.from_description(self.splits.label_store.describe() | model.output.calibration)
        teachers: ScoredSets = {}
        if {self.run.predictions_file, self.run.result_file} & set(self.to_write):
            for name, examples in self.splits.held_out.items():
                outputs = pipelines.for_config(self.config).predict(model, examples)
                batches = (each.for_scoring for each in outputs)
                predictions = task.predictions(batches, examples.labels, examples.label_store)
                teachers[name] = ScoredSet(task, examples, predictions, is_test=name == "test")
        self._write_files(task, model, teachers, {}, None, {})

    def _write_files(
        self,
        task: Task,
        model: InferenceModel,
        teachers: ScoredSets,
        students: ScoredSets,
        seconds_per_step: float | None,
        sample: Arrays,
    ) -> None:
        """result.json comes last, since it marks the run as finished."""
        run = self.run
        if run.predictions_file in self.to_write:
            predictions = {name: each.predictions for name, each in teachers.items()}
            archives.save(run.predictions_file, predictions | sample)
        if run.teacher_file in self.to_write:
            teacher.save_teacher(run, model, without_backbone=not self.wanted.backbone)
        if self.export in self.to_write:
            saved_model.export_in_run(run, model, task)
        if run.result_file in self.to_write:
            result: dict[str, float | None] = {"step": self.config.optimization.steps}
            for name in ("test", "validation"):
                for prefix, sets in (("", teachers), ("student_", students)):
                    value = sets[name].scores.value if name in sets else None
                    result[f"{prefix}{name}_{task.metric}"] = value
                if name in teachers:
                    result |= teachers[name].scores.as_dict(f"{name}_")
            result["seconds_per_step"] = seconds_per_step
            run.write("result.json", result | task.calibration | self._context())

    def _context(self) -> dict[str, object]:
        return {
            "counts": self.splits.counts(),
            "versions": {
                "mean_teacher_tf": __version__,
                "python": platform.python_version(),
                "tensorflow": tf.__version__,
                "keras": keras.__version__,
            },
            "hardware": {
                "device": self.devices.name,
                "workers": self.devices.workers,
                "replicas": self.devices.strategy.num_replicas_in_sync,
                "precision": self.config.runtime.precision,
            },
        }
