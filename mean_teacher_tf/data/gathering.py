"""What the data flags name, before any image is decoded: the task, the files and the classes."""

import dataclasses
import os
from pathlib import Path

import numpy as np

from mean_teacher_tf.base import messages
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data import (
    classes,
    depth,
    files,
    masks,
    pairs,
    table_task,
    tags,
)
from mean_teacher_tf.data.examples import Data, Examples, Problems
from mean_teacher_tf.data.legend import CLASSES, Legend
from mean_teacher_tf.data.listing import Listing
from mean_teacher_tf.data.recorded import StoredSplit
from mean_teacher_tf.data.tables import Entry
from mean_teacher_tf.recipes.checks import DEFAULT_IMAGE_SIZE, check_for_task
from mean_teacher_tf.recipes.config import Config

# The user's files, under "train", "validation", "test", "extra" and "unlabeled".
Entries = dict[str, list[Entry]]


def task_of(config: Config) -> str:
    """`resolve` has told segmentation by its folders. What is left is to look into any tables."""
    if config.task != "auto":
        return config.task
    sources = [config.dataset, *config.extra_labels] if config.from_files else []
    task = table_task.of(Path(source) for source in sources if os.path.isfile(source))
    if task != CLASSES.task:
        check_for_task(config, task)
    return task


def entries_of(
    config: Config, task: str, problems: Problems, stored: StoredSplit | None
) -> Entries:
    pools = [Path(config.unlabeled)] if config.unlabeled and Path(config.unlabeled).is_dir() else []
    listing = Listing(problems, pools, stored.classes if stored else (), task)
    entries = listing.dataset(Path(config.dataset)) if config.from_files else {}
    if config.task == "auto" and os.path.isdir(config.dataset) and not stored:
        pairs.refuse_masks_as_class(entries.get("train", []))
    if config.validation.isdecimal():
        entries.pop("validation", None)
    for flag, source in (("validation", config.validation), ("test", config.test)):
        if source and not (flag == "validation" and source.isdecimal()):
            read = listing.with_labels if stored else listing.to_score
            entries[flag] = read(Path(source), flag)
    for source in config.extra_labels:
        entries.setdefault("extra", []).extend(listing.with_labels(Path(source), "extra_labels"))
    if config.unlabeled:
        entries["unlabeled"] = listing.unlabeled(Path(config.unlabeled), "unlabeled")
    if task == "multilabel" and "extra" in entries:
        count = len(entries["train"])
        both = tags.merged(entries["train"] + entries["extra"])
        entries["train"], entries["extra"] = both[:count], both[count:]
    if stored:
        known = classes.Numbering(stored.classes)
        for name, some in entries.items():
            entries[name] = [entry for entry in some if known.get(entry.label) is not None]
    return entries


def empty_data(config: Config, task: str, entries: Entries, stored: StoredSplit | None) -> Data:
    """The classes, the legend and the image shape of the user's files, before any is read."""
    size = config.image_size or DEFAULT_IMAGE_SIZE
    legend, names = (CLASSES, stored.classes) if stored else _legend(config, task, entries, size)
    if len(names) < 2:
        found = f"only the class {names[0]!r}" if names else "no labels"
        raise UserError(f"--dataset={config.dataset} has {found}; two classes are the least.")
    nothing = Examples.from_arrays(np.zeros((0, size, size, 3), np.uint8), np.zeros(0))
    nothing = dataclasses.replace(nothing, legend=legend)
    return Data(names, nothing, nothing, nothing)


def _legend(
    config: Config, task: str, entries: Entries, size: int
) -> tuple[Legend, tuple[str, ...]]:
    """What the labels stand for, and the class names."""
    everything = [entry for some in entries.values() for entry in some]
    training = [entry for name in ("train", "extra") for entry in entries.get(name, ())]
    if not any(entry.label for entry in training):
        return CLASSES, ()
    if task == "segmentation":
        return masks.read(everything, size, _names_file(Path(config.dataset)), config.ignore)
    if task == "multilabel":
        names = tags.names_in(training)
        return tags.TagLegend.of(everything, names), names
    return CLASSES, classes.names(entry.label for entry in training)


def _names_file(dataset: Path) -> Path | None:
    """classes.txt stands beside images/, or beside the train/ that holds that."""
    is_split = dataset.name.casefold() in ("train", "training")
    places = [dataset, dataset / "train", *[dataset.parent] * is_split]
    found = (file for place in places for file in place.glob("[Cc]lasses.[Tt][Xx][Tt]"))
    return next(found, None)


def bits_of(config: Config, entries: Entries) -> int:
    """The range of the 16-bit files to train on, or else of those to score."""
    training = [each for name in ("train", "extra", "unlabeled") for each in entries.get(name, ())]
    listed = training or [each for some in entries.values() for each in some]
    bits = files.bits_in_use(listed) if listed and not config.by_listing else depth.FULL
    if bits != depth.FULL:
        messages.say("Depth", f"the 16-bit files use {bits} bits, so {2**bits - 1:,} is white")
    return bits
