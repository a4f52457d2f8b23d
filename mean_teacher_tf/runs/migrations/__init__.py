"""Carrying on the runs of earlier releases.

Format 1 named a local backbone by its path, numbered its checkpoints' entries, and had other rules
for choosing labels and reading some files. Such a run keeps its recipe (see `recipes.stored`), its
way of reading (see `frames.Preprocessing`), and its classes and split, all from its own files.
"""

import collections
import csv
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from mean_teacher_tf import __version__
from mean_teacher_tf.base import messages
from mean_teacher_tf.base.archives import Arrays
from mean_teacher_tf.data.dataset import Splits
from mean_teacher_tf.data.load import load_data
from mean_teacher_tf.data.tables import table_io
from mean_teacher_tf.recipes.config import Config
from mean_teacher_tf.recipes.paths import backbone_identity
from mean_teacher_tf.runs.directory import FORMAT_VERSION, Damaged, Run
from mean_teacher_tf.runs.migrations.splits import Recorded, StoredSplit


def load_stored(config: Config, run_dir: str | Path | None = None) -> Splits:
    """The recipe's data, split as its run recorded if an earlier release began that run."""
    run_dir = run_dir or config.run_dir
    run = Run(Path(run_dir))
    if not (run_dir and run.started) or run.description().get("release") == __version__:
        return load_data(config)
    if not run.began_in_format_1:
        messages.say("Recipe", "an earlier release began this run; it keeps its recipe")
        return load_data(config)
    try:
        stored = _stored_split(run)
    except (Damaged, OSError, ValueError, csv.Error):
        messages.warn(
            f"split.csv or digests.npz in {run.path} is damaged. The run can carry on only if "
            "splitting the data again gives the same split."
        )
        return load_data(config)
    messages.say("Migrating", "an earlier release began this run; it keeps its recipe and split")
    return load_data(config, stored)


def _stored_split(run: Run) -> StoredSplit:
    classes, digests = run.classes(), run.digests()
    rows = table_io.read_own(run.path / "split.csv")

    def recorded(wanted_role: str, hashes: np.ndarray) -> Recorded:
        names = [name for name, role, _ in rows if role == wanted_role]
        labels = [classes.index(label) for _, role, label in rows if role == wanted_role]
        return Recorded(names, labels, hashes[: len(names)])

    labeled = recorded("labeled", digests["labeled"])
    if len(labeled.names) != len(digests["labeled"]):
        raise ValueError("split.csv is cut short")
    validation = recorded("validation", digests["held_out"])  # the test set's hashes come after
    return StoredSplit(
        tuple(classes), labeled, validation, digests["unlabeled"], digests["held_out"]
    )


def current_description(run: Run, config: Config) -> dict[str, Any]:
    """The run's run.json, as this release would have written it."""
    description = run.description()
    if description["format_version"] == FORMAT_VERSION:
        return description
    recipe = description["recipe"]
    if os.path.isabs(recipe.get("backbone", "")):
        # A folder that is gone cannot be compared, so the one that is named now stands for it.
        moved = not os.path.isdir(recipe["backbone"]) and os.path.isabs(config.backbone)
        recipe["backbone"] = backbone_identity(config.backbone if moved else recipe["backbone"])
    versions = {"format_version": FORMAT_VERSION, "migrated_from": description["format_version"]}
    return description | versions


def upgrade(run: Run, config: Config) -> None:
    if run.description()["format_version"] != FORMAT_VERSION:
        run.write("run.json", current_description(run, config))


def with_named_entries(arrays: Arrays, names: Iterable[str]) -> Arrays:
    """A checkpoint whose entries are numbered, such as `student/0`, under today's `names`."""
    if "student/0" not in arrays:
        return arrays
    renamed = {name: array for name, array in arrays.items() if "/" not in name}
    seen: collections.Counter[str] = collections.Counter()
    for name in names:
        owner = name.partition("/")[0]
        if (numbered := f"{owner}/{seen[owner]}") in arrays:
            renamed[name] = arrays[numbered]
        seen[owner] += 1
    return renamed
