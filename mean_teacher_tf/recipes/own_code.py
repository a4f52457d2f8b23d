"""A researcher's own method or network, named as MODULE:NAME.

Nothing here runs until a run is trained, so reading a run's flags imports nothing.
"""

import importlib
import importlib.util
import os
import re
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.base.hashing import file_digest, hex_digest

FLAGS = ("method", "network")


def is_own(name: object) -> bool:
    return bool(re.fullmatch(r"[^\W\d]\w*(\.[^\W\d]\w*)*:[^\W\d]\w*", str(name)))


def import_module(name: str) -> Any:
    """An error inside the module keeps its traceback, which its author will want."""
    _source_files(name)
    return importlib.import_module(name)


def load(path: str) -> Any:
    module, _, name = path.partition(":")
    found = getattr(import_module(module), name, None)
    if not callable(found):
        raise UserError(f"{path}: the module {module} has no class or function {name}.")
    return found


def identity(path: str) -> str:
    """The name, with a hash of the source of its module or of the package that holds that."""
    hashes = [file_digest(file) for file in _source_files(path.partition(":")[0])]
    return f"{path} with source {hex_digest(repr(hashes).encode())}"


def _source_files(module: str) -> list[Path]:
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    importlib.invalidate_caches()
    top, *inside = module.split(".")
    spec = importlib.util.find_spec(top) if top.isidentifier() else None
    folders = list(map(Path, (spec and spec.submodule_search_locations) or ()))
    if folders and any(_holds(folder, inside) for folder in folders):
        return sorted(file for folder in folders for file in folder.rglob("*.py"))
    if spec and spec.has_location and not inside:
        return [Path(str(spec.origin))]
    raise UserError(f"There is no module {module} in the current folder or on PYTHONPATH.")


def _holds(package: Path, inside: list[str]) -> bool:
    place = package.joinpath(*inside)
    return place.is_dir() or place.with_suffix(".py").is_file()


def check_typed(values: Mapping[str, Any], arguments: Iterable[str]) -> None:
    """A flag file may come from someone else's run, so it is not enough to name a module there."""
    typed = {word for argument in arguments for word in re.split(r"[=,\s]", argument)}
    for flag in FLAGS:
        if is_own(name := values.get(flag)) and name not in typed:
            raise UserError(
                f"A flag file names the code {name}. To run that, give --{flag}={name} too."
            )
