"""Batch active learning: which images to label next."""

import numpy as np
from sklearn.preprocessing import normalize

from mean_teacher_tf.base.lazy_array import evenly_spaced
from mean_teacher_tf.data.records import RANDOM_FRACTION

MAX_COMPARED = 3000  # images at a time, since every pair of them is compared
BASE_WEIGHT = 0.05  # added to the uncertainty, since a model can be confidently wrong


def select(
    vectors: np.ndarray, uncertainty: np.ndarray, known: np.ndarray, count: int
) -> np.ndarray:
    """`count` positions in `vectors`, the best first. `known` are the labelled images' vectors.

    This is greedy facility location, weighted by uncertainty. An image's coverage is its similarity
    to the nearest labelled one, and each pick adds the most weighted coverage. So picks are typical
    of where the model is uncertain, and unlike each other and the labelled images.
    """
    picks = np.zeros(0, int)
    if not count:
        return picks
    centre = vectors.mean(0)
    vectors, known = normalize(vectors - centre), known - centre
    while len(picks) < count:
        left = np.setdiff1d(np.arange(len(vectors)), picks)
        ids = left[evenly_spaced(len(left), MAX_COMPARED)]
        covering = np.vstack([known[evenly_spaced(len(known), MAX_COMPARED)], vectors[picks]])
        some = min(count - len(picks), MAX_COMPARED // 3)
        weights = BASE_WEIGHT + uncertainty[ids]
        picks = np.append(picks, ids[_greedy_coverage(vectors[ids], weights, covering, some)])
    return picks


def _greedy_coverage(
    vectors: np.ndarray, weights: np.ndarray, known: np.ndarray, count: int
) -> list[int]:
    similarity = vectors @ vectors.T
    coverage = np.zeros(len(vectors), similarity.dtype)
    if len(known):
        coverage = (normalize(known) @ vectors.T).max(0).clip(0)
    gains = weights @ (similarity - coverage[:, None]).clip(0)
    picks = []
    for _ in range(count):
        picks.append(int(gains.argmax()))
        changed = np.flatnonzero(similarity[picks[-1]] > coverage)
        before, after = coverage[changed, None], similarity[changed, picks[-1], None]
        gains -= weights[changed] @ (similarity[changed].clip(before, after) - before)
        coverage[changed], gains[picks[-1]] = after[:, 0], -np.inf
    return picks


def pick(
    vectors: np.ndarray,
    uncertainty: np.ndarray,
    groups: np.ndarray,
    known: np.ndarray,
    count: int,
    seed: int,
) -> tuple[np.ndarray, np.ndarray]:
    """`count` positions, and a mask of those among them that are random.

    The random ones are drawn first, so that they are a fair sample, in which a group of
    near-duplicates counts once. The others are chosen from the other groups.
    """
    one_of_each = np.unique(groups, return_index=True)[1]
    eligible = one_of_each if len(one_of_each) >= count else np.arange(len(groups))
    order = np.random.default_rng([seed, len(groups)]).permutation(eligible)
    random, rest = np.split(order, [round(RANDOM_FRACTION * count)])
    covered = np.vstack([known, vectors[random]])
    chosen = rest[select(vectors[rest], uncertainty[rest], covered, count - len(random))]
    # The random ones are spread evenly, so that a user who stops early has labelled some.
    places = [(np.arange(len(ids)) + 0.5) / max(len(ids), 1) for ids in (chosen, random)]
    merged = np.argsort(np.concatenate(places), kind="stable")
    return np.concatenate([chosen, random])[merged], merged >= len(chosen)
