"""Reading a command's flags with absl, and its --help."""

import itertools
import sys
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from absl import flags

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.base.formatting import did_you_mean
from mean_teacher_tf.recipes import paths


@dataclass(frozen=True)
class Flag:
    help: str
    required: bool = False
    switch: bool = False
    repeated: bool = False
    overridable: bool = False  # whether it may be given twice, and the last value then wins


def parse(
    arguments: Sequence[str],
    usage: str,
    known: Mapping[str, Flag],
    unlisted: Mapping[str, Flag] | None = None,
) -> dict[str, Any]:
    """The flags that were given, as text; a switch as a bool, and a repeated flag as a list.

    `unlisted` flags are accepted too, but left out of --help.
    """
    if {"-h", "--help", "-help", "--helpfull"} & set(arguments):
        print(_help(usage, known))
        sys.exit(0)
    known = {**(unlisted or {}), **known}
    values = flags.FlagValues()
    for name, flag in known.items():
        define: Any = flags.DEFINE_multi_string if flag.repeated else flags.DEFINE_string
        if flag.switch:
            define = flags.DEFINE_bool
        define(name, None, flag.help, flag_values=values)
    try:
        _, *stray = values(["mean-teacher", *arguments])
    except flags.UnrecognizedFlagError as error:
        hint = did_you_mean(f"--{error.flagname}", [f"--{name}" for name in known])
        raise UserError(f"--{error.flagname} is not a flag.{hint or ' See --help.'}") from None
    except (flags.Error, UnicodeError) as error:
        raise UserError(" ".join(str(error).removeprefix("ERROR:: ").split())) from None
    if stray:
        raise UserError(f"{stray[0]} is not a flag. Write flags as --name=value.")
    given = {name: values[name].value for name in known if values[name].present}
    for name, flag in known.items():
        if len(typed := typed_values(arguments, name)) > 1 and not flag.repeated | flag.overridable:
            raise UserError(f"--{name} is given twice, as {typed[0]} and {typed[1]}. Give it once.")
        if flag.required and not given.get(name):
            raise UserError(f"--{name} is required. {flag.help}")
    return given


def typed_values(arguments: Sequence[str], name: str) -> list[str]:
    """The different values that the command line itself gives a flag, outside any flag file."""
    found = []
    for argument, following in itertools.pairwise([*arguments, ""]):
        flag, equals, value = argument.partition("=")
        if flag in (f"--{name}", f"-{name}") and (equals or not following.startswith("-")):
            found.append(value if equals else following)
    return list(dict.fromkeys(filter(None, found)))


def existing(flag: str, path: str) -> Path:
    return Path(paths.existing(flag, path))


def _help(usage: str, known: Mapping[str, Flag]) -> str:
    lines = [usage.strip(), ""]
    for name, flag in known.items():
        start = f"  --{'[no]' if flag.switch else ''}{name}".ljust(25)
        lines += textwrap.wrap(flag.help, 100, initial_indent=start, subsequent_indent=" " * 25)
    return "\n".join(lines)
