"""Cross-validation folds over the labels, for data that has no held-out set."""

import dataclasses

import numpy as np
from PIL import Image
from scipy import sparse

from mean_teacher_tf.data.examples import Data, Examples

FOLDS = 5


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)


def _thumbnails(examples: Examples) -> np.ndarray:
    """8x8 versions without their mean colour: equal for shots that differ by a small shake."""
    small = np.array(
        [
            np.asarray(Image.fromarray(image.squeeze()).resize((8, 8), Image.Resampling.BILINEAR))
            for batch in examples.images.batches(256)
            for image in batch
        ],
        np.float32,
    )
    return (small - small.mean((1, 2), keepdims=True)).reshape(len(small), -1)


def near_duplicates(train: Examples, features: np.ndarray | None) -> np.ndarray:
    """A group number for each image. Images that are nearly the same picture share one.

    Only likeness to a labelled image is looked for, since only those are scored. Where all the
    pictures look alike, the test is tightened until no group holds over a quarter of the labels.
    """
    spaces = [_unit(_thumbnails(train))] + ([] if features is None else [_unit(features)])
    labeled = np.flatnonzero(train.labeled)
    links = []
    for ids in np.array_split(labeled, -(-len(labeled) // 256)):
        likeness = np.max([space[ids] @ space.T for space in spaces], axis=0)
        rows, columns = np.nonzero(likeness >= 0.93)
        links.append((ids[rows], columns, likeness[rows, columns]))
    first, second, likeness = map(np.concatenate, zip(*links, strict=True))
    for threshold in (0.93, 0.97, 0.99, 0.998, np.inf):
        near = likeness >= threshold
        graph = sparse.coo_array((near[near], (first[near], second[near])), (len(train),) * 2)
        groups = sparse.csgraph.connected_components(graph, directed=False)[1]
        if np.bincount(groups[labeled]).max() <= max(len(labeled) / 4, 4):
            break
    return groups


def make(data: Data, features: np.ndarray | None, seed: int) -> list[Data]:
    """Copies of `data`, each with a fifth of the labels as its validation set.

    A fold's images and their near-duplicates are left out of its training altogether. Labels
    from --extra_labels are never scored, and neither is the last group of any class.
    """
    train = data.train
    groups = near_duplicates(train, features)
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
            parts = {"train": train.take(~held), "validation": train.take(held & scorable)}
            folds.append(dataclasses.replace(data, **parts, problems=[]))
    return folds
