"""Training a sweep's runs, each by `mean-teacher train` in a process of its own."""

import os
import signal
import subprocess
import sys
from pathlib import Path

from mean_teacher_tf import console, signals
from mean_teacher_tf.errors import Interrupted
from mean_teacher_tf.sweep.plan import Plan, Trial

_SHOWN = ("Resuming", "Training", "Warning")  # the rest of what a run prints is only in its log


def train_all(plan: Plan, logs: Path, failures: dict[Path, str]) -> None:
    """Train every unfinished run, a seed at a time. Note in `failures` why any failed."""
    pairs = [(setting, trial) for setting in plan.settings for trial in setting.trials]
    pairs.sort(key=lambda pair: pair[1].config.seed)
    runs = {trial.run: (setting, trial) for setting, trial in pairs}  # equal runs count once
    todo = [pair for run, pair in runs.items() if not run.finished]
    done = len(runs) - len(todo)
    console.say("Runs", f"{len(runs)}, of which {done} are finished")
    for number, (setting, trial) in enumerate(todo, done + 1):
        console.say(f"Run {number}/{len(runs)}", f"{setting}, seed {trial.config.seed}")
        log = logs / f"{trial.run.path.name}.txt"
        if reason := _train(trial, log):
            failures[trial.run.path] = reason
            console.say("Failed", f"{reason} See {log}")
        else:
            error = trial.run.result()[f"{plan.held_out}_error"]
            console.say("Result", f"{plan.held_out} error {error:.2%}")


def _train(trial: Trial, log: Path) -> str | None:
    """Why the run failed, if it did. Ctrl-C and SIGTERM wait for it to save, and then stop all."""
    flags = [*trial.config.to_flagfile().split("\n")[:-1], f"--run_dir={trial.run.path}"]
    log.parent.mkdir(exist_ok=True)
    received: list[int] = []
    last = ""

    def stop(number: int, _: object) -> None:
        again = number == signal.SIGINT and number in received  # a second Ctrl-C does not wait
        child.send_signal(signal.SIGKILL if again else signal.SIGTERM)
        received.append(number)

    with (
        open(log, "a", encoding="utf-8", buffering=1) as file,
        subprocess.Popen(
            [sys.executable, "-P", "-m", "mean_teacher_tf", "train", *flags],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=os.environ | {"PYTHONIOENCODING": "utf-8", "PYTHONPATH": os.pathsep.join(sys.path)},
            encoding="utf-8",
            errors="replace",
        ) as child,
        signals.sent_to(stop),
    ):
        for line in child.stdout or ():
            file.write(line)
            last = line.strip() or last
            if line.startswith(_SHOWN):
                print(line, end="", flush=True)
        status = child.wait()
    if received:
        raise Interrupted("Stopped", received[0])
    if status < 0:
        return f"It was ended by {signal.Signals(-status).name}."
    return last.removeprefix("Error: ") if status else None
