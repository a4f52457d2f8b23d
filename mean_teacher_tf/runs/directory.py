"""The files of a run directory, and how to read them."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mean_teacher_tf import __version__
from mean_teacher_tf.base import archives, atomic
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.dataset import Splits
from mean_teacher_tf.data.images.preprocessing import Preprocessing
from mean_teacher_tf.data.load import RecordedSplit
from mean_teacher_tf.recipes.config import RECIPE_DEFAULTS, Config, Values
from mean_teacher_tf.recipes.flagfiles import read_flagfile
from mean_teacher_tf.recipes.schema import DataConfig
from mean_teacher_tf.runs.identity import identity
from mean_teacher_tf.runs.migrations import files, format_1_data, recipes

FORMAT_VERSION = 3
MODEL_TITLES = {"teacher": "teacher", "labels_only": "labels-only model", "frozen": "frozen start"}
MODELS = ("shipped", *MODEL_TITLES)
REBUILD_ADVICE = "The run's training command rebuilds it."


class Damaged(UserError):
    """A file of a run cannot be read."""


@dataclass(frozen=True)
class _Child:
    """An attribute that gives the path of a file or folder in the run directory."""

    name: str

    def __get__(self, run: Run, owner: Any = None) -> Path:
        return run.path / self.name


@dataclass(frozen=True)
class Run:
    """Paths inside it are relative, so a run can be moved."""

    path: Path

    checkpoints = _Child("checkpoints")
    tensorboard = _Child("tensorboard")
    export = _Child("export")
    teacher_file = _Child("teacher.keras")
    predictions_file = _Child("predictions.npz")
    folds_file = _Child("folds.npz")
    report_file = _Child("report.html")
    result_file = _Child("result.json")

    @classmethod
    def for_config(cls, config: Config, splits: Splits) -> Run:
        if config.runtime.run_dir:
            return cls(Path(config.runtime.run_dir))
        data = config.data
        stem = Path(data.dataset).stem if data.from_files else data.dataset
        name = re.sub(r"\W+", "_", stem)[:40]
        labels, method = splits.counts()["labeled"], config.algorithm.method.rpartition(":")[2]
        tag = f"{identity(config, splits):016x}"[:10]
        new = Path("runs", f"{name}-{labels}-{method}-seed{config.seed}-{tag}")
        return cls(min(new.parent.glob(f"*-{tag}"), default=new))  # the data may have been renamed

    @classmethod
    def finished_at(cls, path: str) -> Run:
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
    def baseline(self) -> Run:
        """The run of its labels-only baseline."""
        inside = Run(self.path / "labels_only")
        if inside.started or not self.started:
            return inside
        return Run(files.baseline_beside(self.path, self.description()) or inside.path)

    @property
    def frozen_start(self) -> Run:
        """The run of the frozen recipe that this one was fine-tuned from."""
        return Run(self.path / "frozen")

    @property
    def shipped(self) -> str:
        """The name of the model that its verdict chose."""
        export = self.verdict()["ship"] if self.has_verdict else "export/1"
        return {"export/1": "teacher", "frozen/export/1": "frozen"}.get(export, "labels_only")

    def model(self, name: str) -> Run:
        """The run that holds one of the MODELS: this one, or one that it was compared with."""
        if name not in MODELS:
            raise UserError(f"--model={name} must be one of {', '.join(MODELS)}.")
        chosen = self.shipped if name == "shipped" else name
        if chosen == "teacher":
            return self
        run = self.frozen_start if chosen == "frozen" else self.baseline
        if not run.started:
            why = "The verdict named it. " if name == "shipped" else ""
            needs = "--finetune with a verdict" if chosen == "frozen" else "a verdict"
            raise UserError(
                f"There is no {MODEL_TITLES[chosen]} at {run.path}. {why}"
                f"The run's training command makes it, given {needs}. Or give --model=teacher."
            )
        return Run.finished_at(str(run.path))

    @property
    def started(self) -> bool:
        return (self.path / "run.json").exists()

    @property
    def finished(self) -> bool:
        return self.result_file.exists()

    @property
    def has_verdict(self) -> bool:
        return (self.path / "verdict.json").exists()

    def write(self, name: str, content: dict[str, Any]) -> None:
        text = json.dumps(content | {"format_version": FORMAT_VERSION}, indent=2, allow_nan=False)
        atomic.write_text(self.path / name, text + "\n")

    def description(self) -> dict[str, Any]:
        """The content of run.json."""
        return files.with_all_keys(_read_json(self.path / "run.json", "Restore it from a backup."))

    @property
    def is_from_other_release(self) -> bool:
        return self.started and self.description()["release"] != __version__

    def recipe(self) -> Values:
        return RECIPE_DEFAULTS | self.description()["recipe"]

    def recorded_split(self) -> RecordedSplit | None:
        """For `load_data`, if today's rules would not give the run the data that it began with."""
        if self.started and files.began_in_format_1(self.description()):
            return format_1_data.read(self.path, self.description())
        return None

    def result(self) -> dict[str, Any]:
        if not self.finished:
            raise UserError(f"{self.path} has not finished. Its training command carries on.")
        return _read_json(self.result_file, REBUILD_ADVICE)

    def verdict(self) -> dict[str, Any]:
        return _read_json(self.path / "verdict.json", REBUILD_ADVICE)

    def preprocessing(self, shape: tuple[int, ...]) -> Preprocessing:
        """How files were read for its teacher, which takes pixels of this shape."""
        description = self.description()
        is_format_1 = files.began_in_format_1(description)
        kind = format_1_data.Format1Preprocessing if is_format_1 else Preprocessing
        return kind(
            shape, self.recipe()["framing"], description["bits"], description["fourth_band"]
        )

    def config(self) -> Config:
        file, description = self.path / "config.flags", self.description()
        text = file.read_text(encoding="utf-8", errors="surrogateescape")
        values = read_flagfile(text) if text.endswith("\n") else {}
        if not {"dataset", *description["recipe"]} <= values.keys():
            raise Damaged(f"{file} is damaged. {REBUILD_ADVICE}")
        return Config.from_flags(
            recipes.reading(description) | values | {"task": description["task"]}
        )

    def data_config(self) -> DataConfig:
        """How its files were read. Predicting does not depend on an intact config.flags."""
        try:
            return self.config().data
        except UserError, OSError:
            return DataConfig()

    def predictions(self, name: str) -> np.ndarray:
        """The teacher's predictions on the validation or the test set."""
        return _read_arrays(self.predictions_file)[name]

    def sample(self) -> archives.Arrays:
        """The "digests", "predictions" and "familiarity" of some training images, if kept."""
        arrays = _read_arrays(self.predictions_file)
        names = ("digests", "predictions", "familiarity") if "sample_digests" in arrays else ()
        return {name: arrays[f"sample_{name}"] for name in names}

    def unlike(self) -> archives.Arrays:
        """The "digests" and "vectors" of the images that --familiar_only left out, if any."""
        arrays = _read_arrays(self.predictions_file)
        names = ("digests", "vectors") if len(arrays.get("unlike_digests", ())) else ()
        return {name: arrays[f"unlike_{name}"] for name in names}

    def digests(self) -> archives.Arrays:
        """Hashes of the images that were "labeled", "unlabeled" and "held_out".

        A run on files also has "labels", and the training set's perceptual hashes as "signatures".
        """
        return _read_arrays(self.path / "digests.npz")


def _read_json(file: Path, advice: str) -> dict[str, Any]:
    try:
        content = json.loads(file.read_text(encoding="utf-8"))
        newer = content["format_version"] > FORMAT_VERSION
    except ValueError, LookupError, TypeError:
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
