"""Flags as text: one `--name=value` to a line, as in a preset or a run's config.flags."""

from typing import Any

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.recipes.config import FLAGS, Config, Values
from mean_teacher_tf.recipes.fields import PATHS


def parse_value(name: str, text: str) -> Any:
    try:
        return FLAGS[name].type.parse(text)
    except ValueError, KeyError, ArithmeticError:
        raise UserError(f"--{name}={text} must be {FLAGS[name].type.description}.") from None


def read_flagfile(text: str) -> Values:
    values: Values = {}
    for line in text.split("\n"):
        if line.startswith("--"):
            name, _, written = line[2:].partition("=")
            if name not in FLAGS:
                raise UserError(f"--{name} is unknown to this version; upgrade mean-teacher-tf.")
            value = parse_value(name, written)
            if FLAGS[name].type is PATHS:
                value = tuple(filter(None, (*values.get(name, ()), value)))
            values[name] = value
    return values


def as_arguments(values: Values) -> list[str]:
    repeated = {name: v if isinstance(v, tuple | list) else [v] for name, v in values.items()}
    return [f"--{name}={_as_text(value)}" for name in repeated for value in repeated[name]]


def as_flagfile(config: Config) -> str:
    """Every flag but `run_dir`, so that the file stays true when the run is moved."""
    values = {name: value for name, value in config.flags().items() if name != "run_dir"}
    return "".join(f"{argument}\n" for argument in as_arguments(values))


def _as_text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)
