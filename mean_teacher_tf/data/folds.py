"""Cross-validation folds over the labels, for data that has no held-out set."""

import dataclasses
import warnings

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from mean_teacher_tf.data import bursts
from mean_teacher_tf.data.examples import Data, Rows

MOST_FOLDS = 5


def make(data: Data, features: Rows | None, seed: int) -> list[Data]:
    """Copies of `data`, each with another part of the labels as its validation set.

    A fold's images and their near-duplicates are left out of its training altogether. Labels
    from --extra_labels are never scored, and neither is the last group of any class.
    """
    train = data.train
    groups = bursts.groups(train, features)
    scorable = train.labeled & ~np.isin(train.digests, np.array(list(data.chosen), np.uint64))

    folds = []
    for scored_ids in _partition(np.flatnonzero(scorable), train.labels, groups, seed):
        held = np.isin(groups, groups[scored_ids])
        emptied_classes = np.setdiff1d(train.labels[train.labeled], train.labels[~held])
        held &= ~np.isin(groups, groups[np.isin(train.labels, emptied_classes)])
        if (held & scorable).any():
            rest, scored = train.take(~held), train.take(held & scorable)
            folds.append(dataclasses.replace(data, train=rest, validation=scored, problems=[]))
    return folds


def _partition(
    ids: np.ndarray, labels: np.ndarray, groups: np.ndarray, seed: int
) -> list[np.ndarray]:
    """`ids` in parts of about equal class shares, with no group divided."""
    largest_class = np.bincount(labels[ids], minlength=1).max()
    count = min(MOST_FOLDS, largest_class, len(np.unique(groups[ids])))
    if count < 2:
        return []
    splitter = StratifiedGroupKFold(int(count), shuffle=True, random_state=seed)
    with warnings.catch_warnings(action="ignore"):  # about classes too small to reach every fold
        return [ids[part] for _, part in splitter.split(ids, labels[ids], groups[ids])]
