"""Declaring a flag: its default, its help, and the type of value that it takes."""

import dataclasses
import math
import numbers
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from mean_teacher_tf.recipes import plugins


@dataclass(frozen=True)
class ValueType:
    description: str  # completes "--flag must be ..."
    parse: Callable[[str], Any]
    allows: Callable[[Any], bool] = lambda _: True
    choices: Collection[str] = ()


@dataclass(frozen=True)
class Flag:
    default: Any
    type: ValueType
    help: str
    in_recipe: bool


def flag(default: Any, type: ValueType, help: str, in_recipe: bool = True) -> Any:
    """A field of the config. Its value affects the result, so it is part of a run's identity."""
    declared = Flag(default, type, help, in_recipe)
    return dataclasses.field(default=default, metadata={"flag": declared})


def setting(default: Any, type: ValueType, help: str) -> Any:
    """A field of the config that may change when a run is resumed."""
    return flag(default, type, help, in_recipe=False)


def integer(low: int, high: int = 2**31 - 1) -> ValueType:
    description = f"a whole number from {low} to {high}"
    return ValueType(description, int, lambda n: isinstance(n, int) and low <= n <= high)


def real(description: str, allows: Callable[[float], bool]) -> ValueType:
    def is_allowed(value: Any) -> bool:
        return isinstance(value, numbers.Real) and allows(float(value))

    return ValueType(description, lambda text: float(Fraction(text)), is_allowed)


def one_of(names: Collection[str], or_plugin: bool = False) -> ValueType:
    def is_allowed(value: Any) -> bool:
        return value in names or (or_plugin and plugins.is_plugin(value))

    choices = [*names, "MODULE:NAME"] if or_plugin else names
    return ValueType(f"one of {', '.join(choices)}", str, is_allowed, choices)


def or_none(word: str, type: ValueType) -> ValueType:
    """`type` or None, which the command line spells as `word`."""
    return ValueType(
        f"{type.description}, or {word}",
        lambda text: None if text in (word, "") else type.parse(text),
        lambda value: value is None or type.allows(value),
    )


_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
BOOLEAN = ValueType("true or false", lambda s: _BOOLEANS[s.lower()], lambda v: v in (True, False))
PATHS = ValueType("a folder or a table", str)  # the flag can be repeated
TEXT = ValueType("one line of text", str, lambda value: "\n" not in value)
MASK_VALUE = ValueType(
    "auto, none, transparent, or a value such as 255, 224,224,192 or #e0e0c0",
    str,
    lambda text: bool(re.fullmatch(r"auto|none|transparent|\d+(,\d+,\d+)?|#[\da-fA-F]{6}", text)),
)
NON_NEGATIVE = real("a number, 0 or more", lambda value: 0 <= value < math.inf)
POSITIVE = real("a number above 0", lambda value: 0 < value < math.inf)
RAMP = real("a fraction of the run, from 0 to 10", lambda value: 0 <= value <= 10)
FRACTION = real("a number from 0 to 1", lambda value: 0 <= value <= 1)
RATE = real("a number from 0 to below 1", lambda value: 0 <= value < 1)
