"""What the data flags name, before any image is decoded: the task, the files and the classes."""

import dataclasses
import os
from pathlib import Path

import numpy as np

from mean_teacher_tf.base import messages
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.dataset import Examples, Problems, Splits
from mean_teacher_tf.data.images import bit_depth, cached
from mean_teacher_tf.data.labels import class_names, masks, multilabel
from mean_teacher_tf.data.labels.store import CLASSES, LabelStore
from mean_teacher_tf.data.readers import Listing, mask_folders
from mean_teacher_tf.data.records import Record
from mean_teacher_tf.data.tables import detect_task
from mean_teacher_tf.recipes.config import Config
from mean_teacher_tf.recipes.validate import DEFAULT_IMAGE_SIZE, check_for_task
from mean_teacher_tf.runs.migrations.splits import StoredSplit

# The user's files, under "train", "validation", "test", "extra" and "unlabeled".
Entries = dict[str, list[Record]]


def task_of(config: Config) -> str:
    """`resolve` has told segmentation by its folders. What is left is to look into any tables."""
    if config.task != "auto":
        return config.task
    sources = [config.dataset, *config.extra_labels] if config.from_files else []
    task = detect_task.of(Path(source) for source in sources if os.path.isfile(source))
    if task != CLASSES.task:
        check_for_task(config, task)
    return task


def entries_of(
    config: Config, task: str, problems: Problems, stored: StoredSplit | None
) -> Entries:
    pools = [Path(config.unlabeled)] if config.unlabeled and Path(config.unlabeled).is_dir() else []
    listing = Listing(problems, pools, stored.classes if stored else (), task)
    records = listing.dataset(Path(config.dataset)) if config.from_files else {}
    if config.task == "auto" and os.path.isdir(config.dataset) and not stored:
        mask_folders.refuse_masks_as_class(records.get("train", []))
    if config.validation.isdecimal():
        records.pop("validation", None)
    for flag, source in (("validation", config.validation), ("test", config.test)):
        if source and not (flag == "validation" and source.isdecimal()):
            read = listing.with_labels if stored else listing.to_score
            records[flag] = read(Path(source), flag)
    for source in config.extra_labels:
        records.setdefault("extra", []).extend(listing.with_labels(Path(source), "extra_labels"))
    if config.unlabeled:
        records["unlabeled"] = listing.unlabeled(Path(config.unlabeled), "unlabeled")
    if task == "multilabel" and "extra" in records:
        count = len(records["train"])
        both = multilabel.merged(records["train"] + records["extra"])
        records["train"], records["extra"] = both[:count], both[count:]
    if stored:
        known = class_names.Numbering(stored.classes)
        for name, some in records.items():
            records[name] = [record for record in some if known.get(record.label) is not None]
    return records


def empty_data(config: Config, task: str, records: Entries, stored: StoredSplit | None) -> Splits:
    """The classes, the legend and the image shape of the user's files, before any is read."""
    size = config.image_size or DEFAULT_IMAGE_SIZE
    label_store, names = (
        (CLASSES, stored.classes) if stored else _legend(config, task, records, size)
    )
    if len(names) < 2:
        found = f"only the class {names[0]!r}" if names else "no labels"
        raise UserError(f"--dataset={config.dataset} has {found}; two classes are the least.")
    nothing = Examples.from_arrays(np.zeros((0, size, size, 3), np.uint8), np.zeros(0))
    nothing = dataclasses.replace(nothing, label_store=label_store)
    return Splits(names, nothing, nothing, nothing)


def _legend(
    config: Config, task: str, records: Entries, size: int
) -> tuple[LabelStore, tuple[str, ...]]:
    """What the labels stand for, and the class names."""
    everything = [record for some in records.values() for record in some]
    training = [record for name in ("train", "extra") for record in records.get(name, ())]
    if not any(record.label for record in training):
        return CLASSES, ()
    if task == "segmentation":
        return masks.read(everything, size, _names_file(Path(config.dataset)), config.ignore)
    if task == "multilabel":
        names = multilabel.names_in(training)
        return multilabel.TagStore.of(everything, names), names
    return CLASSES, class_names.names(record.label for record in training)


def _names_file(dataset: Path) -> Path | None:
    """classes.txt stands beside images/, or beside the train/ that holds that."""
    is_split = dataset.name.casefold() in ("train", "training")
    places = [dataset, dataset / "train", *[dataset.parent] * is_split]
    found = (file for place in places for file in place.glob("[Cc]lasses.[Tt][Xx][Tt]"))
    return next(found, None)


def bits_of(config: Config, records: Entries) -> int:
    """The range of the 16-bit files to train on, or else of those to score."""
    training = [each for name in ("train", "extra", "unlabeled") for each in records.get(name, ())]
    listed = training or [each for some in records.values() for each in some]
    bits = cached.bits_in_use(listed) if listed and not config.by_listing else bit_depth.FULL
    if bits != bit_depth.FULL:
        messages.say("Depth", f"the 16-bit files use {bits} bits, so {2**bits - 1:,} is white")
    return bits
