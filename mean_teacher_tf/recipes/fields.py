"""The kinds of value that a flag can take."""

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
class Kind:
    """The values that a flag takes: in words, and how to read and check one."""

    words: str
    read: Callable[[str], Any]
    allows: Callable[[Any], bool] = lambda _: True


def flag(default: Any, kind: Kind, help: str) -> Any:
    """A field of `Config` that decides the result, and so is part of a run's identity."""
    return dataclasses.field(default=default, metadata={"kind": kind, "help": help, "recipe": True})


def setting(default: Any, kind: Kind, help: str) -> Any:
    """A field of `Config` that may change between two starts of the same run."""
    return dataclasses.field(
        default=default, metadata={"kind": kind, "help": help, "recipe": False}
    )


def whole(low: int, high: int = 2**31 - 1) -> Kind:
    words = f"a whole number from {low} to {high}"
    return Kind(words, int, lambda value: isinstance(value, int) and low <= value <= high)


def real(words: str, allows: Callable[[float], bool]) -> Kind:
    def is_allowed(value: Any) -> bool:
        return isinstance(value, numbers.Real) and allows(float(value))

    return Kind(words, lambda text: float(Fraction(text)), is_allowed)


def one_of(names: Collection[str]) -> Kind:
    return Kind(f"one of {', '.join(names)}", str, lambda value: value in names)


def one_of_or_own(names: Collection[str]) -> Kind:
    words = f"one of {', '.join(names)}, MODULE:NAME"
    return Kind(words, str, lambda value: value in names or plugins.is_own(value))


def or_none(word: str, kind: Kind) -> Kind:
    """`kind`, or None, which the command line spells as `word`."""
    return Kind(
        f"{kind.words}, or {word}",
        lambda text: None if text in (word, "") else kind.read(text),
        lambda value: value is None or kind.allows(value),
    )


_TRUTH = {"true": True, "1": True, "false": False, "0": False}
SWITCH = Kind(
    "true or false", lambda text: _TRUTH[text.lower()], lambda value: value in (True, False)
)
PATHS = Kind("a folder or a table", str)
TEXT = Kind("one line of text", str, lambda value: "\n" not in value)
MASK_VALUE = Kind(
    "auto, none, transparent, or a value such as 255, 224,224,192 or #e0e0c0",
    str,
    lambda text: bool(re.fullmatch(r"auto|none|transparent|\d+(,\d+,\d+)?|#[\da-fA-F]{6}", text)),
)
AMOUNT = real("a number, 0 or more", lambda value: 0 <= value < math.inf)
POSITIVE = real("a number above 0", lambda value: 0 < value < math.inf)
RAMP = real("a share of the run, from 0 to 10", lambda value: 0 <= value <= 10)
FRACTION = real("a number from 0 to 1", lambda value: 0 <= value <= 1)
RATE = real("a number from 0 to below 1", lambda value: 0 <= value < 1)
