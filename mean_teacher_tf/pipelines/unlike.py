"""Finding the unlabelled images of a kind that no mask shows, by personalised PageRank.

On those, a teacher has nothing to correct it, and learns its own mistakes. No fixed distance can
tell them, since sets differ in how varied they are. But in the graph of nearest neighbours, a
short random walk from such an image seldom comes to one that has a mask.
"""

import numpy as np
from sklearn.neighbors import kneighbors_graph

SMALLEST_KIND = 1 / 15  # of the images. It sets the neighbours, so a smaller kind is not told.
MIN_NEIGHBOURS = 3
WALK_LENGTH = 20  # steps, on average
MIN_REACH = 0.5  # how often a walk must end at some image with a mask, against an endless walk
MIN_UNLIKE = 0.05  # of the pool, for centring to be worth its cost on the other images
MAX_BETWEEN_IMAGES = 0.25  # of the variance of the pixels' classes


def find(unlabeled: np.ndarray, labeled: np.ndarray) -> np.ndarray:
    """Whether each of the `unlabeled` embeddings is unlike all the `labeled` ones."""
    vectors = np.vstack([unlabeled, labeled])
    neighbours = min(len(vectors) - 1, max(MIN_NEIGHBOURS, int(SMALLEST_KIND * len(vectors))))
    edges = kneighbors_graph(vectors, neighbours, metric="cosine").toarray()
    edges += edges.T
    degrees, stop = edges.sum(1), 1 / WALK_LENGTH
    ends = stop * np.linalg.inv(np.eye(len(edges)) - (1 - stop) * edges / degrees[:, None])
    reach = ends / (degrees / degrees.sum())
    return reach[: len(unlabeled), len(unlabeled) :].max(1) < MIN_REACH


def centring_helps(is_unlike: np.ndarray, masks: np.ndarray) -> bool:
    """Whether to take each image's own mean away, so that the masks apply to the unlike ones too.

    That mean holds an image's stain or light. But it also holds how much of each class there is,
    so it can only be spared where all the `masks` have about the same.
    """
    if is_unlike.mean() < MIN_UNLIKE or len(masks) < 2:
        return False
    shares = np.stack([(masks == each).mean((1, 2)) for each in range(masks.max() + 1)], 1)
    overall = shares.mean(0)
    return bool(shares.var(0, ddof=1).sum() < MAX_BETWEEN_IMAGES * (overall * (1 - overall)).sum())
