"""The files of a run directory, and how to read them."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mean_teacher_tf.base import archives, atomic
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.examples import Data
from mean_teacher_tf.recipes.config import RECIPE_DEFAULTS, Config
from mean_teacher_tf.recipes.flagfiles import read_flagfile
from mean_teacher_tf.runs.identity import identity

FORMAT_VERSION = 2
REBUILD_ADVICE = "The run's training command rebuilds it."


class Damaged(UserError):
    """A file of a run cannot be read."""


@dataclass(frozen=True)
class Run:
    """Paths inside it are relative, so a run can be moved."""

    path: Path

    @classmethod
    def for_recipe(cls, config: Config, data: Data) -> "Run":
        if config.run_dir:
            return cls(Path(config.run_dir))
        source = Path(config.dataset).stem if config.from_files else config.dataset
        name = re.sub(r"\W+", "_", source)[:40]
        labels = data.counts()["labeled"]
        tag = f"{identity(config, data):016x}"[:10]
        new = Path("runs", f"{name}-{labels}-{config.method}-seed{config.seed}-{tag}")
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
    def result_file(self) -> Path:
        return self.path / "result.json"

    @property
    def started(self) -> bool:
        return (self.path / "run.json").exists()

    @property
    def finished(self) -> bool:
        return self.result_file.exists()

    def write(self, name: str, content: dict[str, Any]) -> None:
        text = json.dumps({"format_version": FORMAT_VERSION} | content, indent=2, allow_nan=False)
        atomic.write_text(self.path / name, text + "\n")

    def description(self) -> dict[str, Any]:
        return _read_json(self.path / "run.json", "Restore it from a backup.")

    def result(self) -> dict[str, Any]:
        if not self.finished:
            raise UserError(f"{self.path} has not finished. Its training command carries on.")
        return _read_json(self.result_file, REBUILD_ADVICE)

    def classes(self) -> list[str]:
        return self.description()["classes"]

    def framing(self) -> str:
        """How the teacher expects a picture to be made square."""
        return self.description()["recipe"].get("framing", RECIPE_DEFAULTS["framing"])

    def config(self) -> Config:
        file = self.path / "config.flags"
        text = file.read_text(encoding="utf-8", errors="surrogateescape")
        if "\n--verdict=" not in text or not text.endswith("\n"):  # its last line
            raise Damaged(f"{file} is damaged. {REBUILD_ADVICE}")
        return Config(**read_flagfile(text))

    def probabilities(self, name: str) -> np.ndarray:
        """The teacher's predictions on the validation or the test set."""
        return _read_arrays(self.predictions_file)[name]

    def digests(self) -> archives.Arrays:
        """Hashes of the pictures that were "labeled", "unlabeled" and "held_out"."""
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
