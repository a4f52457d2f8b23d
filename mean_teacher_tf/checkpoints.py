"""Checkpoints: one .npz file of plain arrays each, written atomically, checked when read."""

from collections.abc import Mapping
from pathlib import Path

import keras
import numpy as np

from mean_teacher_tf import atomic, console
from mean_teacher_tf.errors import UserError

KEPT = 2

Arrays = dict[str, np.ndarray]


def state_of(model: keras.Model) -> dict[str, keras.Variable]:
    """Everything that training changes. Batches, noise and ramps follow from the step."""
    groups = {
        "student": model.student.weights,
        "teacher": model.teacher.weights,
        "optimizer": model.optimizer.variables,
        "method": model.method.variables,
    }
    numbered = {f"{name}/{i}": v for name, group in groups.items() for i, v in enumerate(group)}
    return {"step": model.step, **numbered}


def _newest_first(folder: Path) -> list[Path]:
    return sorted(folder.glob(f"step-{'[0-9]' * 10}.npz"), reverse=True)


def save(folder: Path, arrays: Arrays) -> None:
    """Write a checkpoint, and only then remove all but the one before it."""
    path = folder / f"step-{int(arrays['step']):010d}.npz"
    with atomic.writing(path) as partial:
        np.savez(partial, allow_pickle=False, **arrays)
    for old in [file for file in _newest_first(folder) if file <= path][KEPT:]:
        old.unlink()


def restore(folder: Path, state: Mapping[str, keras.Variable]) -> Arrays:
    """Load the newest whole checkpoint into `state`. Return its arrays; none for a new run."""
    files = _newest_first(folder)
    for file in files:
        try:
            with open(file, "rb") as stream, np.load(stream) as archive:
                arrays = dict(archive)  # the zip format checks each array's CRC
            if any(arrays[name].shape != tuple(v.shape) for name, v in state.items()):
                raise ValueError("its shapes are not this network's")
        except Exception as error:  # damage can make the zip and npy readers raise anything
            console.warn(f"{file} is damaged ({error}); looking for an earlier checkpoint.")
            continue
        for name, variable in state.items():
            variable.assign(arrays[name])
        return arrays
    if files:
        raise UserError(
            f"No checkpoint in {folder} is usable. Restore one from a backup, "
            "or start again in another --run_dir."
        )
    return {}
