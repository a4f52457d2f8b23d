"""Finding near-duplicates, such as a burst of shots, which must not be split up for scoring."""

import math

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from mean_teacher_tf.data.examples import Examples, Rows

THRESHOLDS = (0.93, 0.97, 0.99, 0.998)  # of cosine similarity
NEIGHBOURS = 8  # links kept per labelled image; a longer burst is still joined by a chain


def _layouts(thumbnails: np.ndarray) -> np.ndarray:
    """Thumbnails without their mean colour, as vectors. A small shake hardly changes those."""
    pixels = thumbnails.astype(np.float32)
    return (pixels - pixels.mean((1, 2), keepdims=True)).reshape(len(pixels), -1)


def _links(examples: Examples, features: Rows | None) -> tuple[np.ndarray, ...]:
    """(image, labelled image, likeness) for each image's closest labelled ones."""

    def vectors(ids: np.ndarray) -> list[np.ndarray]:
        thumbnails = _layouts(examples.thumbnails[ids])
        if features is None:
            return [normalize(thumbnails)]
        return [normalize(thumbnails), normalize(features[ids])]

    labeled = np.flatnonzero(examples.labeled)
    anchors = vectors(labeled)
    count = min(NEIGHBOURS, len(labeled))
    links = []
    for ids in np.array_split(np.arange(len(examples)), math.ceil(len(examples) / 256)):
        layout, *content = (a @ b.T for a, b in zip(vectors(ids), anchors, strict=True))
        # Features see through a larger movement, but alone they also match other scenes of a kind.
        likeness = np.max([layout, *(each * (layout > 0.5) for each in content)], axis=0)
        closest = np.argpartition(likeness, -count, axis=1)[:, -count:]
        likeness = np.take_along_axis(likeness, closest, axis=1)
        rows, ranks = np.nonzero(likeness >= THRESHOLDS[0])
        links.append((ids[rows], labeled[closest[rows, ranks]], likeness[rows, ranks]))
    return tuple(map(np.concatenate, zip(*links, strict=True)))


def groups(examples: Examples, features: Rows | None = None) -> np.ndarray:
    """A number for each image, shared by those that are nearly the same picture.

    Only likeness to a labelled image is looked for, since only those are scored. A group that
    spans classes is no burst, just pictures that look alike, so a stricter test splits it.
    """
    first, second, likeness = _links(examples, features)
    kept, suspect = np.ones(len(first), bool), np.ones(len(examples), bool)
    for threshold in THRESHOLDS:
        kept &= (likeness >= threshold) | ~suspect[first]
        graph = sparse.coo_array((kept[kept], (first[kept], second[kept])), (len(examples),) * 2)
        group = sparse.csgraph.connected_components(graph, directed=False)[1]
        pairs = np.unique(np.stack([group, examples.labels])[:, examples.labeled], axis=1)
        suspect = np.bincount(pairs[0], minlength=len(examples))[group] > 1
    return group
