"""Training the final model from the page, by the very command that the page shows."""

import os
import re
import shlex
import subprocess
import threading
from collections.abc import Sequence
from typing import Any

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.recipes.registry import DEFAULT_TASK
from mean_teacher_tf.runs.directory import Run
from mean_teacher_tf.workflows import child_process
from mean_teacher_tf.workflows.labelling.notes import Notes

Json = dict[str, Any]


class FinalRun:
    """Its methods take the session's state, for the classes and the digest of the labels."""

    def __init__(self, flags: Sequence[str], notes: Notes, task: str = DEFAULT_TASK) -> None:
        self._flags, self._notes, self._task = list(flags), notes, task
        self._process: subprocess.Popen | None = None
        self._starting = threading.Lock()
        self._state: Json | None = None  # while it runs, and after it has failed

    @property
    def run(self) -> Run | None:
        """The last one that finished, also before a restart."""
        last = self._notes.get("final")
        run = Run(self._notes.folder / last["run"]) if last else None
        return run if run and run.has_verdict and run.report_file.exists() else None

    def flags(self, labels: Json) -> list[str]:
        """The task is stated wherever the table alone might leave it in doubt."""
        is_plain = not any(re.search(r"[\s,;|\[]", name) for name, _ in labels["classes"])
        if self._task == DEFAULT_TASK and is_plain:
            return self._flags
        return [*self._flags, f"--task={self._task}"]

    def state(self, labels: Json) -> Json:
        state = self._state or {"kind": "idle", "lines": []}
        if not self._state and (run := self.run):
            is_current = self._notes.get("final")["labels_digest"] == labels["labels_digest"]
            state = {
                "kind": "done" if is_current else "outdated",
                "lines": run.verdict()["summary"],
            }
        return state | {"command": shlex.join(["mean-teacher", "train", *self.flags(labels)])}

    def start(self, labels: Json) -> None:
        if len(labels["classes"]) < 2:
            raise UserError("Label images of two classes first.")
        with self._starting:
            if (self._state or {}).get("kind") != "running":
                self._process = child_process.start_training(self.flags(labels))
                self._state = {"kind": "running", "lines": [], "topic": "Starting"}
                followed = self._process, labels["labels_digest"]
                threading.Thread(target=self._follow, args=followed, daemon=True).start()

    def stop(self) -> None:
        """It saves its work, and the same command carries on."""
        if self._process and self._process.poll() is None:
            self._process.terminate()

    def _follow(self, process: subprocess.Popen, labels_digest: str) -> None:
        why = "It stopped unexpectedly. The terminal may say why."
        ended: Json | None = {"kind": "failed", "lines": [why]}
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
                    run = os.path.relpath(os.path.realpath(event.text), self._notes.folder)
                    self._notes.set("final", {"run": run, "labels_digest": labels_digest})
                    ended = None
        self._state = ended
