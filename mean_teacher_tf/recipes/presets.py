"""The files in flags/, and which of them a command starts from."""

import os
from pathlib import Path

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.recipes.config import Values
from mean_teacher_tf.recipes.flagfiles import read_flagfile
from mean_teacher_tf.recipes.paths import base_name
from mean_teacher_tf.recipes.registry import NETWORKS

_PACKAGE = Path(__file__).parent.parent
# A wheel carries flags/ inside the package; in a checkout it lies beside it.
FOLDER = _PACKAGE / "flags" if (_PACKAGE / "flags").is_dir() else _PACKAGE.parent / "flags"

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

    # What suits a network from scratch ruins a pretrained one, and likewise between tasks.
    wanted = preset | explicit
    if explicit.get("finetune") and "network" not in explicit:
        wanted["network"] = "pretrained"
    if _default_for_network(wanted) != _default_for_network(preset):
        preset = read(_default_for_network(wanted))
    return preset | {"dataset": dataset, "labels": labels}


def _default_for_data(explicit: Values) -> str:
    dataset = explicit.get("dataset", "digits")
    if os.path.isabs(dataset):
        return "photos"
    name = _BY_DATASET.get(base_name(dataset), "small")
    if explicit.get("method") == "temporal_ensembling" and name in ("cifar10", "svhn"):
        return "laine_aila"
    return name


def _default_for_network(values: Values) -> str:
    network = NETWORKS.get(values["network"])
    segments = values.get("task") == "segmentation"
    if not (network and network.pretrained):
        return "masks_small" if segments else "small"
    name = "masks" if segments else "photos"
    return f"{name}_finetune" if values.get("finetune") else name
