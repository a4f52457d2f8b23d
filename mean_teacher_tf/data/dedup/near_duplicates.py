"""Finding near-duplicates: an image that was saved again, or a burst of shots of one scene.

The distance between two images is the cosine distance of their perceptual hashes. Scans and product
shots lie close together without being copies, so the threshold adapts to the local density.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from mean_teacher_tf.base import messages
from mean_teacher_tf.data.labels.class_names import UNLABELED

COPY_DISTANCE = 0.025  # closer images are always near-duplicates
BURST_DISTANCE = 0.3  # more distant ones never are
NEIGHBOURS = 16  # an image's radius is the distance to the last of these
BURST_FACTOR = 0.55  # in between, the threshold is this times the smaller radius squared
# In a burst of more than NEIGHBOURS shots, the radius is taken after the jump that ends the burst.
JUMP, MAX_DISTANCE_BEFORE_JUMP = 0.1, 0.45
COPY_FACTOR = 0.25  # a pair is isolated if it is this much closer than either's third neighbour
MAX_LABELS_IN_BURST = 6
MAX_FOR_ALL_PAIRS = 3000  # a larger set is searched approximately
PART_SIZE, ROUNDS = 400, 8
MIN_IMAGES_FOR_PROGRESS = 10_000


class _Links(NamedTuple):
    first: np.ndarray
    second: np.ndarray
    distance: np.ndarray
    is_isolated_pair: np.ndarray

    def take(self, which: np.ndarray) -> _Links:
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
    _, first, image = np.unique(digests, return_index=True, return_inverse=True)
    links = _search(hashes[first])
    if searched is not None:
        wanted = np.bincount(image, searched) > 0
        links = links.take(wanted[links.first] | wanted[links.second])
    image_labels = np.full(len(first), UNLABELED)
    np.maximum.at(image_labels, image, labels)

    # A large cluster across classes is probably a fixed camera. Split it with tighter thresholds.
    suspect = _looks_like_fixed_camera(_components(links, len(first)), image_labels)
    links = links.take(~suspect[links.first] | (links.distance < COPY_DISTANCE))
    suspect = _looks_like_fixed_camera(_components(links, len(first)), image_labels)
    links = links.take(~suspect[links.first] | links.is_isolated_pair)
    if suspect.any():
        messages.warn(
            f"{suspect.sum():,} images are nearly identical, across classes or through a whole "
            "class, as from a fixed camera. They are treated as separate images. If they are "
            "shots of one scene, errors on them will look too low."
        )
    return _components(links, len(first))[image]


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


def _looks_like_fixed_camera(group: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A mask of the images in large clusters that span classes, or that hold a whole class."""
    labeled = labels != UNLABELED
    pairs, sizes = np.unique(np.stack([group, labels])[:, labeled], axis=1, return_counts=True)
    group_of_pair, class_of_pair = pairs
    label_counts = np.bincount(group[labeled], minlength=len(group))
    majority_counts = np.zeros_like(group)
    np.maximum.at(majority_counts, group_of_pair, sizes)
    spans_classes = label_counts - majority_counts > 1  # one odd label may be a mistake
    is_whole_class = np.zeros(len(group), bool)
    is_whole_class[group_of_pair[np.bincount(class_of_pair)[class_of_pair] == 1]] = True
    is_long = (np.bincount(group, minlength=len(group)) > NEIGHBOURS) & (label_counts > 1)
    is_large = (label_counts > MAX_LABELS_IN_BURST) | is_long
    return (is_large & (spans_classes | is_whole_class))[group]


def _limit(radius: np.ndarray) -> np.ndarray:
    return np.clip(BURST_FACTOR * radius**2, COPY_DISTANCE, BURST_DISTANCE)


def _neighbourhood_radius(ordered: np.ndarray, last: int) -> np.ndarray:
    """For each row of sorted distances: the one at `last`, or the one after a later jump."""
    later = ordered[:, last:]
    jumps = (np.diff(later, append=0) > JUMP) & (later < MAX_DISTANCE_BEFORE_JUMP)
    return later[np.arange(len(later)), np.where(jumps.any(1), jumps.argmax(1) + 1, 0)]


def _search(hashes: np.ndarray) -> _Links:
    radius, third = np.full((2, len(hashes)), np.inf, np.float32)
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
        radius[ids] = np.minimum(radius[ids], _neighbourhood_radius(ordered, last))
        third[ids] = np.minimum(third[ids], ordered[:, min(2, last)])
        reach = np.minimum(ordered[:, last], _limit(radius[ids]))
        rows, columns = np.nonzero(distances <= reach[:, None])
        found.append((ids[rows], ids[columns], distances[rows, columns]))
    first, second, distance = map(np.concatenate, zip(*found, strict=True))
    is_isolated_pair = distance < COPY_FACTOR * np.minimum(third[first], third[second])
    links = _Links(first, second, distance, is_isolated_pair)
    return links.take(distance <= _limit(np.minimum(radius[first], radius[second])))


def _parts(hashes: np.ndarray) -> Iterator[np.ndarray]:
    """The leaves of a random projection forest. Near-duplicates nearly always share one."""
    count = len(hashes)
    if count <= MAX_FOR_ALL_PAIRS:
        yield from [np.arange(count)] if count > 1 else []
        return
    is_slow = count > MIN_IMAGES_FOR_PROGRESS
    progress = messages.Progress("Comparing", ROUNDS, "rounds") if is_slow else None
    lengths = np.sqrt(np.einsum("ij,ij->i", hashes, hashes, dtype=np.int32)).clip(1)
    for round_number in range(ROUNDS):
        random, waiting = np.random.RandomState([round_number, 6]), [np.arange(count)]
        while waiting:
            ids = waiting.pop()
            if len(ids) <= PART_SIZE:
                yield ids
                continue
            # Halve the set across the line between two of its images.
            one, other = hashes[ids[random.randint(len(ids), size=2)]].astype(np.float32)
            heights = hashes[ids].astype(np.float32) @ (one - other) / lengths[ids]
            waiting += np.array_split(ids[np.argsort(heights, kind="stable")], 2)
        if progress:
            progress.advance()
    if progress:
        progress.close()
