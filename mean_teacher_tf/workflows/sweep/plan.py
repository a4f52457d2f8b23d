"""Which runs a sweep consists of, and where each is kept."""

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.base.formatting import did_you_mean
from mean_teacher_tf.base.hashing import hex_digest
from mean_teacher_tf.data.dataset import Splits
from mean_teacher_tf.data.load import load_data
from mean_teacher_tf.recipes.config import FLAGS, Config
from mean_teacher_tf.recipes.flagfiles import parse_value
from mean_teacher_tf.runs.directory import Run
from mean_teacher_tf.runs.identity import identity
from mean_teacher_tf.workflows.configure import resolve

MAX_RUNS = 1000


@dataclass(frozen=True)
class Level:
    """One value of one --vary, or a whole --also, which has no `axis`."""

    axis: str
    text: str
    flags: Mapping[str, Any]

    def __str__(self) -> str:
        return f"{self.axis}={self.text}" if self.axis else self.text


@dataclass(frozen=True)
class Trial:
    """One run of one setting."""

    flags: dict[str, Any]  # as given, for the worker to resolve to the same `config`
    config: Config
    held_out: tuple[str, ...]  # the names of the sets that it is scored on
    metric: str  # the key of its task's main metric
    title: str  # and that metric's name for people

    @property
    def run(self) -> Run:
        return Run(Path(self.config.runtime.run_dir))


@dataclass(frozen=True)
class Setting:
    levels: tuple[Level, ...]
    trials: tuple[Trial, ...]  # one per seed

    def __str__(self) -> str:
        return _name(self.levels)


@dataclass(frozen=True)
class Plan:
    settings: list[Setting]
    held_out: str  # "validation" or "test": the set whose metric is reported

    @property
    def key(self) -> str:
        """That metric's name in result.json, such as test_error."""
        return f"{self.held_out}_{self.settings[0].trials[0].metric}"

    @property
    def title(self) -> str:
        return f"{self.held_out} {self.settings[0].trials[0].title}"


def _name(levels: Sequence[Level]) -> str:
    return " ".join(map(str, levels)) or "the recipe"


def read_axis(text: str) -> list[Level]:
    """The levels of `name=a,b`, or of `one:two=a:x,b:y` for flags that move together."""
    axis, _, listed = (part.strip() for part in text.removeprefix("--").partition("="))
    names = axis.split(":")
    for name in names:
        if name not in FLAGS:
            hint = did_you_mean(name, FLAGS)
            raise UserError(f"--vary={text}: {name!r} is not a training flag.{hint}")
    levels = []
    for value in dict.fromkeys(each.strip() for each in listed.split(",")):
        parts = value.split(":") if len(names) > 1 else [value]
        if not value or len(parts) not in (1, len(names)):
            shape = ":".join("VALUE" for _ in names)
            raise UserError(f"--vary={text} must look like --vary={axis}={shape},{shape}.")
        flags = {name: parse_value(name, part) for name, part in zip(names, itertools.cycle(parts))}
        levels.append(Level(axis, value, flags))
    return levels


def combine(
    axes: Sequence[Sequence[Level]], also: Sequence[Level], grid: bool, seeds: int
) -> list[tuple[Level, ...]]:
    """Every combination of the axes' levels, or without `grid` each level alone; then `also`."""
    varied = [name for axis in axes for name in axis[0].flags]
    for name in varied:
        if varied.count(name) > 1:
            raise UserError(f"--vary names {name} twice.")
    if any({"seed", "run_dir"} & level.flags.keys() for level in itertools.chain(also, *axes)):
        raise UserError("A sweep sets --seed and --run_dir itself. Use --seeds and --sweep_dir.")
    one_at_a_time = bool(axes) and not grid
    sizes = [len(axis) for axis in axes]
    count = seeds * (len(also) + (sum(sizes) if one_at_a_time else math.prod(sizes)))
    if count > MAX_RUNS:
        raise UserError(f"--vary and --seeds make {count:,} runs; the most is {MAX_RUNS:,}.")
    if one_at_a_time:
        return [(level,) for level in itertools.chain(*axes, also)]
    return [*itertools.product(*axes), *((level,) for level in also)]


def make(
    base: Mapping[str, Any],
    combinations: Sequence[tuple[Level, ...]],
    seeds: Sequence[int],
    folder: Path,
) -> Plan:
    """Resolve every run and read its data, so that no mistake waits for its turn to show."""
    paths = {path.name[-10:]: path for path in folder.glob("*")}

    loaded: dict[tuple, Splits] = {}

    def data_of(config: Config) -> Splits:
        """Runs that differ only in how they train share their data."""
        key = config.data, config.seed, config.caches_pixels
        if key not in loaded:
            loaded[key] = load_data(config)
        return loaded[key]

    def trial(levels: tuple[Level, ...], seed: int) -> Trial:
        varied = {name: value for level in levels for name, value in level.flags.items()}
        config = resolve(**(flags := {**base, **varied, "seed": seed, "verdict": False}))
        data = data_of(config)
        if not data.held_out:
            raise UserError("A sweep scores every run: give --validation or --test.")
        name, tag = re.sub(r"[^\w=.]+", "-", _name(levels))[:60], _tag(config, data, varied)
        path = paths.setdefault(tag, folder / f"{name.strip('-.')}-seed{seed}-{tag}")
        task = config.data.task_entry.load()
        flags["run_dir"], config = str(path), config.replace(run_dir=str(path))
        return Trial(flags, config, tuple(data.held_out), task.metric, task.title)

    settings = []
    for levels in combinations:
        try:
            settings.append(Setting(levels, tuple(trial(levels, seed) for seed in seeds)))
        except UserError as error:
            raise UserError(f"With {_name(levels)}: {error}" if levels else str(error)) from None
    if len({each.metric for setting in settings for each in setting.trials}) > 1:
        raise UserError("The runs have different tasks, whose metrics cannot share a table.")
    for name in ("validation", "test"):
        if all(name in each.held_out for setting in settings for each in setting.trials):
            return Plan(settings, name)
    raise UserError("Some runs have only a validation set and others only a test set.")


def _tag(config: Config, data: Splits, varied: Mapping[str, Any]) -> str:
    """Equal runs share a folder, whatever their settings are called.

    The precision is no part of a run's identity, but a table must not mix two. Nor is a flag
    such as --replicas, which needs runs of its own when it is varied.
    """
    others = {name: value for name, value in varied.items() if not FLAGS[name].in_recipe}
    others["precision"] = config.runtime.precision
    return hex_digest(repr((identity(config, data), sorted(others.items()))).encode())[:10]
