"""Train a recipe over several values of any flags and several seeds; write a table and a plot.

  mean-teacher sweep --vary=method=supervised,pi,mean_teacher --seeds=0,1,2
  mean-teacher sweep --dataset=fashion_mnist --labels=250 --validation=5000 --vary=noise=0,0.1,0.3

Any flag of `train` sets the recipe that is varied. The same command again carries on.
"""

import itertools
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mean_teacher_tf.base import atomic, messages
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.base.hashing import hex_digest
from mean_teacher_tf.commands import startup, train
from mean_teacher_tf.commands.parsing import Flag, parse
from mean_teacher_tf.recipes import plugins
from mean_teacher_tf.recipes.config import flags_of
from mean_teacher_tf.recipes.flagfiles import as_arguments, parse_value
from mean_teacher_tf.recipes.schema import RuntimeConfig
from mean_teacher_tf.workflows.sweep import plan, runner, table

FLAGS = {
    "vary": Flag(
        "NAME=A,B,C: a flag and its values. Repeatable. ONE:TWO=A:X,B:Y moves two together.",
        repeated=True,
    ),
    "grid": Flag("Run every combination (the default), or one --vary at a time.", switch=True),
    "also": Flag("One more setting, as quoted training flags. Repeatable.", repeated=True),
    "seeds": Flag("The seeds of each setting. Default: 0,1,2."),
    "sweep_dir": Flag("Where the sweep is kept. Default: under sweeps/."),
}


def main(arguments: Sequence[str]) -> None:
    given = parse(arguments, __doc__, FLAGS, unlisted=train.FLAGS)
    base = _parse_values({name: given[name] for name in given if name not in FLAGS})
    if "run_dir" in base:
        raise UserError("A sweep sets --run_dir itself. Use --sweep_dir.")
    if os.getenv("TF_CONFIG"):
        raise UserError("A sweep runs on one machine: unset TF_CONFIG.")
    listed = given.get("seeds", given.get("seed", "0,1,2"))
    seeds = list(dict.fromkeys(_read_seed(text, listed) for text in listed.split(",")))
    axes = [plan.read_axis(text) for text in given.get("vary", ())]
    also = [_read_also(text) for text in given.get("also", ())]
    combinations = plan.combine(axes, also, given.get("grid", True), len(seeds))
    for flags in (base, *(level.flags for level in itertools.chain(also, *axes))):
        plugins.check_named_on_command_line(flags, arguments)
    folder = _folder(given.get("sweep_dir"), base, axes)

    startup.load_tensorflow(gpus=False)  # it reads data here, and trains in other processes
    planned = plan.make(base, combinations, seeds, folder / "runs")
    atomic.write_text(folder / "sweep.flags", _as_flagfile(given))
    messages.say("Sweep", str(folder))
    failures: dict[Path, str] = {}
    try:
        runner.train_all(planned, folder / "logs", failures)
    finally:
        _report(folder, planned, failures)
    if failures:
        raise UserError(
            f"{len(failures)} of the runs failed, and {folder / 'runs.csv'} says why. "
            "The same command tries them again."
        )


def _parse_values(given: Mapping[str, Any]) -> dict[str, Any]:
    return {name: parse_value(name, v) if isinstance(v, str) else v for name, v in given.items()}


def _read_seed(text: str, listed: str) -> int:
    try:
        return parse_value("seed", text)
    except UserError:
        raise UserError(f"--seeds={listed} must be whole numbers, such as 0,1,2.") from None


def _read_also(text: str) -> plan.Level:
    try:
        flags = _parse_values(parse(shlex.split(text), train.__doc__, train.FLAGS))
    except (UserError, ValueError) as error:
        raise UserError(f"--also={text}: {error}") from None
    return plan.Level("", " ".join(word.removeprefix("--") for word in text.split()), flags)


def _folder(named: str | None, base: Mapping[str, Any], axes: list[list[plan.Level]]) -> Path:
    """By default, more values or seeds find the same folder, and another recipe gets a new one."""
    words = [Path(base.get("preset") or base.get("dataset", "digits")).stem]
    words += [axis[0].axis for axis in axes]
    ignored = {*flags_of(RuntimeConfig), "seed"}
    recipe = sorted(item for item in base.items() if item[0] not in ignored)
    tag = hex_digest(repr(recipe).encode())[:6]
    name = re.sub(r"\W+", "-", " ".join(words))[:100].strip("-")
    folder = Path(named).expanduser() if named else Path("sweeps", f"{name}-{tag}")
    if any(folder.glob("[!.]*")) and not (folder / "sweep.flags").exists():
        raise UserError(f"--sweep_dir={folder} holds other files. Name a new folder.")
    return folder


def _as_flagfile(given: Mapping[str, Any]) -> str:
    return "".join(f"{argument}\n" for argument in as_arguments(dict(given)))


def _report(folder: Path, planned: plan.Plan, failures: Mapping[Path, str]) -> None:
    from mean_teacher_tf.workflows.sweep import plot

    rows, plot_file = table.rows_of(planned), folder / "results.png"
    text = table.write(folder, planned, rows, failures)
    plot_file.unlink(missing_ok=True)
    if any(row.errors for row in rows):
        plot.write(plot_file, rows, planned.title)
    print(f"\n{text}")
    messages.say("Table", f"{folder / 'results.md'}, and as CSV beside it")
    if plot_file.exists():
        messages.say("Plot", str(plot_file))
    messages.say("TensorBoard", f"tensorboard --logdir {shlex.quote(str(folder / 'runs'))}")
