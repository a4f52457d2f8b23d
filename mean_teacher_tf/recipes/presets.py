"""The files in flags/, and which of them a command starts from."""

import os

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.base.resources import shipped_folder
from mean_teacher_tf.recipes.config import Values
from mean_teacher_tf.recipes.flagfiles import read_flagfile
from mean_teacher_tf.recipes.paths import base_name
from mean_teacher_tf.recipes.registry import DEFAULT_TASK, METHODS, NETWORKS, TASKS

FOLDER = shipped_folder("flags")

_BY_DATASET = {"digits": "digits", "cifar10": "cifar10", "svhn_cropped": "svhn"}
_BY_DATASET |= {"imagenet2012": "imagenet", "imagenet2012_subset": "imagenet"}


def names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.flags"))


def read(name: str) -> Values:
    if name not in names():
        raise UserError(f"--preset={name} must be one of {', '.join(names())}.")
    return read_flagfile((FOLDER / f"{name}.flags").read_text(encoding="utf-8"))


def choose(explicit: Values) -> Values:
    """The values of the preset that these flags call for, with its name under "preset"."""
    name = explicit.get("preset") or _default_for_data(explicit)
    preset = read(name)
    dataset = explicit.get("dataset", preset.get("dataset"))
    if dataset is None:
        raise UserError(f"--preset={name} needs a --dataset.")
    # A preset's label count belongs to its own data set.
    labels = preset.get("labels") if dataset == preset.get("dataset") else None

    # Settings for a network from scratch ruin a pretrained one, and likewise between tasks.
    wanted = preset | explicit
    if explicit.get("finetune") and "network" not in explicit:
        wanted["network"] = "pretrained"
    if _default_for_network(wanted) != _default_for_network(preset):
        preset = read(_default_for_network(wanted))
    return {"task": DEFAULT_TASK} | preset | {"dataset": dataset, "labels": labels}


def _default_for_data(explicit: Values) -> str:
    dataset = explicit.get("dataset", "digits")
    if os.path.isabs(dataset):
        return "photos"
    name = _BY_DATASET.get(base_name(dataset), "small")
    method = METHODS[explicit.get("method", "mean_teacher")]
    return "laine_aila" if method.uses_ensemble and name in ("cifar10", "svhn") else name


def _default_for_network(values: Values) -> str:
    network, task = NETWORKS[values["network"]], TASKS[values.get("task", DEFAULT_TASK)]
    return task.presets[network.mode(values.get("finetune", False))]
