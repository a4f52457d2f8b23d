"""Deciding what each image is used for: held out, labelled, or unlabelled."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.examples import UNLABELED, Examples, Problems


@dataclass(frozen=True)
class Recorded:
    """Some labelled examples, as a run's files list them."""

    names: list[str]
    labels: list[int]
    digests: np.ndarray


@dataclass(frozen=True)
class StoredSplit:
    """What a run recorded of its own split, which it keeps when the rules for splitting change."""

    classes: tuple[str, ...]
    labeled: Recorded
    validation: Recorded
    unlabeled_digests: np.ndarray


def labels_in(stored: Recorded, examples: Examples) -> np.ndarray:
    """The label that `stored` gives each of the examples, or UNLABELED.

    A file is known by its pixels, since it may have moved. An image of a published set is known
    by its position too, since such a set may hold a picture twice.
    """
    label_of = dict(zip(stored.digests.tolist(), stored.labels, strict=True))
    positions = set(stored.names)
    labels = np.full(len(examples), UNLABELED)
    for i in np.flatnonzero(np.isin(examples.digests, stored.digests)):
        name = examples.names[i]
        if isinstance(name, str) or str(name) in positions:
            labels[i] = label_of[int(examples.digests[i])]
    return labels


def _shuffled(ids: np.ndarray, seed: int, purpose: int) -> np.ndarray:
    # RandomState's streams are the ones that NumPy promises never to change.
    return np.random.RandomState([seed, purpose]).permutation(ids)


def hold_out(
    examples: Examples,
    count: int,
    seed: int,
    usable: np.ndarray,
    groups: np.ndarray,
    stratify: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Draw `count` labelled examples at random, a whole group at a time, out of the `usable`.

    With `stratify`, each class gives its share of them. It returns a mask of those examples, and a
    mask of all the members of their groups.
    """
    available = int((examples.labeled & usable).sum())
    if count >= available:
        raise UserError(f"--validation={count} leaves none of the {available:,} labels.")
    labeled = np.flatnonzero(examples.labeled)
    turns = _shuffled(np.arange(len(labeled)), seed, 0)
    if stratify:
        turns = _spread_by_class(turns, examples.labels[labeled])
    _, first_member, group = np.unique(groups[labeled], return_index=True, return_inverse=True)
    order = labeled[np.argsort(turns[first_member[group]], kind="stable")]
    held = np.zeros(len(examples), bool)
    held[order[usable[order]][:count]] = True
    return held, np.isin(groups, groups[held])


def _spread_by_class(turns: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Turns from 0 to 1, in the same order within a class, but with each class evenly spaced."""
    spread = np.zeros(len(turns))
    for label in np.unique(labels):
        members = labels == label
        spread[members] = (np.argsort(np.argsort(turns[members])) + 0.5) / members.sum()
    return spread


def keep_labels(
    examples: Examples,
    count: int,
    classes: Sequence[str],
    seed: int,
    usable: np.ndarray | None = None,
) -> Examples:
    """Keep `count` labels, equally many per class, and erase the others.

    The labelled examples are put in an order that they and the seed alone decide. Each class
    keeps its first `usable` ones. So a smaller count keeps a subset of what a larger one keeps,
    and losing one image to a test set changes one label at most.
    """
    order = _shuffled(np.flatnonzero(examples.labeled), seed, 1)
    if usable is not None:
        order = order[usable[order]]
    labels = examples.labels
    if count == len(order):
        return examples
    if count > len(order):
        raise UserError(f"--labels={count} is more than the {len(order):,} labels to train on.")
    present = np.unique(labels[order])
    per_class, remainder = divmod(count, len(present))
    if remainder:
        near = " or ".join(str(n * len(present)) for n in (per_class, per_class + 1) if n)
        raise UserError(
            f"--labels={count} is no multiple of the {len(present)} classes: try {near}."
        )
    kept = np.full(len(examples), UNLABELED)
    for label in present:
        members = order[labels[order] == label]
        if len(members) < per_class:
            raise UserError(
                f"--labels={count} needs {per_class} images of each class, "
                f"but {classes[label]!r} has {len(members)}."
            )
        kept[members[:per_class]] = label
    return examples.relabeled(kept)


def unlabeled_sample(examples: Examples, count: int, seed: int) -> Examples:
    """`count` of the examples, drawn at random, without their labels."""
    chosen = np.sort(_shuffled(np.arange(len(examples)), seed, 4)[:count])
    return examples.take(chosen).relabeled(np.full(count, UNLABELED))


def merge_copies(examples: Examples, classes: Sequence[str], problems: Problems) -> Examples:
    """One example per picture. It has a label only if all its labelled copies agree."""
    _, first, picture = np.unique(examples.digests, return_index=True, return_inverse=True)
    labeled = examples.labeled
    low, high = np.full(len(first), len(classes)), np.full(len(first), UNLABELED)
    np.minimum.at(low, picture[labeled], examples.labels[labeled])
    np.maximum.at(high, picture[labeled], examples.labels[labeled])
    conflict = low < high
    for i in np.flatnonzero(conflict[picture] & labeled):
        both = f"{classes[low[picture[i]]]!r} and {classes[high[picture[i]]]!r}"
        problems.append((examples.names[i], f"label ignored: the same picture is labelled {both}"))
    originals = examples.names[first[picture]]
    for i in np.flatnonzero((examples.names != originals) & ~(conflict[picture] & labeled)):
        problems.append((examples.names[i], f"duplicate: the same picture as {originals[i]}"))
    return examples.take(first).relabeled(np.where(conflict, UNLABELED, high))


def separate(
    examples: Examples, held_out: Examples, role: str, problems: Problems
) -> tuple[Examples, Examples]:
    """`examples` without the pictures in `held_out`, and that without the labels they dispute."""
    leaked = np.isin(examples.digests, held_out.digests)
    problems += [(name, f"held out: it is in the {role} set") for name in examples.names[leaked]]
    labels = held_out.labels.copy()
    position_of = {digest: j for j, digest in enumerate(held_out.digests.tolist())}
    for i in np.flatnonzero(leaked & examples.labeled):
        j = position_of[int(examples.digests[i])]
        if labels[j] not in (UNLABELED, examples.labels[i]):
            labels[j] = UNLABELED
            reason = f"label ignored: {examples.names[i]} is the same picture with another label"
            problems.append((held_out.names[j], reason))
    return examples.take(~leaked), held_out.relabeled(labels)
