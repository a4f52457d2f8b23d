"""The run directory: what is in it, how it is named, and who may write to it."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from mean_teacher_tf import atomic
from mean_teacher_tf.config import FIELDS, Config, read_flagfile
from mean_teacher_tf.data import tables
from mean_teacher_tf.data.examples import Data, digest
from mean_teacher_tf.errors import UserError

FORMAT_VERSION = 1


def identity(config: Config, data: Data) -> int:
    """Equal for the same recipe on the same content, wherever that is stored."""
    return digest(json.dumps([config.recipe(), data.fingerprints()], sort_keys=True).encode())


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
        tag, labels = f"{identity(config, data):016x}"[:10], data.counts()["labeled"]
        new = Path("runs", f"{name}-{labels}-{config.method}-seed{config.seed}-{tag}")
        return cls(min(new.parent.glob(f"*-{tag}"), default=new))  # the data may have been renamed

    @classmethod
    def finished_at(cls, path: str) -> "Run":
        """An existing run with a trained teacher."""
        run = cls(Path(path).expanduser())
        if not (run.path / "run.json").exists():
            raise UserError(f"--run_dir={path} is not a run directory.")
        run.description()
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
    def finished(self) -> bool:
        return (self.path / "result.json").exists()

    def _read(self, name: str) -> dict[str, Any]:
        try:
            content = json.loads((self.path / name).read_text(encoding="utf-8"))
            newer = content["format_version"] > FORMAT_VERSION
        except (ValueError, LookupError, TypeError):
            raise UserError(f"{self.path / name} is damaged.") from None
        if newer:
            raise UserError(
                f"{self.path / name} has format_version {content['format_version']}, and this "
                f"release reads up to {FORMAT_VERSION}. Upgrade mean-teacher-tf."
            )
        return content

    def write(self, name: str, content: dict[str, Any]) -> None:
        text = json.dumps({"format_version": FORMAT_VERSION, **content}, indent=2, allow_nan=False)
        atomic.write_text(self.path / name, text + "\n")

    def description(self) -> dict[str, Any]:
        return self._read("run.json")

    def result(self) -> dict[str, Any]:
        return self._read("result.json")

    def classes(self) -> list[str]:
        return self.description()["classes"]

    def config(self) -> Config:
        text = (self.path / "config.flags").read_text(encoding="utf-8", errors="surrogateescape")
        return Config(**read_flagfile(text))

    def probabilities(self, name: str) -> np.ndarray:
        """The teacher's predictions on the validation or the test set."""
        with np.load(self.path / "predictions.npz") as arrays:
            return arrays[name]

    def digests(self) -> dict[str, np.ndarray]:
        """Hashes of the pictures that were "labeled", "unlabeled" and "held_out"."""
        with np.load(self.path / "digests.npz") as arrays:
            return dict(arrays)

    @contextmanager
    def claimed(self, config: Config, data: Data) -> Iterator[None]:
        """Hold the directory for this process, once it is known to be new or this run's own."""
        known = (self.path / "run.json").exists()
        self.path.mkdir(parents=True, exist_ok=True)
        if not known and any(not name.startswith(".") for name in os.listdir(self.path)):
            raise UserError(f"--run_dir={self.path} holds other files. Name a new folder.")
        lock = filelock.FileLock(self.path / ".lock", blocking=False)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise UserError(f"Another process is training in {self.path}.") from None
        try:
            self.check_same(config, data)
            if not (self.path / "run.json").exists():
                own = {"classes": data.classes, "recipe": config.recipe()}
                self.write("run.json", own | {"data": data.fingerprints()})
            self._clear_partial_writes()
            self._record_inputs(config, data)
            yield
        finally:
            lock.release()

    def check_same(self, config: Config, data: Data) -> None:
        """Refuse a directory that holds a different run."""
        if not (self.path / "run.json").exists():
            return
        stored = self.description()
        if self.finished:
            self.result()
        differences = [
            f"--{name} is {there} there and {here} here"
            for name in FIELDS
            if (there := stored["recipe"].get(name, FIELDS[name].default))
            != (here := config.recipe().get(name, FIELDS[name].default))
        ]
        changed = [
            part for part, hash_ in data.fingerprints().items() if stored["data"][part] != hash_
        ]
        if changed:
            differences.append(f"the data differs in its {' and '.join(changed)}")
        if differences:
            advice = "Move it, or name another --run_dir."
            raise UserError(f"{self.path} holds another run: {'; '.join(differences)}. {advice}")

    def _clear_partial_writes(self) -> None:
        for folder in (self.path, self.checkpoints, self.export):
            for leftover in folder.glob(f"{atomic.PARTIAL}*"):
                shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()

    def _record_inputs(self, config: Config, data: Data) -> None:
        """Rewritten at every start, since the data may have moved."""
        atomic.write_text(self.path / "config.flags", config.to_flagfile())
        used = {"labeled": data.train.take(data.train.labeled), "validation": data.validation}
        rows = (
            (name, role, data.classes[label])
            for role, examples in used.items()
            for name, label in zip(examples.names, examples.labels, strict=True)
        )
        tables.write(self.path / "split.csv", ("image", "role", "label"), rows)
        with atomic.writing(self.path / "digests.npz") as partial:
            np.savez(
                partial,
                labeled=used["labeled"].digests,
                unlabeled=data.train.digests[~data.train.labeled],
                held_out=np.concatenate([data.validation.digests, data.test.digests]),
            )
        if data.problems:
            tables.write(self.path / "problems.csv", ("path", "problem"), data.problems)
        else:
            (self.path / "problems.csv").unlink(missing_ok=True)
