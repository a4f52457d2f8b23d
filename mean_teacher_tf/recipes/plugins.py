"""A researcher's own method or network, named as MODULE:NAME. Opening a run imports neither."""

import importlib
import importlib.util
import os
import re
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from mean_teacher_tf.base import messages
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.base.hashing import file_digest, hex_digest

PLUGIN_FLAGS = ("method", "network")
# For each module that has been imported: its spec, which a reload replaces, and its source's hash.
_imported: dict[str, tuple[object, str]] = {}


def is_plugin(name: object) -> bool:
    return bool(re.fullmatch(r"[^\W\d]\w*(\.[^\W\d]\w*)*:[^\W\d]\w*", str(name)))


def import_module(name: str) -> Any:
    """An error inside the module keeps its traceback, which its author will want."""
    _source_files(name)
    module = importlib.import_module(name)
    _source_hash(name)
    return module


def load(path: str) -> Any:
    module, _, name = path.partition(":")
    found = getattr(import_module(module), name, None)
    if not callable(found):
        raise UserError(f"{path}: the module {module} has no class or function {name}.")
    return found


def identity(path: str) -> str:
    """The name, with a hash of the source of its module or of the package that holds that."""
    return f"{path} with source {_source_hash(path.partition(':')[0])}"


def _source_hash(module: str) -> str:
    """Of the code that runs. Once that is imported, editing its file changes nothing."""
    on_disk = hex_digest(repr([file_digest(file) for file in _source_files(module)]).encode())
    if module not in sys.modules:
        return on_disk
    spec = sys.modules[module].__spec__
    if module not in _imported or _imported[module][0] is not spec:
        _imported[module] = spec, on_disk
    if _imported[module][1] != on_disk:
        messages.warn_once(f"{module} has changed since it was imported. The earlier code runs.")
    return _imported[module][1]


def _source_files(module: str) -> list[Path]:
    if module == "__main__":
        if not (script := getattr(sys.modules[module], "__file__", None)):
            raise UserError("Code in a notebook has no file to identify a run by. Save a module.")
        return [Path(script)]
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    importlib.invalidate_caches()
    top, *inside = module.split(".")
    spec = importlib.util.find_spec(top) if top.isidentifier() else None
    if spec and os.path.isfile(local := f"{top}.py") and not _is_from(spec.origin, local):
        raise UserError(f"{local} has the name of an installed module. Rename it.")
    folders = list(map(Path, (spec and spec.submodule_search_locations) or ()))
    if folders and any(_holds(folder, inside) for folder in folders):
        return sorted(file for folder in folders for file in _python_files(folder))
    if spec and spec.has_location and not inside:
        return [Path(str(spec.origin))]
    raise UserError(f"There is no module {module} in the current folder or on PYTHONPATH.")


def _is_from(origin: str | None, file: str) -> bool:
    return os.path.realpath(origin or "") == os.path.realpath(file)


def _python_files(package: Path) -> list[Path]:
    """Editors keep copies in hidden folders, such as .ipynb_checkpoints."""
    names = (file.relative_to(package) for file in package.rglob("*.py"))
    return [package / name for name in names if not any(part[0] == "." for part in name.parts)]


def _holds(package: Path, inside: list[str]) -> bool:
    place = package.joinpath(*inside)
    return place.is_dir() or place.with_suffix(".py").is_file()


def check_named_on_command_line(values: Mapping[str, Any], arguments: Iterable[str]) -> None:
    """A flag file may come from someone else's run, so it is not enough to name a module there."""
    typed = {word for argument in arguments for word in re.split(r"[=,\s]", argument)}
    for flag in PLUGIN_FLAGS:
        if is_plugin(name := values.get(flag)) and name not in typed:
            raise UserError(f"A flag file names the code {name}. To run it, add --{flag}={name}.")
