"""Finding near-duplicates: a picture saved again, or a burst of shots of one scene.

The distance between two pictures is one minus the cosine of their signatures. Scans and product
shots lie close together without being copies, so how close counts as near depends on how close
each picture's other neighbours are.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from mean_teacher_tf.base import messages
from mean_teacher_tf.data.labels.class_names import UNLABELED

COPY_DISTANCE = 0.025  # pictures this close are near-duplicates in any company
BURST_DISTANCE = 0.3  # and none that are further apart are
NEIGHBOURS = 16  # the distance to the last of these is a picture's "room"
BURST_FACTOR = 0.55  # in between, the limit is this much of the smaller room, squared
# A longer burst shows as a jump in the distances further on, and its room lies beyond the jump.
JUMP, FURTHEST_IN_A_BURST = 0.1, 0.45
COPY_FACTOR = 0.25  # of the distance to its third neighbour: a picture this close stands out
MAX_LABELS_IN_BURST = 6  # a group with more may be a kind of picture rather than a burst

MAX_FOR_ALL_PAIRS = 3000  # a larger set is cut into parts, in several random ways
PART_SIZE, WAYS = 400, 8
MIN_IMAGES_FOR_PROGRESS = 10_000


class _Links(NamedTuple):
    first: np.ndarray
    second: np.ndarray
    distance: np.ndarray
    stands_out: np.ndarray

    def take(self, which: np.ndarray) -> "_Links":
        return _Links(*(column[which] for column in self))


def groups(
    hashes: np.ndarray,
    digests: np.ndarray,
    labels: np.ndarray,
    searched: np.ndarray | None = None,
) -> np.ndarray:
    """A number for each image, shared by its copies and near-duplicates.

    Two images that are both outside the mask `searched` are not linked.
    """
    _, first, picture = np.unique(digests, return_index=True, return_inverse=True)
    links = _search(hashes[first])
    if searched is not None:
        wanted = np.bincount(picture, searched) > 0
        links = links.take(wanted[links.first] | wanted[links.second])
    picture_labels = np.full(len(first), UNLABELED)
    np.maximum.at(picture_labels, picture, labels)

    # Groups that are a kind of picture are held to a stricter test, and then to the strictest.
    doubted = _is_a_kind(_components(links, len(first)), picture_labels)
    links = links.take(~doubted[links.first] | (links.distance < COPY_DISTANCE))
    doubted = _is_a_kind(_components(links, len(first)), picture_labels)
    links = links.take(~doubted[links.first] | links.stands_out)
    if doubted.any():
        messages.warn(
            f"{doubted.sum():,} images are all but the same, across classes or through a whole "
            "class, as from a fixed camera. They are taken for separate images. If they are "
            "shots of one scene, errors on them will look too low."
        )
    return _components(links, len(first))[picture]


def union(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Groups in which images that are equal in either array are together.

    They are numbered in the order of `second`, so its numbers stand if `first` joins nothing.
    """
    one, two = (np.unique(each, return_inverse=True)[1] for each in (second, first))
    nodes = 2 * len(one)
    graph = sparse.coo_array((np.ones(len(one), bool), (one, len(one) + two)), (nodes, nodes))
    return sparse.csgraph.connected_components(graph, directed=False)[1][one]


def _components(links: _Links, count: int) -> np.ndarray:
    graph = sparse.coo_array((np.ones(len(links.first), bool), links[:2]), (count, count))
    return sparse.csgraph.connected_components(graph, directed=False)[1]


def _is_a_kind(group: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A mask of the pictures in large groups that span classes, or that are a whole class.

    That is what a fixed camera on a production line gives.
    """
    labeled = labels != UNLABELED
    pairs, sizes = np.unique(np.stack([group, labels])[:, labeled], axis=1, return_counts=True)
    group_of_pair, class_of_pair = pairs
    label_counts, most_alike = np.bincount(group[labeled], minlength=len(group)), 0 * group
    np.maximum.at(most_alike, group_of_pair, sizes)
    spans_classes = label_counts - most_alike > 1  # one odd label may be a slip
    is_whole_class = np.zeros(len(group), bool)
    is_whole_class[group_of_pair[np.bincount(class_of_pair)[class_of_pair] == 1]] = True
    is_long = (np.bincount(group, minlength=len(group)) > NEIGHBOURS) & (label_counts > 1)
    is_large = (label_counts > MAX_LABELS_IN_BURST) | is_long
    return (is_large & (spans_classes | is_whole_class))[group]


def _limit(room: np.ndarray) -> np.ndarray:
    return np.clip(BURST_FACTOR * room**2, COPY_DISTANCE, BURST_DISTANCE)


def _room(ordered: np.ndarray, last: int) -> np.ndarray:
    """For each row of distances in order: the one at `last`, or the one after a later jump."""
    later = ordered[:, last:]
    jumps = (np.diff(later, append=0) > JUMP) & (later < FURTHEST_IN_A_BURST)
    return later[np.arange(len(later)), np.where(jumps.any(1), jumps.argmax(1) + 1, 0)]


def _search(hashes: np.ndarray) -> _Links:
    room, third = np.full((2, len(hashes)), np.inf, np.float32)
    found = [(np.zeros(0, int), np.zeros(0, int), np.zeros(0, np.float32))]
    for ids in _parts(hashes):
        # Products of such small whole numbers are exact, so every machine finds the same links.
        vectors = hashes[ids].astype(np.float32)
        distances = vectors @ vectors.T
        lengths = np.sqrt(distances.diagonal()).clip(1)
        distances = 1 - distances / lengths / lengths[:, None]
        np.fill_diagonal(distances, np.inf)
        ordered = np.sort(distances, axis=1)[:, :-1]
        last = min(NEIGHBOURS, len(ids) - 1) - 1
        room[ids] = np.minimum(room[ids], _room(ordered, last))
        third[ids] = np.minimum(third[ids], ordered[:, min(2, last)])
        reach = np.minimum(ordered[:, last], _limit(room[ids]))
        rows, columns = np.nonzero(distances <= reach[:, None])
        found.append((ids[rows], ids[columns], distances[rows, columns]))
    first, second, distance = map(np.concatenate, zip(*found, strict=True))
    stands_out = distance < COPY_FACTOR * np.minimum(third[first], third[second])
    links = _Links(first, second, distance, stands_out)
    return links.take(distance <= _limit(np.minimum(room[first], room[second])))


def _parts(hashes: np.ndarray) -> Iterator[np.ndarray]:
    """Sets of positions, such that near-duplicates are all but sure to share one of them."""
    count = len(hashes)
    if count <= MAX_FOR_ALL_PAIRS:
        yield from [np.arange(count)] * (count > 1)
        return
    progress = (
        messages.Progress("Comparing", WAYS, "rounds") if count > MIN_IMAGES_FOR_PROGRESS else None
    )
    lengths = np.sqrt(np.einsum("ij,ij->i", hashes, hashes, dtype=np.int32)).clip(1)
    for way in range(WAYS):
        random, waiting = np.random.RandomState([way, 6]), [np.arange(count)]
        while waiting:
            ids = waiting.pop()
            if len(ids) <= PART_SIZE:
                yield ids
                continue
            # Halve the set across the line between two of its pictures.
            one, other = hashes[ids[random.randint(len(ids), size=2)]].astype(np.float32)
            heights = hashes[ids].astype(np.float32) @ (one - other) / lengths[ids]
            waiting += np.array_split(ids[np.argsort(heights, kind="stable")], 2)
        if progress:
            progress.advance()
    if progress:
        progress.close()
