"""Transductive ridge regression for tags: the steps of `ridge`, for all tags at once."""

import numpy as np
from scipy.special import expit

from mean_teacher_tf.base.lazy_array import LazyArray
from mean_teacher_tf.data.labels.class_names import UNLABELED
from mean_teacher_tf.data.split import representative_sample
from mean_teacher_tf.heads.ridge import MAX_IMAGES, Parts, RidgeHead, Vectors, ridge

LABEL_RIDGE, PSEUDO_RIDGE = 0.25, 3.0
ROUNDS = 4
PSEUDO_SLOPE = 3.0  # logits per standard deviation of a tag's scores
HEAD_SLOPE = 8.0  # logits between a score of 0 and one of 1


class RidgeTagHead(RidgeHead):
    def probabilities(self, features: np.ndarray) -> np.ndarray:
        """[images, tags, 2]: of each tag being absent and present."""
        present = expit(self.logits(features))
        return np.stack([1 - present, present], axis=-1)


def fit(
    features: LazyArray,
    labels: np.ndarray,
    classes: int,
    parts: Parts,
    seed: int,
    guide: LazyArray | None = None,
) -> RidgeHead:
    """`labels` are [images, tags], of 1, 0, and -1 where it is unknown."""
    labeled = labels.max(1) >= 0
    sample = representative_sample(np.where(labeled, 0, UNLABELED), MAX_IMAGES, seed)
    vectors = Vectors(features, sample, parts)
    sampled, is_unlabeled = vectors(sample), ~labeled[sample]
    fitted = _to_known_cells(vectors, labels)
    priors = (labels == 1).sum(0) / np.maximum((labels >= 0).sum(0), 1)
    thresholds = _default_thresholds(priors)

    if is_unlabeled.any():
        ids = np.flatnonzero(labeled)
        # Unknown cells are imputed by the first fit, which is equivalent to leaving them out.
        targets = labels[ids].astype(np.float32)
        for row in np.flatnonzero((labels[ids] < 0).any(1)):
            targets[row] = np.where(targets[row] < 0, vectors(ids[[row]])[0] @ fitted, targets[row])
        if guide is None:
            pseudo = _pseudo_labels(sampled @ sampled.T, sampled @ fitted, labels[sample], priors)
        else:
            pseudo = guide[sample[is_unlabeled]][..., 1]
        ridges = np.repeat(np.array([LABEL_RIDGE, PSEUDO_RIDGE], "f4"), [len(ids), len(pseudo)])
        ids = np.concatenate([ids, sample[is_unlabeled]])
        fitted = ridge(vectors, ids, np.vstack([targets, pseudo]), ridges)

    kernel, bias = HEAD_SLOPE * fitted[:-1], HEAD_SLOPE * (fitted[-1] - thresholds)
    kernel, bias = kernel.astype("f4"), bias.astype("f4")
    return RidgeTagHead(parts.sizes, vectors.centre, vectors.lengths, kernel, bias)


def _to_known_cells(vectors: Vectors, labels: np.ndarray) -> np.ndarray:
    """One ridge fit for each set of tags that are known in the same rows."""
    fitted = np.zeros((vectors.size, labels.shape[1]), np.float32)
    patterns, pattern_of = np.unique(labels.T >= 0, axis=0, return_inverse=True)
    for number, known in enumerate(patterns):
        ids, tags = np.flatnonzero(known), pattern_of == number
        if len(ids):
            ridges = np.full(len(ids), LABEL_RIDGE, np.float32)
            fitted[:, tags] = ridge(vectors, ids, labels[ids][:, tags].astype("f4"), ridges)
    return fitted


def _default_thresholds(priors: np.ndarray) -> np.ndarray:
    """The score that divides present from absent. A ridge fit shrinks scores towards the prior."""
    return (priors + 0.5) / 2


def _pseudo_labels(
    kernel: np.ndarray, scores: np.ndarray, labels: np.ndarray, priors: np.ndarray
) -> np.ndarray:
    """Each tag's probability for the unlabelled images, from the first fit's `scores`."""
    labeled = labels.max(1) >= 0
    ridges = np.where(labeled, LABEL_RIDGE, PSEUDO_RIDGE).astype(np.float32)
    inverse = np.linalg.inv(kernel + np.diag(ridges))
    for _ in range(ROUNDS):
        scores = _with_cardinality_prior(scores, labels[labeled], priors)
        pool = scores[~labeled]
        # Halfway to the threshold that would make each tag as common as it is among the labels.
        by_prior = [np.quantile(tag, 1 - prior) for tag, prior in zip(pool.T, priors, strict=True)]
        thresholds = (_default_thresholds(pool.mean(0)) + by_prior) / 2
        pseudo = expit(PSEUDO_SLOPE * (scores - thresholds) / pool.std(0).clip(0.02))
        pseudo = np.where(labels >= 0, labels, pseudo).astype(np.float32)
        # Leave-one-out predictions, so that no pseudo-label confirms itself.
        scores = pseudo - inverse @ pseudo / np.diag(inverse)[:, None]
    return pseudo[~labeled]


def _with_cardinality_prior(
    scores: np.ndarray, labels: np.ndarray, priors: np.ndarray
) -> np.ndarray:
    """Move the sum of each image's scores towards the mean number of tags.

    Where tags are independent, nothing moves. Where every image has just one, the scores sum to 1.
    """
    filled = np.where(labels >= 0, labels, priors)
    variances = filled.var(0) + 1e-9
    strength = np.clip(1 - filled.sum(1).var() / variances.sum(), 0, 1)
    missing = priors.sum() - scores.sum(1, keepdims=True)
    return scores + strength * missing * variances / variances.sum()
