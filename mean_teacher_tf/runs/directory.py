"""The files of a run directory, and how to read them."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mean_teacher_tf.base import archives, atomic
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.dataset import Splits
from mean_teacher_tf.data.images.preprocessing import Preprocessing
from mean_teacher_tf.recipes.config import RECIPE_DEFAULTS, Config
from mean_teacher_tf.recipes.flagfiles import read_flagfile
from mean_teacher_tf.runs.identity import identity

if TYPE_CHECKING:
    from mean_teacher_tf.tasks.interface import Task

FORMAT_VERSION = 2
MODELS = ("shipped", "teacher", "labels_only")
REBUILD_ADVICE = "The run's training command rebuilds it."


class Damaged(UserError):
    """A file of a run cannot be read."""


@dataclass(frozen=True)
class Run:
    """Paths inside it are relative, so a run can be moved."""

    path: Path

    @classmethod
    def for_recipe(cls, config: Config, data: Splits) -> "Run":
        if config.run_dir:
            return cls(Path(config.run_dir))
        source = Path(config.dataset).stem if config.from_files else config.dataset
        name = re.sub(r"\W+", "_", source)[:40]
        labels, method = data.counts()["labeled"], config.method.rpartition(":")[2]
        tag = f"{identity(config, data):016x}"[:10]
        new = Path("runs", f"{name}-{labels}-{method}-seed{config.seed}-{tag}")
        return cls(min(new.parent.glob(f"*-{tag}"), default=new))  # the data may have been renamed

    @classmethod
    def finished_at(cls, path: str) -> "Run":
        """An existing run with a trained teacher."""
        run = cls(Path(path).expanduser())
        if not run.started:
            raise UserError(f"--run_dir={path} is not a run directory.")
        run.description()
        if run.finished and not run.teacher_file.exists():
            raise Damaged(f"{run.teacher_file} is missing. {REBUILD_ADVICE}")
        if not run.teacher_file.exists():
            raise UserError(f"--run_dir={path} has not finished. Its training command carries on.")
        return run

    @property
    def baseline(self) -> "Run":
        """Where its labels-only twin is kept. A run of format 1 may have one beside it."""
        inside = Run(self.path / "labels_only")
        beside = Run(Path(f"{os.path.abspath(self.path)}-labels-only"))
        has_one_beside = self.started and self.began_in_format_1 and beside.started
        return beside if has_one_beside and not inside.started else inside

    def model(self, name: str) -> "Run":
        """The run that holds one of the MODELS: this one, or its twin."""
        if name not in MODELS:
            raise UserError(f"--model={name} must be one of {', '.join(MODELS)}.")
        if name == "teacher":
            return self
        ship = self.verdict()["ship"] if self.has_verdict else "export/1"
        named = Path(ship).parent.parent
        if named == Path():
            if name == "shipped":
                return self
            baseline = self.baseline
        else:
            baseline = Run(self.path / named)
        if not baseline.started:
            why = "The verdict named it. " * (name == "shipped")
            raise UserError(
                f"There is no labels-only model at {baseline.path}. {why}"
                "The run's training command makes it, or give --model=teacher."
            )
        return Run.finished_at(str(baseline.path))

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def tensorboard(self) -> Path:
        return self.path / "tensorboard"

    @property
    def teacher_file(self) -> Path:
        return self.path / "teacher.keras"

    @property
    def export(self) -> Path:
        return self.path / "export"

    @property
    def predictions_file(self) -> Path:
        return self.path / "predictions.npz"

    @property
    def folds_file(self) -> Path:
        return self.path / "folds.npz"

    @property
    def result_file(self) -> Path:
        return self.path / "result.json"

    @property
    def started(self) -> bool:
        return (self.path / "run.json").exists()

    @property
    def finished(self) -> bool:
        return self.result_file.exists()

    @property
    def has_verdict(self) -> bool:
        return (self.path / "verdict.json").exists()

    @property
    def began_in_format_1(self) -> bool:
        description = self.description()
        return description.get("migrated_from", description["format_version"]) == 1

    def write(self, name: str, content: dict[str, Any]) -> None:
        text = json.dumps({"format_version": FORMAT_VERSION} | content, indent=2, allow_nan=False)
        atomic.write_text(self.path / name, text + "\n")

    def description(self) -> dict[str, Any]:
        return _read_json(self.path / "run.json", "Restore it from a backup.")

    def result(self) -> dict[str, Any]:
        if not self.finished:
            raise UserError(f"{self.path} has not finished. Its training command carries on.")
        return _read_json(self.result_file, REBUILD_ADVICE)

    def verdict(self) -> dict[str, Any]:
        return _read_json(self.path / "verdict.json", REBUILD_ADVICE)

    def classes(self) -> list[str]:
        return self.description()["classes"]

    def steps(self) -> int:
        return self.description()["recipe"].get("steps", RECIPE_DEFAULTS["steps"])

    def task_name(self) -> str:
        return self.description().get("task", "classification")

    def task(self) -> "Task":
        """Its task, with the calibration of its teacher. This loads TensorFlow."""
        from mean_teacher_tf import tasks

        return tasks.from_record(self.description() | self.result())

    def preprocessing(self, shape: tuple[int, ...]) -> Preprocessing:
        """How files were read for its teacher, which takes pixels of this shape."""
        description = self.description()
        framing = description["recipe"].get("framing", RECIPE_DEFAULTS["framing"])
        return Preprocessing(tuple(shape), framing, description.get("bits"))

    def config(self) -> Config:
        file = self.path / "config.flags"
        text = file.read_text(encoding="utf-8", errors="surrogateescape")
        if "\n--verdict=" not in text or not text.endswith("\n"):  # its last line
            raise Damaged(f"{file} is damaged. {REBUILD_ADVICE}")
        return Config(**read_flagfile(text))

    def predictions(self, name: str) -> np.ndarray:
        """The teacher's predictions on the validation or the test set."""
        return _read_arrays(self.predictions_file)[name]

    def sample(self) -> archives.Arrays:
        """The "digests", "predictions" and "familiarity" of some training images, if kept."""
        arrays = _read_arrays(self.predictions_file)
        return {
            name.removeprefix("sample_"): arrays[name]
            for name in arrays
            if name.startswith("sample_")
        }

    def digests(self) -> archives.Arrays:
        """Hashes of the pictures that were "labeled", "unlabeled" and "held_out".

        A run on files also has the first kind's "labels", and the first two kinds' "signatures".
        """
        return _read_arrays(self.path / "digests.npz")


def _read_json(file: Path, advice: str) -> dict[str, Any]:
    try:
        content = json.loads(file.read_text(encoding="utf-8"))
        newer = content["format_version"] > FORMAT_VERSION
    except (ValueError, LookupError, TypeError):
        raise Damaged(f"{file} is damaged. {advice}") from None
    if newer:
        raise UserError(
            f"{file} has format_version {content['format_version']}, and this "
            f"release reads up to {FORMAT_VERSION}. Upgrade mean-teacher-tf."
        )
    return content


def _read_arrays(file: Path) -> archives.Arrays:
    try:
        return archives.load(file)
    except archives.Unreadable as reason:
        raise Damaged(f"{file} cannot be read ({reason}). {REBUILD_ADVICE}") from None
