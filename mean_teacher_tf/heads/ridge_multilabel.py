"""The closed-form head for tags. It takes the steps of `closed_form`, for all tags at once."""

import numpy as np
from scipy.special import expit

from mean_teacher_tf.base.lazy_array import LazyArray
from mean_teacher_tf.data.labels.class_names import UNLABELED
from mean_teacher_tf.data.split import representative_sample
from mean_teacher_tf.heads.ridge import MAX_IMAGES, RidgeHead, Vectors, ridge

LABEL_RIDGE, GUESS_RIDGE = 0.25, 3.0
ROUNDS = 4
GUESS_SLOPE = 3.0  # logits for each deviation of a tag's scores
HEAD_SLOPE = 8.0  # logits between a score of 0 and one of 1


class RidgeTagHead(RidgeHead):
    def probabilities(self, features: np.ndarray) -> np.ndarray:
        """[images, tags, 2]: of each tag being absent and present."""
        present = expit(self.logits(features))
        return np.stack([1 - present, present], axis=-1)


def fit(
    features: LazyArray, labels: np.ndarray, classes: int, sizes: tuple[int, ...], seed: int
) -> RidgeHead:
    """`labels` are [images, tags], of 1, 0, and -1 where it is unknown."""
    labeled = labels.max(1) >= 0
    sample = representative_sample(np.where(labeled, 0, UNLABELED), MAX_IMAGES, seed)
    vectors = Vectors(features, sample, sizes)
    sampled, is_guessed = vectors(sample), ~labeled[sample]
    fitted = _to_known_cells(vectors, labels)
    shares = (labels == 1).sum(0) / np.maximum((labels >= 0).sum(0), 1)
    cuts = _usual_cuts(shares)

    if is_guessed.any():
        ids = np.flatnonzero(labeled)
        # What the first fit says of an unknown cell changes that fit no more than leaving it out.
        targets = labels[ids].astype(np.float32)
        for row in np.flatnonzero((labels[ids] < 0).any(1)):
            targets[row] = np.where(targets[row] < 0, vectors(ids[[row]])[0] @ fitted, targets[row])
        guesses = _guess(sampled @ sampled.T, sampled @ fitted, labels[sample], shares)
        ridges = np.repeat(np.array([LABEL_RIDGE, GUESS_RIDGE], "f4"), [len(ids), len(guesses)])
        ids = np.concatenate([ids, sample[is_guessed]])
        fitted = ridge(vectors, ids, np.vstack([targets, guesses]), ridges)

    kernel, bias = HEAD_SLOPE * fitted[:-1], HEAD_SLOPE * (fitted[-1] - cuts)
    return RidgeTagHead(
        sizes, vectors.centre, vectors.lengths, kernel.astype("f4"), bias.astype("f4")
    )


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


def _usual_cuts(shares: np.ndarray) -> np.ndarray:
    """The score that divides present from absent. A ridge fit draws scores towards the share."""
    return (shares + 0.5) / 2


def _guess(
    kernel: np.ndarray, scores: np.ndarray, labels: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """Each tag's probability for the unlabelled images, from the first fit's `scores`."""
    labeled = labels.max(1) >= 0
    ridges = np.where(labeled, LABEL_RIDGE, GUESS_RIDGE).astype(np.float32)
    inverse = np.linalg.inv(kernel + np.diag(ridges))
    for _ in range(ROUNDS):
        scores = _with_usual_count(scores, labels[labeled], shares)
        pool = scores[~labeled]
        # Halfway to the cut that would make each tag as common as it is among the labels.
        by_share = [np.quantile(tag, 1 - share) for tag, share in zip(pool.T, shares, strict=True)]
        cuts = (_usual_cuts(pool.mean(0)) + by_share) / 2
        guesses = expit(GUESS_SLOPE * (scores - cuts) / pool.std(0).clip(0.02))
        guesses = np.where(labels >= 0, labels, guesses).astype(np.float32)
        # What a ridge fit to all the other images says, so that no guess confirms itself.
        scores = guesses - inverse @ guesses / np.diag(inverse)[:, None]
    return guesses[~labeled]


def _with_usual_count(scores: np.ndarray, labels: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Move each image's scores towards the usual number of tags, as far as the labels keep to one.

    Where tags are independent, nothing moves. Where every image has just one, the scores sum to 1.
    """
    filled = np.where(labels >= 0, labels, shares)
    variances = filled.var(0) + 1e-9
    steadiness = np.clip(1 - filled.sum(1).var() / variances.sum(), 0, 1)
    missing = shares.sum() - scores.sum(1, keepdims=True)
    return scores + steadiness * missing * variances / variances.sum()
