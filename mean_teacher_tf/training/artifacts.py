"""What a finished run holds: predictions, the teacher, its export and the result.

All four come from the weights of the last step. Once one of the last three exists, the run is never
trained again: a file that is missing or damaged is rebuilt from those same weights, or else named.
"""

import platform
from dataclasses import dataclass
from pathlib import Path

import keras
import tensorflow as tf

from mean_teacher_tf import __version__, tasks
from mean_teacher_tf.base import archives, messages
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.dataset import Splits, inference_batch_size
from mean_teacher_tf.engine.devices import Devices
from mean_teacher_tf.exporting import saved_model
from mean_teacher_tf.inference import output
from mean_teacher_tf.recipes.config import Config
from mean_teacher_tf.runs import checkpoints, teacher
from mean_teacher_tf.runs.directory import Damaged, Run
from mean_teacher_tf.tasks.interface import Task
from mean_teacher_tf.training import label_errors, saved_teacher
from mean_teacher_tf.training.build import TrainingState
from mean_teacher_tf.training.callbacks.tensorboard import TensorBoardWriter
from mean_teacher_tf.training.cross_validation import Predicted

PredictedBySet = dict[str, Predicted]  # under "validation" and "test"


@dataclass
class Outputs:
    run: Run
    config: Config
    data: Splits
    devices: Devices
    save: bool  # whether teacher.keras is wanted
    serve: bool  # whether its export is wanted too
    without_backbone: bool  # whether the run around this one holds its backbone

    def __post_init__(self) -> None:
        self.export = self.run.export / "1"
        saved = [self.run.teacher_file] if self.save else []
        if self.save and self.serve:
            saved.append(self.export)
        self.to_write = [self.run.predictions_file, *saved, self.run.result_file]

    def complete_without_training(self) -> bool:
        """Whether the run is whole, or could be made whole from teacher.keras.

        If not, it goes on from a checkpoint: that of the last step, if it had got so far before.
        """
        run = self.run
        if not any(path.exists() for path in (run.teacher_file, self.export, run.result_file)):
            return False
        self.to_write = [path for path in self.to_write if not self._is_whole(path)]
        if not self.to_write:
            return True
        faults = ", ".join(
            f"{path} is {'damaged' if path.exists() else 'missing'}" for path in self.to_write
        )
        if checkpoints.is_whole(run.checkpoints, self.config.steps):
            messages.say("Rebuilding", f"{faults}; the last checkpoint has the same weights")
            return False
        if teacher.is_whole(run.teacher_file):
            messages.say("Rebuilding", f"{faults}; teacher.keras has the same weights")
            self._write_from_teacher(teacher.load_teacher(run))
            return True
        raise UserError(
            f"{faults}, and there is neither a last checkpoint nor a teacher.keras to rebuild "
            "from. Restore them from a backup, or train again in another --run_dir."
        )

    def _is_whole(self, path: Path) -> bool:
        if path == self.run.teacher_file:
            return teacher.is_whole(path)
        if path == self.export:
            return saved_model.is_whole(path)
        if not path.exists():
            return False
        try:
            if path == self.run.result_file:
                self.run.result()
            else:
                archives.load(path)
        except (Damaged, archives.Unreadable):
            return False
        return True

    def write(
        self,
        setup: TrainingState,
        board: TensorBoardWriter,
        seconds_per_step: float | None,
        out_of_fold: Predicted | None,
    ) -> None:
        """Score the last step's weights on the whole of each held-out set, and save them."""
        task, step = setup.task, self.config.steps
        teachers: PredictedBySet = {}
        students: PredictedBySet = {}
        for name, examples in self.data.held_out.items():
            rows = setup.pipeline.plain(examples)
            for kept, network in ((teachers, setup.model.teacher), (students, setup.model.student)):
                predictions = setup.predictor(network, rows, examples)
                kept[name] = Predicted(task, examples, predictions, is_test=name == "test")
            board.pictures(step, name, task.reporter.pictures(teachers[name].scores))
            board.scalars(step, {f"final/{name}_{task.metric}": teachers[name].scores.value})
        board.flush()

        if self.config.from_files:
            # The test set is left out of this, so that its confidences are as honest as its error.
            held_out = (each for each in (out_of_fold, teachers.get("validation")) if each)
            task = task.calibrated_on([each.scores for each in held_out])
        teachers = {name: each.calibrated(task) for name, each in teachers.items()}
        if out_of_fold:
            ranked = label_errors.ranked(out_of_fold.calibrated(task))
            label_errors.write(self.run.path / "suspects.csv", ranked)

        classifier = None
        sample: archives.Arrays = {}
        if self.save:
            classifier, sample = saved_teacher.assemble(self.config, self.data, setup, task)
        self._write_files(task, classifier, teachers, students, seconds_per_step, sample)

    def _write_from_teacher(self, classifier: keras.Model) -> None:
        """The student and the timing are lost, so a rebuilt result has null for those."""
        last = output.answer_layer(classifier)
        record = {"classes": self.data.classes} | self.data.label_store.as_record()
        task = tasks.from_record(record | (last.calibration if last else {}))
        teachers: PredictedBySet = {}
        if {self.run.predictions_file, self.run.result_file} & set(self.to_write):
            for name, examples in self.data.held_out.items():
                images = examples.images.batches(inference_batch_size(examples.images.shape[1:]))
                batches = (classifier(batch).numpy() for batch in images)
                predictions = task.predictions(batches, examples.labels, examples.label_store)
                teachers[name] = Predicted(task, examples, predictions, is_test=name == "test")
        self._write_files(task, classifier, teachers, {}, None, {})

    def _write_files(
        self,
        task: Task,
        classifier: keras.Model | None,
        teachers: PredictedBySet,
        students: PredictedBySet,
        seconds_per_step: float | None,
        sample: archives.Arrays,
    ) -> None:
        """result.json comes last, since it marks the run as finished."""
        run = self.run
        if run.predictions_file in self.to_write:
            predictions = {name: each.predictions for name, each in teachers.items()}
            archives.save(run.predictions_file, predictions | sample)
        if run.teacher_file in self.to_write:
            teacher.save_teacher(run, classifier, self.without_backbone)
        if self.export in self.to_write:
            saved_model.export_in_run(run, classifier, task)
        if run.result_file in self.to_write:
            figures: dict[str, float | None] = {"step": self.config.steps}
            for name in ("test", "validation"):
                for prefix, sets in (("", teachers), ("student_", students)):
                    value = sets[name].scores.value if name in sets else None
                    figures[f"{prefix}{name}_{task.metric}"] = value
                if name in teachers:
                    figures |= teachers[name].scores.as_record(f"{name}_")
            figures["seconds_per_step"] = seconds_per_step
            run.write("result.json", figures | task.calibration | self._context())

    def _context(self) -> dict[str, object]:
        return {
            "counts": self.data.counts(),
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
                "precision": self.config.precision,
            },
        }
