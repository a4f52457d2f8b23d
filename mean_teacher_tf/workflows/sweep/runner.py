"""Training a sweep's runs, as `mean-teacher train` would, in another process."""

import signal
from contextlib import closing
from pathlib import Path

from mean_teacher_tf.base import messages, signals
from mean_teacher_tf.base.errors import Interrupted, UserError
from mean_teacher_tf.base.messages.console import Console
from mean_teacher_tf.recipes import plugins
from mean_teacher_tf.recipes.flagfiles import as_arguments
from mean_teacher_tf.workflows.sweep.plan import Plan, Trial
from mean_teacher_tf.workflows.sweep.worker import Worker


def train_all(plan: Plan, logs: Path, failures: dict[Path, str]) -> None:
    """Train every unfinished run, a seed at a time. Note in `failures` why any failed."""
    pairs = [(setting, trial) for setting in plan.settings for trial in setting.trials]
    pairs.sort(key=lambda pair: pair[1].config.seed)
    runs = {trial.run: (setting, trial) for setting, trial in pairs}  # equal runs count once
    todo = [pair for run, pair in runs.items() if not run.finished]
    done = len(runs) - len(todo)
    messages.say("Runs", f"{len(runs)}, of which {done} are finished")
    logs.mkdir(exist_ok=True)
    planned_code = _plugin_hashes(plan)
    with open(logs / "stderr.txt", "a") as errors, closing(Worker(errors)) as worker:
        for number, (setting, trial) in enumerate(todo, done + 1):
            if _plugin_hashes(plan) != planned_code:
                raise UserError("Your module has changed, and one table must not mix two versions.")
            messages.say(f"Run {number}/{len(runs)}", f"{setting}, seed {trial.config.seed}")
            if trial.run.started:
                messages.say("Resuming", "from its last checkpoint")
            log = logs / f"{trial.run.path.name}.txt"
            if reason := _train(worker, trial, log):
                failures[trial.run.path] = reason
                messages.say("Failed", f"{reason} See {log}")
            else:
                messages.say("Result", f"{plan.title} {trial.run.result()[plan.key]:.2%}")


def _plugin_hashes(plan: Plan) -> set[str]:
    configs = [setting.trials[0].config for setting in plan.settings]
    names = {config.flags()[flag] for config in configs for flag in plugins.PLUGIN_FLAGS}
    return set(map(plugins.identity, filter(plugins.is_plugin, names)))


def _train(worker: Worker, trial: Trial, log: Path) -> str | None:
    """Why the run failed, if it did. Ctrl-C and SIGTERM wait for it to save, and then stop all."""
    received: list[int] = []
    failure, is_done = "It failed unexpectedly, and stderr.txt beside its log may say why.", False

    def stop(number: int, _: object) -> None:
        again = number == signal.SIGINT and number in received  # a second Ctrl-C does not wait
        if worker.process:
            (worker.process.kill if again else worker.process.terminate)()
        received.append(number)

    with open(log, "a", encoding="utf-8", buffering=1) as file, signals.sent_to(stop):
        write_to_log = Console(file)
        worker.start(trial.config.runtime.replicas)
        for event in () if received else worker.train(as_arguments(trial.flags)):
            write_to_log(event)
            is_done = event.kind == "done"
            if event.kind == "error":
                failure = event.text
            elif event.kind in ("warning", "progress", "finished"):  # the rest is in the log
                messages.send(event)
        status = 0 if is_done else worker.close()
    if received:
        raise Interrupted("Stopped", received[0])
    if status < 0:
        return f"It was ended by {signal.Signals(-status).name}."
    return None if is_done else failure
