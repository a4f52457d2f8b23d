"""Deciding what each image is used for: held out, labelled, or unlabelled."""

from collections.abc import Sequence

import numpy as np

from mean_teacher_tf.data.examples import UNLABELED, Examples, Problems
from mean_teacher_tf.errors import UserError


def _shuffled(ids: np.ndarray, seed: int, purpose: int) -> np.ndarray:
    # RandomState's streams are the ones that NumPy promises never to change.
    return np.random.RandomState([seed, purpose]).permutation(ids)


def hold_out(
    examples: Examples, count: int, seed: int, groups: np.ndarray | None = None
) -> tuple[Examples, Examples]:
    """The rest, and `count` labelled examples drawn at random, a whole group at a time.

    What is left over of the last group is in neither.
    """
    groups = np.arange(len(examples)) if groups is None else groups
    labeled = np.flatnonzero(examples.labeled)
    if count >= len(labeled):
        raise UserError(f"--validation={count} leaves none of the {len(labeled):,} labels.")
    turn = _shuffled(np.arange(len(examples)), seed, 0)[groups[labeled]]
    held = np.sort(labeled[np.argsort(turn, kind="stable")[:count]])
    return examples.take(~np.isin(groups, groups[held])), examples.take(held)


def keep_labels(examples: Examples, count: int, classes: Sequence[str], seed: int) -> Examples:
    """Keep `count` labels, equally many per class, and erase the others.

    With one seed, a smaller count keeps a subset of what a larger one keeps.
    """
    labels, total = examples.labels, int(examples.labeled.sum())
    if count == total:
        return examples
    if count > total:
        raise UserError(f"--labels={count} is more than the {total:,} labels to train on.")
    present = np.unique(labels[examples.labeled])
    each, over = divmod(count, len(present))
    if over:
        near = " or ".join(str(n * len(present)) for n in (each, each + 1) if n)
        raise UserError(
            f"--labels={count} is no multiple of the {len(present)} classes: try {near}."
        )
    order = _shuffled(np.arange(len(examples)), seed, 1)
    kept = np.full(len(examples), UNLABELED)
    for label in present:
        members = order[labels[order] == label]
        if len(members) < each:
            raise UserError(
                f"--labels={count} needs {each} images of each class, "
                f"but {classes[label]!r} has {len(members)}."
            )
        kept[members[:each]] = label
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
    labels, place = held_out.labels.copy(), {d: i for i, d in enumerate(held_out.digests.tolist())}
    for i in np.flatnonzero(leaked & examples.labeled):
        j = place[int(examples.digests[i])]
        if labels[j] not in (UNLABELED, examples.labels[i]):
            labels[j] = UNLABELED
            reason = f"label ignored: {examples.names[i]} is the same picture with another label"
            problems.append((held_out.names[j], reason))
    return examples.take(~leaked), held_out.relabeled(labels)
