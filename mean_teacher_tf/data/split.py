"""Deciding what each image is used for: held out, labelled, or unlabelled."""

import dataclasses

import numpy as np

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.base.hashing import digest
from mean_teacher_tf.data import cached_files, leakage
from mean_teacher_tf.data.dataset import Examples, Splits
from mean_teacher_tf.data.labels.class_names import UNLABELED
from mean_teacher_tf.recipes.registry import TASKS
from mean_teacher_tf.recipes.schema import DataConfig

TEST_FRACTION, MAX_TEST_IMAGES = 0.2, 10_000


def _shuffled(ids: np.ndarray, seed: int, purpose: int) -> np.ndarray:
    # RandomState's streams are the ones that NumPy promises never to change.
    return np.random.RandomState([seed, purpose]).permutation(ids)


def draw(source: Examples, clean: Splits, config: DataConfig, seed: int) -> Splits:
    """Apply --validation=N and --labels to the data set's own training images, `source`.

    `clean` has had its leaks removed. It says which labels can be used, but the random order is
    that of `source`, so that other files do not disturb it.
    """
    if config.labels is None and not config.validation.isdecimal():
        return clean
    if config.from_files:
        source = leakage.merge_duplicates(source, [])
        source = source if config.by_listing else cached_files.sorted_by_file_hash(source)
    usable = np.isin(source.digests, clean.train.digests[clean.train.labeled])
    validation = clean.validation
    if config.validation.isdecimal():
        scorable = usable & ~np.isin(source.digests, clean.suggested)
        held = hold_out(source, int(config.validation), seed, scorable, stratify=config.from_files)
        usable &= ~np.isin(source.group_ids, source.group_ids[held])
        validation, source, usable = source.take(held), source.take(~held), usable[~held]
    if config.labels is not None:
        source = keep_labels(source, config.labels, seed, usable)
    return dataclasses.replace(clean, train=source, validation=validation)


def test_set(examples: Examples) -> tuple[Examples, Examples]:
    """A train and a test split for a published data set that has none, the same for every seed."""
    count = min(round(TEST_FRACTION * examples.labeled.sum()), MAX_TEST_IMAGES)
    held = hold_out(examples, count, 0, examples.labeled, stratify=True)
    return examples.take(~held), examples.take(held)


def hold_out(
    examples: Examples, count: int, seed: int, usable: np.ndarray, stratify: bool
) -> np.ndarray:
    """A mask of `count` labelled examples, drawn out of the `usable` a whole group at a time.

    With `stratify`, the classes keep their proportions.
    """
    available = int((examples.labeled & usable).sum())
    if count >= available:
        raise UserError(f"--validation={count} leaves none of the {available:,} usable labels.")
    labeled = np.flatnonzero(examples.labeled)
    turns = _shuffled(np.arange(len(labeled)), seed, 0)
    groups = examples.group_ids[labeled]
    _, first_member, group = np.unique(groups, return_index=True, return_inverse=True)
    order = labeled[np.argsort(turns[first_member[group]], kind="stable")]
    order = order[usable[order]]
    if stratify:
        order = order[np.argsort(_places_in_class(examples.strata[order]), kind="stable")]
    return np.isin(np.arange(len(examples)), order[:count])


def _places_in_class(labels: np.ndarray) -> np.ndarray:
    """How far through its own class each label comes, from 0 to 1."""
    places = np.zeros(len(labels))
    for label in np.unique(labels):
        size = (labels == label).sum()
        places[labels == label] = (np.arange(size) + 0.5) / size
    return places


def keep_labels(
    examples: Examples, count: int, seed: int, usable: np.ndarray | None = None
) -> Examples:
    """Keep `count` labels, equally many per class, and erase the others.

    The labelled examples are put in an order that they and the seed alone decide. Each class
    keeps its first `usable` ones. So a smaller count keeps a subset of what a larger one keeps,
    and losing one image to a test set changes one label at most.

    Tags and masks are kept in that order too, after the first one that has each class.
    """
    order = _shuffled(np.flatnonzero(examples.labeled), seed, 1)
    if usable is not None:
        order = order[usable[order]]
    labels = examples.labels
    if count == len(order):
        return examples
    if count > len(order):
        raise UserError(f"--labels={count} is more than the {len(order):,} labels to train on.")
    if not TASKS[examples.label_store.task].single_label:
        chosen = _covering_first(order, examples.label_store.presence(labels[order]))
        is_kept = np.isin(np.arange(len(examples)), chosen[:count])
        return examples.relabeled(np.where(is_kept, labels, UNLABELED))
    labels_in_order = labels[order]
    present = np.unique(labels_in_order)
    per_class, remainder = divmod(count, len(present))
    if remainder:
        near = " or ".join(str(n * len(present)) for n in (per_class, per_class + 1) if n)
        raise UserError(f"--labels={count} is no multiple of {len(present)} classes: try {near}.")
    kept = np.full(len(examples), UNLABELED)
    for label in present:
        members = order[labels_in_order == label]
        if len(members) < per_class:
            raise UserError(
                f"--labels={count} needs {per_class} images of each class, "
                f"but {examples.label_store.name(label)!r} has {len(members)}."
            )
        kept[members[:per_class]] = label
    return examples.relabeled(kept)


def _covering_first(order: np.ndarray, presence: np.ndarray) -> np.ndarray:
    """`order`, with the first example of each class moved to the front, the rarest class first."""
    front: list[int] = []
    for label in np.argsort(presence.sum(0), kind="stable"):
        if presence[:, label].any() and not presence[front, label].any():
            front.append(int(presence[:, label].argmax()))
    return np.concatenate([order[front], np.delete(order, front)])


def shuffled_unlabeled(labels: np.ndarray, seed: int) -> np.ndarray:
    """The positions of the unlabelled examples, in the order in which samples take them."""
    order = _shuffled(np.arange(len(labels)), seed, 5)
    return order[labels[order] == UNLABELED]


def representative_sample(labels: np.ndarray, max_count: int, seed: int) -> np.ndarray:
    """Up to `max_count` positions. Labelled examples get half, or more in a small pool."""
    order, unlabeled = _shuffled(np.arange(len(labels)), seed, 5), shuffled_unlabeled(labels, seed)
    order = order[labels[order] != UNLABELED]
    in_order = labels[order]
    by_class = [order[in_order == label] for label in np.unique(in_order)]
    turns = np.concatenate([np.arange(len(members)) for members in by_class])
    labeled = np.concatenate(by_class)[np.argsort(turns, kind="stable")]  # classes take turns
    labeled = labeled[: max(max_count // 2, max_count - len(unlabeled), len(by_class))]
    return np.concatenate([labeled, unlabeled[: max(0, max_count - len(labeled))]])


def unlabeled_sample(examples: Examples, count: int, seed: int) -> Examples:
    """`count` of the examples, drawn at random, without their labels."""
    chosen = np.sort(_shuffled(np.arange(len(examples)), seed, 4)[:count])
    return examples.take(chosen).relabeled(np.full(count, UNLABELED))


def within_limit(is_labeled: np.ndarray, keys: np.ndarray, limit: int, seed: int) -> np.ndarray:
    """A mask of the labelled images and of `limit` others, chosen by their uint64 `keys`.

    Labelling more images, or adding some, changes few of the others, so their features stay cached.
    """
    ranks = np.array([digest(key.tobytes(), str(seed).encode()) for key in keys], np.uint64)
    pool = np.flatnonzero(~is_labeled)
    kept = is_labeled.copy()
    kept[pool[np.argsort(ranks[pool], kind="stable")[:limit]]] = True
    return kept
