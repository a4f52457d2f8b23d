"""The records that the data flags name, sorted by their role. No image is decoded yet."""

import itertools
import math
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mean_teacher_tf.base import formatting, messages
from mean_teacher_tf.base.hashing import digest
from mean_teacher_tf.data import split
from mean_teacher_tf.data.labels.class_names import ClassIndex, key
from mean_teacher_tf.data.problems import Problem, Problems
from mean_teacher_tf.data.readers.loader import RecordLoader
from mean_teacher_tf.data.records import Record
from mean_teacher_tf.recipes.schema import DataConfig

# By role: "train", "validation", "test", and what --extra_labels and --unlabeled add to training.
RecordsByRole = dict[str, list[Record]]
ADDED_ROLES = ("extra", "unlabeled")
SIDES = {"validation": 1, "test": 2}  # every other role is on the side of training, 0
POOL_MARGIN = 1.5  # times --max_unlabeled files are decoded, since some are duplicates or held out


def read(config: DataConfig, classes: Sequence[str], problems: Problems) -> RecordsByRole:
    """With `classes`, the records of any other class are left out."""
    loader = RecordLoader(config.task, problems, known_classes=classes, options=config)
    records: RecordsByRole = {}
    for record in loader.read(Path(config.dataset), "dataset") if config.from_files else ():
        records.setdefault(record.split or "train", []).append(record)
    if config.validation.isdecimal():
        records.pop("validation", None)
    elif config.validation:
        records["validation"] = loader.scorable(Path(config.validation), "validation")
    if config.test:
        records["test"] = loader.scorable(Path(config.test), "test")
    for source in config.extra_labels:
        _add_labels(records, loader.labeled(Path(source), "extra_labels"), config)
    if pools := [loader.images(Path(each), "unlabeled") for each in config.unlabeled]:
        records["unlabeled"] = list(map(Record, dict.fromkeys(itertools.chain(*pools))))
    if classes:
        known = ClassIndex(classes)
        for some in records.values():
            some[:] = [record for record in some if known.get(record.label) is not None]
    return records


def _add_labels(records: RecordsByRole, extra: list[Record], config: DataConfig) -> None:
    """A label corrects an earlier one for training. A mask does not: it may be a prediction."""
    if config.task_entry.per_pixel:
        has_mask = {each.path for some in records.values() for each in some if each.label}
        if kept := sum(each.path in has_mask for each in extra):
            messages.say("Kept", f"{kept:,} images in --extra_labels keep the mask that they had")
        extra = [each for each in extra if each.path not in has_mask]
    train, added = records.get("train", []), records.pop("extra", [])
    merged = config.task_entry.label_store.load().merge(train + added + extra)
    earlier, extra = merged[: len(train) + len(added)], merged[len(train) + len(added) :]
    label_of = {record.path: record.label for record in earlier if record.label}
    again = (record for record in extra if record.label and record.path in label_of)
    fixes = {r.path: r for r in again if key(r.label) != key(label_of[r.path])}
    if fixes:
        messages.say("Corrected", f"--extra_labels changes {len(fixes):,} earlier labels")
    for i, record in enumerate(earlier):
        if fix := fixes.get(record.path):
            earlier[i] = record._replace(label=fix.label, tags=fix.tags)
    train[:], added = earlier[: len(train)], earlier[len(train) :]
    if added := added + [record for record in extra if record.path not in fixes]:
        records["extra"] = added


def thin_pool(records: RecordsByRole, limit: int | None, seed: int) -> int:
    """Drop unlabelled files before they are decoded, going by their names. Return how many."""
    dropped = 0
    for role in records.keys() - SIDES.keys() if limit else ():
        paths = [each.path for each in records[role]]
        start = len(os.path.commonpath(paths or [os.sep]))  # a folder that moves keeps its sample
        names = (os.fsencode(path[start:]) for path in paths)
        keys = np.fromiter(map(digest, names), np.uint64)
        is_labeled = np.array([bool(each.label) for each in records[role]])
        kept = split.within_limit(is_labeled, keys, math.ceil(POOL_MARGIN * (limit or 0)), seed)
        records[role] = list(itertools.compress(records[role], kept))
        dropped += int((~kept).sum())
    return dropped


def report_shared_groups(records: RecordsByRole, problems: Problems) -> None:
    trained = {r.group for role in records if role not in SIDES for r in records[role]} - {""}
    for role in (role for role in SIDES if role in records):
        shared = {record.group: record.path for record in records[role] if record.group in trained}
        for group, path in shared.items():
            reason = f"its group {group} is both in the {role} set and in training"
            problems.append(Problem(path, "shared group", reason))
        if shared:
            messages.warn(
                f"The given split has {len(shared):,} groups both in training and in the {role} "
                f"set: {formatting.listed(shared)}. On new groups, the error may be far higher."
            )
