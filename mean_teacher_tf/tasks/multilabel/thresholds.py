"""For each tag, the probability from which it counts as present."""

import numpy as np
from scipy.special import expit, logit

DEFAULT = 0.5
CANDIDATES = np.linspace(-4, 4, 33)  # as logits
SOFTNESS = 0.5  # the width in logits of the sigmoid that smooths the F1
SHRINKAGE = 0.1  # the penalty on a threshold's squared logit, which fades with more positives
FOLDS = 5


def fit(probabilities: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The thresholds with the best F1. That of a tag with few images stays close to DEFAULT."""
    best = []
    for logits, column in zip(logit(probabilities.T), truth.T, strict=True):
        known, positives = column >= 0, (column == 1).sum()
        taken = expit((logits[known] - CANDIDATES[:, None]) / SOFTNESS)
        f1 = 2 * taken @ column[known] / (taken.sum(1) + positives + 1e-9)
        best.append(CANDIDATES[np.argmax(f1 - SHRINKAGE * CANDIDATES**2 / (1 + positives))])
    return expit(best).round(4)


def cross_fitted(probabilities: np.ndarray, truth: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each image, thresholds that were fitted on other folds, so that F1 is unbiased."""
    folds = groups % FOLDS
    by_fold = [fit(probabilities[folds != i], truth[folds != i]) for i in range(FOLDS)]
    return np.array(by_fold)[folds]
