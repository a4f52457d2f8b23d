"""The run.json, the checkpoints and the layout of earlier formats."""

import collections
import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

from mean_teacher_tf.base.archives import Arrays
from mean_teacher_tf.recipes.paths import backbone_identity

Description = dict[str, Any]

_RENAMED_IN_FORMAT_3 = {
    "/encoder/": "/backbone/",
    "/unit_parts/": "/standardize/",
    "/projection/": "/standardize/",
    "/perceptron_": "/mlp_",
    "/first_targets": "/initial_targets",
}


def with_all_keys(description: Description) -> Description:
    """run.json with the keys that an earlier format lacked."""
    defaults = {"task": "classification", "bits": 16, "fourth_band": "alpha", "release": None}
    defaults |= {"tile_size": None}
    return defaults | {"migrated_from": description["format_version"]} | description


def began_in_format_1(description: Description) -> bool:
    return description["migrated_from"] == 1


def with_backbone_identity(description: Description, backbone: str) -> Description:
    """A backbone's folder that is gone cannot be compared, so today's `backbone` stands for it."""
    stored = description["recipe"].get("backbone", "")
    if not os.path.isabs(stored):
        return description
    has_moved = not os.path.isdir(stored) and os.path.isabs(backbone)
    identity = backbone_identity(backbone if has_moved else stored)
    return description | {"recipe": description["recipe"] | {"backbone": identity}}


def baseline_beside(run: Path, description: Description) -> Path | None:
    beside = Path(f"{os.path.abspath(run)}-labels-only")
    return beside if began_in_format_1(description) and (beside / "run.json").exists() else None


def with_current_names(checkpoint: Arrays, names: Collection[str]) -> Arrays:
    """The checkpoint's arrays under `names`, which are in the order of the model's variables."""
    renamed = dict(checkpoint)
    if "student/0" in checkpoint:
        seen: collections.Counter[str] = collections.Counter()
        for name in names:
            owner = name.partition("/")[0]
            if (numbered := f"{owner}/{seen[owner]}") in checkpoint:
                renamed[name] = checkpoint[numbered]
            seen[owner] += 1
    for old_name, array in checkpoint.items():
        for old, new in _RENAMED_IN_FORMAT_3.items():
            renamed.setdefault(old_name.replace(old, new), array)
    return renamed
