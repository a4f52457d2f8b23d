"""Cross-validation folds over the labels."""

import dataclasses
import warnings

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from mean_teacher_tf.data.dataset import Splits

MAX_FOLDS = 5


def make(data: Splits, seed: int) -> list[Splits]:
    """Copies of `data`, each with another part of the labels as its validation set."""
    ids = np.flatnonzero(data.train.labeled)
    return _folds(data, _partition(data, ids, MAX_FOLDS, seed))


def make_one(data: Splits, seed: int) -> list[Splits]:
    """At most one fold: about a fifth of the labels, drawn from those that can be scored."""
    ids = np.flatnonzero(data.scorable)
    count = round(MAX_FOLDS * len(ids) / data.train.labeled.sum())
    takes_all = data.scores_only_random and count <= 2
    parts = [ids] if takes_all else _partition(data, ids, max(count, 2), seed)
    return _folds(data, parts)[:1]


def _folds(data: Splits, parts: list[np.ndarray]) -> list[Splits]:
    """A fold's images and their near-duplicates are left out of its training.

    That includes the last labels of a rare class, so the estimate reflects such classes. But if
    most classes have only one group of labels, each class keeps its last one in training.
    """
    train, groups, strata = data.train, data.train.group_ids, data.train.strata
    labels_of_groups = np.unique(np.stack([strata, groups])[:, train.labeled], axis=1)[0]
    keeps_last = np.median(np.unique(labels_of_groups, return_counts=True)[1]) < 2
    can_stay = keeps_last & ~np.isin(train.digests, data.random)
    folds = []
    for ids in parts:
        held = np.isin(groups, groups[ids])
        emptied_classes = np.setdiff1d(strata[train.labeled], strata[~held])
        held &= ~np.isin(groups, groups[np.isin(strata, emptied_classes) & can_stay])
        if (held & train.labeled).any() and (~held & train.labeled).any():
            rest, scored = train.take(~held), train.take(held & train.labeled)
            folds.append(dataclasses.replace(data, train=rest, validation=scored, problems=[]))
    return folds


def _partition(data: Splits, ids: np.ndarray, max_count: int, seed: int) -> list[np.ndarray]:
    """`ids` in stratified parts, with no group divided."""
    labels, groups = data.train.strata[ids], data.train.group_ids[ids]
    count = min(max_count, int(np.bincount(labels, minlength=1).max()), len(np.unique(groups)))
    if count < 2:
        return []
    splitter = StratifiedGroupKFold(count, shuffle=True, random_state=seed)
    with warnings.catch_warnings(action="ignore"):  # about classes too small to reach every fold
        return [ids[part] for _, part in splitter.split(ids, labels, groups)]
