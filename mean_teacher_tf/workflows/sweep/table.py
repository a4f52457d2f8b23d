"""A sweep's errors, as CSV and Markdown."""

import re
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from mean_teacher_tf.base import atomic
from mean_teacher_tf.data.tables import table_io
from mean_teacher_tf.workflows.sweep.plan import Plan, Setting


@dataclass(frozen=True)
class Row:
    """One setting's results. Its metrics cover the runs that finished, and are None without any."""

    setting: Setting
    by_seed: list[float | None]
    seconds: float | None  # of training, without start-up and export

    @classmethod
    def of(cls, setting: Setting, key: str) -> Row:
        results = [trial.run.result() if trial.run.finished else {} for trial in setting.trials]
        times = [r["step"] * r["seconds_per_step"] for r in results if r.get("seconds_per_step")]
        errors = [result.get(key) for result in results]
        return cls(setting, errors, statistics.mean(times) if times else None)

    @property
    def errors(self) -> list[float]:
        return [error for error in self.by_seed if error is not None]

    @property
    def mean(self) -> float | None:
        return statistics.mean(self.errors) if self.errors else None

    @property
    def sd(self) -> float | None:
        return statistics.stdev(self.errors) if len(self.errors) > 1 else None


def rows_of(plan: Plan) -> list[Row]:
    return [Row.of(setting, plan.key) for setting in plan.settings]


def write(folder: Path, plan: Plan, rows: Sequence[Row], failures: Mapping[Path, str]) -> str:
    """Write results.csv, runs.csv and results.md. Return the Markdown."""
    error = plan.key
    levels = [level for row in rows for level in row.setting.levels]
    varied = list(dict.fromkeys(name for level in levels for name in level.flags))
    table_io.write(
        folder / "results.csv",
        ["setting", *varied, "finished", f"{error}_mean", f"{error}_sd", "training_seconds"],
        (
            [
                str(row.setting),
                *(row.setting.trials[0].config.flags()[name] for name in varied),
                *(len(row.errors), row.mean, row.sd, row.seconds and round(row.seconds, 1)),
            ]
            for row in rows
        ),
    )
    table_io.write(
        folder / "runs.csv",
        ["setting", "seed", error, "failure", "run_dir"],
        (
            [str(row.setting), t.config.seed, value, failures.get(t.run.path), t.run.path.name]
            for row in rows
            for t, value in zip(row.setting.trials, row.by_seed, strict=True)
        ),
    )
    text = _markdown(plan, rows, failures)
    atomic.write_text(folder / "results.md", text)
    return text


def _markdown(plan: Plan, rows: Sequence[Row], failures: Mapping[Path, str]) -> str:
    def cells(row: Row) -> list[str]:
        mean_and_sd = [f"{100 * value:.2f}" for value in (row.mean, row.sd) if value is not None]
        each = [
            f"{100 * error:.2f}"
            if error is not None
            else ("failed" if trial.run.path in failures else "not run")
            for trial, error in zip(row.setting.trials, row.by_seed, strict=True)
        ]
        name = re.sub(r"[\\`*|<>\[\]&~$]|\b_|_\b", r"\\\g<0>", str(row.setting))
        time = f"{row.seconds:.0f} s" if row.seconds else ""
        return [name, " ± ".join(mean_and_sd), ", ".join(each), time]

    seeds = ", ".join(str(trial.config.seed) for trial in rows[0].setting.trials)
    title = f"{plan.title[0].upper()}{plan.title[1:]}, %"
    header = ["Setting", title, f"Seeds {seeds}", "Training"]
    lines = [header, *map(cells, rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "".join(
        f"| {' | '.join(map(str.ljust, line, widths, strict=True))} |\n" for line in lines
    )
