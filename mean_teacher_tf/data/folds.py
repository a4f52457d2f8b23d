"""Cross-validation folds over the labels, for data that has no held-out set."""

import dataclasses

import numpy as np

from mean_teacher_tf.data import bursts
from mean_teacher_tf.data.examples import Data, Rows

FOLDS = 5


def make(data: Data, features: Rows | None, seed: int) -> list[Data]:
    """Copies of `data`, each with a fifth of the labels as its validation set.

    A fold's images and their near-duplicates are left out of its training altogether. Labels
    from --extra_labels are never scored, and neither is the last group of any class.
    """
    train = data.train
    groups = bursts.groups(train, features)
    scorable = train.labeled & ~np.isin(train.digests, np.array(list(data.chosen), np.uint64))

    # Groups are dealt to the folds class by class, which keeps each fold balanced.
    shuffled = np.random.RandomState([seed, 4]).permutation(np.flatnonzero(scorable))
    by_class = shuffled[np.argsort(train.labels[shuffled], kind="stable")]
    fold_of = np.full(len(train), -1)
    for turn, group in enumerate(dict.fromkeys(groups[by_class])):
        fold_of[group] = turn % FOLDS

    folds = []
    for fold in range(FOLDS):
        held = fold_of[groups] == fold
        emptied = np.setdiff1d(train.labels[train.labeled], train.labels[~held])
        held &= ~np.isin(groups, groups[np.isin(train.labels, emptied)])
        if (held & scorable).any():
            rest, scored = train.take(~held), train.take(held & scorable)
            folds.append(dataclasses.replace(data, train=rest, validation=scored, problems=[]))
    return folds
