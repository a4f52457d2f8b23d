"""For each tag, the probability from which it counts as present."""

import numpy as np
from scipy.special import expit, logit

USUAL = 0.5
CANDIDATES = np.linspace(-4, 4, 33)  # as logits
SOFTNESS = 0.5  # an image this many logits from a threshold is partly on either side of it
CAUTION = 0.1  # what moving by one logit must gain in F1, for a tag that one image has
PARTS = 5


def fit(probabilities: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The thresholds with the best F1. That of a tag with few images stays close to USUAL."""
    best = []
    for logits, column in zip(logit(probabilities.T), truth.T, strict=True):
        known, positives = column >= 0, (column == 1).sum()
        taken = expit((logits[known] - CANDIDATES[:, None]) / SOFTNESS)
        f1 = 2 * taken @ column[known] / (taken.sum(1) + positives + 1e-9)
        best.append(CANDIDATES[np.argmax(f1 - CAUTION * CANDIDATES**2 / (1 + positives))])
    return expit(best).round(4)


def from_the_others(probabilities: np.ndarray, truth: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Thresholds for each image that its own label had no part in, so that its F1 is honest."""
    parts = groups % PARTS
    return np.array([fit(probabilities[parts != i], truth[parts != i]) for i in range(PARTS)])[
        parts
    ]
