"""Which runs a sweep consists of, and where each is kept."""

import dataclasses
import itertools
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mean_teacher_tf import recipes
from mean_teacher_tf.config import FIELDS, Config, read_value
from mean_teacher_tf.data import sources
from mean_teacher_tf.data.examples import digest
from mean_teacher_tf.errors import UserError
from mean_teacher_tf.run import Run, identity

MOST_RUNS = 1000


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

    config: Config
    run: Run


@dataclass(frozen=True)
class Setting:
    levels: tuple[Level, ...]
    trials: tuple[Trial, ...]  # one per seed

    def __str__(self) -> str:
        return _name(self.levels)


@dataclass(frozen=True)
class Plan:
    settings: list[Setting]
    held_out: str  # "validation" or "test": the set whose error is reported


def _name(levels: Sequence[Level]) -> str:
    return " ".join(map(str, levels)) or "the recipe"


def read_axis(text: str) -> list[Level]:
    """The levels of `name=a,b`, or of `one:two=a:x,b:y` for flags that move together."""
    axis, _, listed = (part.strip() for part in text.removeprefix("--").partition("="))
    names = axis.split(":")
    for name in names:
        if name not in FIELDS:
            hint = recipes.did_you_mean(name, list(FIELDS))
            raise UserError(f"--vary={text}: {name!r} is not a training flag.{hint}")
    levels = []
    for value in dict.fromkeys(each.strip() for each in listed.split(",")):
        parts = value.split(":") if len(names) > 1 else [value]
        if not value or len(parts) not in (1, len(names)):
            shape = ":".join("VALUE" for _ in names)
            raise UserError(f"--vary={text} must look like --vary={axis}={shape},{shape}.")
        flags = {name: read_value(name, part) for name, part in zip(names, itertools.cycle(parts))}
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
    for level in itertools.chain(also, *axes):
        for name in level.flags.keys() & {"seed", "run_dir"}:
            raise UserError(f"A sweep sets --{name} itself. Use --seeds and --sweep_dir.")
    alone = not grid and bool(axes)
    count = seeds * (len(also) + (sum if alone else math.prod)(map(len, axes)))
    if count > MOST_RUNS:
        raise UserError(f"--vary and --seeds make {count:,} runs; the most is {MOST_RUNS:,}.")
    levels = zip(itertools.chain(*axes)) if alone else itertools.product(*axes)
    return [*levels, *zip(also)]


def make(
    base: Mapping[str, Any],
    combinations: Sequence[tuple[Level, ...]],
    seeds: Sequence[int],
    folder: Path,
) -> Plan:
    """Resolve every run and read its data, so that no mistake waits for its turn to show."""
    varied = sorted({name for levels in combinations for level in levels for name in level.flags})
    paths = {path.name[-10:]: path for path in folder.glob("*")}
    held_out = ["validation", "test"]

    def trial(levels: tuple[Level, ...], seed: int) -> Trial:
        flags = {name: value for level in levels for name, value in level.flags.items()}
        config = recipes.resolve(**{**base, **flags, "seed": seed, "verdict": False})
        data = sources.load(config)
        held_out[:] = [name for name in held_out if name in data.held_out]
        if not held_out:
            raise UserError("A sweep scores every run: give --validation or --test.")
        # A varied flag that is no part of a run's identity, such as --precision, still needs runs
        # of its own. Otherwise equal runs share a folder, whatever they are called.
        others = [getattr(config, name) for name in varied if not FIELDS[name].metadata["recipe"]]
        tag = f"{digest(repr((identity(config, data), others)).encode()):016x}"[:10]
        name = re.sub(r"[^\w=.]+", "-", _name(levels))[:100].strip("-.")
        path = paths.setdefault(tag, folder / f"{name}-seed{seed}-{tag}")
        return Trial(dataclasses.replace(config, run_dir=str(path)), Run(path))

    settings = []
    for levels in combinations:
        try:
            settings.append(Setting(levels, tuple(trial(levels, seed) for seed in seeds)))
        except UserError as error:
            raise UserError(f"With {_name(levels)}: {error}" if levels else str(error)) from None
    return Plan(settings, held_out[0])
