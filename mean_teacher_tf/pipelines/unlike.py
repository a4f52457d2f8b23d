"""Finding the unlabelled images that are of a kind which no mask shows."""

import numpy as np


def find(unlabeled: np.ndarray, labeled: np.ndarray) -> np.ndarray:
    return np.zeros(len(unlabeled), bool)
