"""Keeping each image once, and keeping held-out images and their groups out of training."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from mean_teacher_tf.data.dataset import NO_GROUP, Examples, Splits, numbered
from mean_teacher_tf.data.dedup import near_duplicates
from mean_teacher_tf.data.labels.class_names import UNLABELED
from mean_teacher_tf.data.problems import Problem, Problems

Sources = dict[str, Examples]


def group_near_duplicates(sources: Sources) -> Sources:
    """The images of a published data set are compared with users' files, not with each other."""
    parts = list(sources.values())
    groups = near_duplicates.groups(
        np.concatenate([part.perceptual_hashes[:] for part in parts]),
        np.concatenate([part.digests for part in parts]),
        np.concatenate([part.strata for part in parts]),
        searched=np.array([isinstance(name, str) for part in parts for name in part.names]),
    )
    groups = _without_singletons(groups)
    return _replaced(sources, duplicates=groups, groups=groups)


def join_groups(sources: Sources, keys: Sequence | np.ndarray, sides: Any = 0) -> Sources:
    """Add to the groups: images with equal keys, one key for each image in turn, share a group.

    `sides` has a number from 0 to 2 for each image. No group so far joins two sides.
    """
    known = numbered(np.concatenate([part.groups for part in sources.values()]))
    groups = near_duplicates.union(3 * known + sides, np.asarray(keys))
    return _replaced(sources, groups=_without_singletons(groups))


def _without_singletons(groups: np.ndarray) -> np.ndarray:
    return np.where(np.bincount(groups)[groups] > 1, groups, NO_GROUP)


def _replaced(sources: Sources, **columns: np.ndarray) -> Sources:
    """Each column has a value for every image of every source in turn."""
    ends, replaced = np.cumsum([len(part) for part in sources.values()]), {}
    for (name, part), end in zip(sources.items(), ends, strict=True):
        own: dict[str, Any] = {key: each[end - len(part) : end] for key, each in columns.items()}
        replaced[name] = dataclasses.replace(part, **own)
    return replaced


def remove_leaks(splits: Splits) -> Splits:
    """Keep each image and group in only the first of test, validation and train that has it."""
    problems = splits.problems
    test = merge_duplicates(splits.test, problems)
    validation = merge_duplicates(splits.validation, problems)
    validation, test = _separate(validation, test, "test", problems)
    train, test = _separate(splits.train, test, "test", problems)
    train, validation = _separate(train, validation, "validation", problems)
    train = merge_duplicates(train, problems)
    return dataclasses.replace(splits, train=train, validation=validation, test=test)


def merge_duplicates(examples: Examples, problems: Problems) -> Examples:
    """One example for each digest. It has a label only if all its labelled duplicates agree."""
    _, first, image = np.unique(examples.digests, return_index=True, return_inverse=True)
    labeled = examples.labeled
    low, high = np.full(len(first), np.iinfo(np.int32).max), np.full(len(first), UNLABELED)
    np.minimum.at(low, image[labeled], examples.labels[labeled])
    np.maximum.at(high, image[labeled], examples.labels[labeled])
    conflict = low < high
    for i in np.flatnonzero(conflict[image] & labeled):
        one, other = (examples.label_store.name(ids[image[i]]) for ids in (low, high))
        reason = f"the same image is labelled {one!r} and {other!r}"
        problems.append(Problem(examples.names[i], "label ignored", reason))
    kept = examples.names[first[image]]
    for i in np.flatnonzero((examples.names != kept) & ~(conflict[image] & labeled)):
        problems.append(Problem(examples.names[i], "duplicate", f"the same image as {kept[i]}"))
    return examples.take(first).relabeled(np.where(conflict, UNLABELED, high))


def _separate(
    examples: Examples, held_out: Examples, role: str, problems: Problems
) -> tuple[Examples, Examples]:
    """`examples` without what leaks from `held_out`, and that without the labels they dispute."""
    leaked = np.isin(examples.digests, held_out.digests)
    labels = held_out.labels.copy()
    position_of = {digest: j for j, digest in enumerate(held_out.digests.tolist())}
    for i in np.flatnonzero(leaked):
        name, j = examples.names[i], position_of[int(examples.digests[i])]
        where = "" if held_out.names[j] == name else f" as {held_out.names[j]}"
        problems.append(Problem(name, "held out", f"it is in the {role} set{where}"))
        if examples.labels[i] != UNLABELED and labels[j] not in (UNLABELED, examples.labels[i]):
            labels[j] = UNLABELED
            reason = f"{name} is the same image with another label"
            problems.append(Problem(held_out.names[j], "label ignored", reason))
    for field, relation in (("duplicates", "a near-duplicate of"), ("groups", "in the group of")):
        own, theirs = getattr(examples, field), getattr(held_out, field)
        member_of = dict(zip(theirs.tolist(), held_out.names, strict=True))
        related = (own != NO_GROUP) & np.isin(own, theirs) & ~leaked
        for name, group in zip(examples.names[related], own[related], strict=True):
            reason = f"it is {relation} {member_of[group]} in the {role} set"
            problems.append(Problem(name, "held out", reason))
        leaked |= related
    return examples.take(~leaked), held_out.relabeled(labels)
