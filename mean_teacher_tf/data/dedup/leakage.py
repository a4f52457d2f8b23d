"""Keeping each picture once, and nothing that is scored among what is trained on."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from mean_teacher_tf.data.dataset import NO_GROUP, UNLABELED, Examples, Problems, Splits
from mean_teacher_tf.data.dedup import near_duplicates


def grouped(sources: Mapping[str, Examples]) -> dict[str, Examples]:
    """The same sources, with near-duplicates grouped across all of them.

    The images of a published set are compared with users' files, but not with each other.
    """
    parts = list(sources.values())
    digests = np.concatenate([part.digests for part in parts])
    is_file = np.array([isinstance(name, str) for part in parts for name in part.names])
    groups = near_duplicates.groups(
        np.concatenate([part.signatures[:] for part in parts]),
        digests,
        np.concatenate([part.strata for part in parts]),
        searched=is_file,
    )
    groups = np.where(np.bincount(groups)[groups] > 1, groups, NO_GROUP)
    pieces = np.split(groups, np.cumsum([len(part) for part in parts])[:-1])
    return {
        name: dataclasses.replace(part, groups=piece)
        for (name, part), piece in zip(sources.items(), pieces, strict=True)
    }


def without_copies(data: Splits, near: bool = True) -> Splits:
    """Keep each picture once, in the first of test, validation and training that has it.

    With `near`, the near-duplicates of a held-out picture go from the later sets too.
    """
    problems = data.problems
    test = merge_copies(data.test, data.classes, problems)
    validation = merge_copies(data.validation, data.classes, problems)
    validation, test = _separate(validation, test, "test", near, problems)
    train, test = _separate(data.train, test, "test", near, problems)
    train, validation = _separate(train, validation, "validation", near, problems)
    train = merge_copies(train, data.classes, problems)
    return dataclasses.replace(data, train=train, validation=validation, test=test)


def merge_copies(examples: Examples, classes: Sequence[str], problems: Problems) -> Examples:
    """One example per picture. It has a label only if all its labelled copies agree."""
    _, first, picture = np.unique(examples.digests, return_index=True, return_inverse=True)
    labeled = examples.labeled
    low, high = np.full(len(first), np.iinfo(np.int32).max), np.full(len(first), UNLABELED)
    np.minimum.at(low, picture[labeled], examples.labels[labeled])
    np.maximum.at(high, picture[labeled], examples.labels[labeled])
    conflict = low < high
    for i in np.flatnonzero(conflict[picture] & labeled):
        both = " and ".join(
            repr(examples.label_store.name(number[picture[i]], classes)) for number in (low, high)
        )
        problems.append((examples.names[i], f"label ignored: the same picture is labelled {both}"))
    originals = examples.names[first[picture]]
    for i in np.flatnonzero((examples.names != originals) & ~(conflict[picture] & labeled)):
        problems.append((examples.names[i], f"duplicate: the same picture as {originals[i]}"))
    return examples.take(first).relabeled(np.where(conflict, UNLABELED, high))


def _separate(
    examples: Examples, held_out: Examples, role: str, near: bool, problems: Problems
) -> tuple[Examples, Examples]:
    """`examples` without the pictures in `held_out`, and that without the labels they dispute."""
    leaked = np.isin(examples.digests, held_out.digests)
    labels = held_out.labels.copy()
    position_of = {digest: j for j, digest in enumerate(held_out.digests.tolist())}
    for i in np.flatnonzero(leaked):
        j = position_of[int(examples.digests[i])]
        where = "" if held_out.names[j] == examples.names[i] else f" as {held_out.names[j]}"
        problems.append((examples.names[i], f"held out: it is in the {role} set{where}"))
        if examples.labels[i] != UNLABELED and labels[j] not in (UNLABELED, examples.labels[i]):
            labels[j] = UNLABELED
            reason = f"label ignored: {examples.names[i]} is the same picture with another label"
            problems.append((held_out.names[j], reason))
    if near:
        member_of = dict(zip(held_out.groups.tolist(), held_out.names, strict=True))
        alike = (examples.groups != NO_GROUP) & np.isin(examples.groups, held_out.groups) & ~leaked
        for name, group in zip(examples.names[alike], examples.groups[alike], strict=True):
            reason = f"held out: nearly the same picture as {member_of[group]} in the {role} set"
            problems.append((name, reason))
        leaked |= alike
    return examples.take(~leaked), held_out.relabeled(labels)
