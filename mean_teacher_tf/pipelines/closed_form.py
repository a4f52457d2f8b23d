"""A linear head from ridge regression, in a moment: where Mean Teacher starts on a backbone.

1. A ridge fit to the labels makes a first guess at each unlabelled image.
2. For a few rounds, each image is guessed again from all the other images' guesses.
3. The head is the ridge fit to the labels and the last guesses.

With no unlabelled image, the head is the fit of step 1. Everything works on the similarities
between images, their kernel, so the cost is bounded by working on a sample.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax
from sklearn.preprocessing import normalize

from mean_teacher_tf.data.examples import UNLABELED, Rows

MOST_IMAGES = 2000
SUMMARY_WEIGHT = 0.5  # of the similarity, for the class token. The other parts share the rest.
LABEL_RIDGE, GUESS_RIDGE = 0.1, 0.7  # the noise that is assumed, beside similarities of at most 1
DOMINANT_SHARE = 0.06  # a direction with more of the pool's variance is flattened, in step 1
ROUNDS = 9
LEAD = 2.0  # an average image's best logit lies this far above its mean logit, plus log(classes)
SHARE_PULL = 0.5  # 0 leaves the classes' totals free, and 1 holds them to those of the first guess
RARE_CLASS_BOOST = 0.25  # 0 aims at the lowest error, and 1 at the lowest balanced error


@dataclass(frozen=True)
class Head:
    """The weights of a `UnitParts` layer and of the dense layer after it."""

    sizes: tuple[int, ...]
    centre: np.ndarray
    lengths: np.ndarray
    kernel: np.ndarray
    bias: np.ndarray

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        vectors = _scaled_parts(features - self.centre, self.sizes, self.lengths)
        return softmax(vectors @ self.kernel + self.bias, axis=1)


def fit(
    features: Rows, labels: np.ndarray, classes: int, sizes: tuple[int, ...], seed: int
) -> Head:
    ids = _sample(labels, seed)
    sample, labels = features[ids], labels[ids]
    labeled = labels != UNLABELED
    present, numbers = np.unique(labels[labeled], return_inverse=True)
    one_hot = np.eye(len(present), dtype=np.float32)[numbers]

    centre = sample.mean(0)
    weights = np.full(len(sizes), (1 - SUMMARY_WEIGHT) / max(1, len(sizes) - 1), np.float32)
    weights[0] = SUMMARY_WEIGHT
    lengths = np.sqrt(weights / weights.sum())
    vectors = _scaled_parts(sample - centre, sizes, lengths)
    kernel = vectors @ vectors.T + 1  # the constant gives the head its bias
    if labeled.all():
        coefficients = _fit_labels(kernel, one_hot)
    else:
        coefficients = _fit_pool(kernel, labeled, one_hot)
    coefficients *= _logit_scale(kernel @ coefficients)

    # A class without any label gets no weights, and so is as good as never predicted.
    every_class = np.zeros((len(ids), classes), np.float32)
    every_class[:, present] = coefficients
    return Head(sizes, centre, lengths, vectors.T @ every_class, every_class.sum(0))


def _sample(labels: np.ndarray, seed: int) -> np.ndarray:
    """Up to MOST_IMAGES positions. Labels may fill half of them, or all that the pool leaves."""
    order = np.random.RandomState([seed, 5]).permutation(len(labels))
    unlabeled = order[labels[order] == UNLABELED]
    by_class = [order[labels[order] == label] for label in np.unique(labels[labels != UNLABELED])]
    turns = np.concatenate([np.arange(len(members)) for members in by_class])
    labeled = np.concatenate(by_class)[np.argsort(turns, kind="stable")]  # classes take turns
    room = max(MOST_IMAGES // 2, MOST_IMAGES - len(unlabeled), len(by_class))
    labeled = labeled[:room]
    return np.concatenate([labeled, unlabeled[: max(0, MOST_IMAGES - len(labeled))]])


def _scaled_parts(centred: np.ndarray, sizes: tuple[int, ...], lengths: np.ndarray) -> np.ndarray:
    parts = np.split(centred, np.cumsum(sizes)[:-1], axis=1)
    return np.hstack(
        [normalize(part) * length for part, length in zip(parts, lengths, strict=True)]
    )


def _fit_labels(kernel: np.ndarray, one_hot: np.ndarray) -> np.ndarray:
    """Each image's coefficients in a ridge fit where every class counts the same."""
    class_sizes = one_hot.sum(0)
    ridges = LABEL_RIDGE * (one_hot @ class_sizes) / class_sizes.mean()
    return np.linalg.solve(kernel + np.diag(ridges), one_hot)


def _fit_pool(kernel: np.ndarray, labeled: np.ndarray, one_hot: np.ndarray) -> np.ndarray:
    """Each image's coefficients in a ridge fit to the labels and to guesses at the rest."""
    to_labeled = _whitened(kernel)[:, labeled]
    scores = to_labeled @ _fit_labels(to_labeled[labeled], one_hot)
    shares = softmax(_logit_scale(scores[~labeled]) * scores[~labeled], axis=1).mean(0) + 1e-8

    ridges = np.where(labeled, LABEL_RIDGE, GUESS_RIDGE).astype(np.float32)
    inverse = np.linalg.inv(kernel + np.diag(ridges))
    for _ in range(ROUNDS):
        guesses = _pulled_towards(shares, _logit_scale(scores[~labeled]) * scores)
        guesses[labeled] = one_hot
        # What a ridge fit to all the other images says, so that no guess confirms itself.
        scores = guesses - inverse @ guesses / np.diag(inverse)[:, None]
    return inverse @ (guesses / guesses.mean(0) ** RARE_CLASS_BOOST)


def _whitened(kernel: np.ndarray) -> np.ndarray:
    """The same similarities, with the pool's few dominant directions flattened.

    Those are often lighting or background, and a few labels would follow them by chance.
    """
    identity = np.eye(len(kernel), dtype=np.float32)
    flat = identity - np.linalg.inv(identity + (kernel - 1) / (DOMINANT_SHARE * len(kernel)))
    lengths = np.sqrt(np.diag(flat).clip(1e-8))
    return flat / lengths / lengths[:, None] + 1


def _logit_scale(scores: np.ndarray) -> float:
    """The factor that makes logits of ridge scores, whatever their size and the class count."""
    lead = (scores.max(1) - scores.mean(1)).mean()
    return float((LEAD + np.log(scores.shape[1])) / max(lead, 1e-3))


def _pulled_towards(shares: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """Probabilities whose class totals have moved part of the way to `shares`.

    Left free, one class can swallow its neighbour a little more in each round.
    """
    offsets = np.zeros_like(shares)
    for _ in range(6):  # the offsets settle within a few steps
        totals = softmax(logits + offsets, axis=1).mean(0)
        offsets = SHARE_PULL * (offsets + np.log(shares / (totals + 1e-8)))
    return softmax(logits + offsets, axis=1)
