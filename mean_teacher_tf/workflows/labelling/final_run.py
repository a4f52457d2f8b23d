"""Training the final model from the page, by the very command that the page shows."""

import re
import shlex
import subprocess
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.recipes.registry import DEFAULT_TASK
from mean_teacher_tf.runs.directory import Run
from mean_teacher_tf.workflows import child_process


class FinalRun:
    def __init__(self, flags: Sequence[str], task: str = DEFAULT_TASK) -> None:
        self._flags, self._task = list(flags), task
        self._process: subprocess.Popen | None = None
        self._starting = threading.Lock()
        self.report: Path | None = None
        self._state: dict[str, Any] = {"kind": "idle", "lines": []}

    def flags(self, class_names: Sequence[str]) -> list[str]:
        """The task is stated wherever the table alone might leave it in doubt."""
        is_plain = not any(re.search(r"[\s,;|\[]", name) for name in class_names)
        if self._task == DEFAULT_TASK and is_plain:
            return self._flags
        return [*self._flags, f"--task={self._task}"]

    def state(self, class_names: Sequence[str]) -> dict[str, Any]:
        command = shlex.join(["mean-teacher", "train", *self.flags(class_names)])
        return self._state | {"command": command}

    def start(self, class_names: Sequence[str]) -> None:
        if len(class_names) < 2:
            raise UserError("Label images of two classes first.")
        with self._starting:
            if self._state["kind"] != "running":
                self._process = child_process.start_training(self.flags(class_names))
                self._state = {"kind": "running", "lines": [], "topic": "Starting"}
                threading.Thread(target=self._follow, args=[self._process], daemon=True).start()

    def stop(self) -> None:
        """It saves its work, and the same command carries on."""
        if self._process and self._process.poll() is None:
            self._process.terminate()

    def _follow(self, process: subprocess.Popen) -> None:
        ended = {"kind": "failed", "lines": ["It stopped unexpectedly. The terminal may say why."]}
        with process:
            for event in child_process.events(process):
                if event.kind == "progress":
                    progress = {"topic": event.topic, "done": event.done, "total": event.total}
                    self._state = {"kind": "running", "lines": []} | progress
                elif event.kind == "finished":
                    self._state = {"kind": "running", "lines": [], "topic": "Working"}
                elif event.kind == "error":
                    ended = {"kind": "failed", "lines": [event.text]}
                elif event.kind == "done":
                    run = Run(Path(event.text).absolute())
                    self.report = run.report_file
                    ended = {"kind": "done", "lines": run.verdict()["summary"]}
        self._state = ended
