"""Flags as text: one `--name=value` to a line, as in a preset or a run's config.flags."""

from typing import Any

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.recipes.config import FIELDS, Config, Values
from mean_teacher_tf.recipes.fields import PATHS


def read_value(name: str, text: str) -> Any:
    """The value of a flag, from the way it is written."""
    kind = FIELDS[name].metadata["kind"]
    try:
        return kind.read(text)
    except (ValueError, KeyError, ArithmeticError):
        raise UserError(f"--{name}={text} must be {kind.words}.") from None


def read_flagfile(text: str) -> Values:
    values: Values = {}
    for line in text.split("\n"):
        if line.startswith("--"):
            name, _, written = line[2:].partition("=")
            if name not in FIELDS:
                raise UserError(f"--{name} is unknown to this version; upgrade mean-teacher-tf.")
            value = read_value(name, written)
            repeated = FIELDS[name].metadata["kind"] is PATHS
            values[name] = (*values.get(name, ()), value) if repeated else value
    return values


def as_arguments(config: Config) -> list[str]:
    """Every flag but `run_dir`, so that they stay true when the run is moved."""
    arguments = []
    for name in FIELDS:
        if name != "run_dir":
            value = getattr(config, name)
            each = value if isinstance(value, tuple) else [value]
            arguments += [f"--{name}={_as_text(one)}" for one in each]
    return arguments


def as_flagfile(config: Config) -> str:
    return "".join(f"{argument}\n" for argument in as_arguments(config))


def _as_text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)
