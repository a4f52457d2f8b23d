"""Checkpoints: one file of named arrays each, which holds everything that training changes."""

import collections
from collections.abc import Iterable, Mapping
from pathlib import Path

import keras

from mean_teacher_tf.base import archives, messages
from mean_teacher_tf.base.archives import Arrays
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.model import MeanTeacher
from mean_teacher_tf.runs.migrations.files import with_current_names

KEPT = 2

Variables = Mapping[str, keras.Variable]


def variables_of(model: MeanTeacher) -> Variables:
    """Each variable under a name such as `student/conv1a/kernel`.

    Batches, noise and ramps follow from the step, so they have no state.
    """
    student = _weights_by_name(model.student)
    groups = {
        "student": student,
        "teacher": _weights_by_name(model.teacher),
        "optimizer": _optimizer_by_name(model.optimizer, student),
        "method": model.method.state,
    }
    state = {"step": model.step}
    for owner, variables in groups.items():
        state |= {f"{owner}/{name}": variable for name, variable in variables.items()}
    return state


def _weights_by_name(network: keras.Model) -> Variables:
    """Keras numbers unnamed layers across a whole process, so those numbers are left out."""
    names = []
    for weight in network.weights:
        layers = weight.path.removeprefix(f"{network.name}/").split("/")
        names.append("/".join(_without_number(layer) for layer in layers))
    return dict(zip(_made_unique(names), network.weights, strict=True))


def _without_number(name: str) -> str:
    stem, _, number = name.rpartition("_")
    return stem if number.isdecimal() else name


def _made_unique(names: Iterable[str]) -> Iterable[str]:
    """The second and later uses of a name get ":2", ":3" and so on."""
    uses: collections.Counter[str] = collections.Counter()
    for name in names:
        uses[name] += 1
        yield name if uses[name] == 1 else f"{name}:{uses[name]}"


def _optimizer_by_name(optimizer: keras.Optimizer, student: Variables) -> Variables:
    """An optimizer's averages are named after their weight, such as `conv1a/kernel/momentum`."""
    name_of = {weight.path.replace("/", "_"): name for name, weight in student.items()}
    names = []
    for variable in optimizer.variables:
        weight, _, kind = variable.name.rpartition("_")
        names.append(f"{name_of[weight]}/{kind}" if weight in name_of else variable.name)
    return dict(zip(_made_unique(names), optimizer.variables, strict=True))


def _file_of(folder: Path, step: int) -> Path:
    return folder / f"step-{step:010d}.npz"


def _newest_first(folder: Path) -> list[Path]:
    return sorted(folder.glob(f"step-{'[0-9]' * 10}.npz"), reverse=True)


def newest_step(folder: Path) -> int:
    """Going by the files' names alone. It is 0 for a new run."""
    return max((int(file.stem.removeprefix("step-")) for file in _newest_first(folder)), default=0)


def is_intact(folder: Path, step: int) -> bool:
    """Whether there is a readable checkpoint of this very step."""
    try:
        archives.load(_file_of(folder, step))
    except archives.Unreadable:
        return False
    return True


def save(folder: Path, arrays: Arrays) -> None:
    """Write a checkpoint, and only then remove all but the one before it."""
    path = _file_of(folder, int(arrays["step"]))
    archives.save(path, arrays)
    for old in [file for file in _newest_first(folder) if file <= path][KEPT:]:
        old.unlink()


def restore(folder: Path, state: Variables) -> Arrays:
    """Load the newest whole checkpoint into `state`. Return its arrays; none for a new run."""
    files = _newest_first(folder)
    for file in files:
        try:
            arrays = with_current_names(archives.load(file), state)
        except archives.Unreadable as reason:
            messages.warn(f"{file} is damaged ({reason}); looking for an earlier checkpoint.")
            continue
        _assign(file, arrays, state)
        return arrays
    if files:
        raise UserError(
            f"No checkpoint in {folder} is usable. Restore one from a backup, "
            "or start again in another --run_dir."
        )
    return {}


def _assign(file: Path, arrays: Arrays, state: Variables) -> None:
    """A method's state may have grown since the file was written. The networks must match it."""
    for name, variable in state.items():
        if name not in arrays and name.startswith("method/"):
            messages.warn(f"{file} has no {name}, which starts from its initial value.")
        elif name not in arrays or arrays[name].shape != tuple(variable.shape):
            raise UserError(f"{file} is another network's: it has no {name} of this shape.")
        else:
            variable.assign(arrays[name])
