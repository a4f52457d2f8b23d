"""Grouping photos that share a scene, such as one shelf or one tile from several angles.

A fold that divides a scene is scored on what it has all but seen, and flatters the model.
"""

import dataclasses
from collections.abc import Callable

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform
from sklearn.utils import gen_batches

from mean_teacher_tf.data import leakage
from mean_teacher_tf.data.dataset import Examples, Splits

SIMILARITY = 0.7  # two clusters of a class are one scene if their mean similarity is above this
MIN_SCENES = 3  # in a class. If all its images look alike, that is the class and not a scene.
MAX_CLUSTERED = 4000  # images at once. A larger class is taken in parts, in the order of its paths.


def grouped(data: Splits, vectors_of: Callable[[Examples], np.ndarray]) -> Splits:
    """`data` with its labelled scenes added to the groups. Dot products are the similarities."""
    train = data.train
    ids = np.flatnonzero(train.labeled)
    ids = ids[np.argsort(train.names[ids].astype(str), kind="stable")]
    vectors, strata, scenes = vectors_of(train.take(ids)), train.strata[ids], np.arange(len(train))
    for stratum in np.unique(strata):
        members = np.flatnonzero(strata == stratum)
        for part in gen_batches(len(members), MAX_CLUSTERED):
            scenes[ids[members[part]]] = scenes.max() + _clusters(vectors[members[part]])
    return dataclasses.replace(data, train=leakage.join_groups({"": train}, scenes)[""])


def _clusters(vectors: np.ndarray) -> np.ndarray:
    """By average linkage, numbered from 1."""
    if len(vectors) <= MIN_SCENES:
        return 1 + np.arange(len(vectors))
    distances = squareform((1 - vectors @ vectors.T).clip(0), checks=False)
    tree = hierarchy.linkage(distances, "average")
    return hierarchy.fcluster(tree, min(1 - SIMILARITY, tree[-MIN_SCENES, 2]), "distance")
