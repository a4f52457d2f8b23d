"""Temperature scaling (Guo et al., 2017): making a confidence of 0.9 right nine times in ten."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from mean_teacher_tf.tasks.classification.metrics import ClassScores

MIN_IMAGES = 8


def _logits(probabilities: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(probabilities, 1e-38))


def temperature(held_out: Sequence[ClassScores]) -> float | None:
    """What to divide the logits by, or None if there are too few predictions to say.

    A prior pulls it towards 1, since a few correct predictions would drive it to 0.
    """
    if sum(scores.group_count for scores in held_out) < MIN_IMAGES:
        return None
    logits = _logits(np.concatenate([scores.probabilities for scores in held_out]))
    labels = np.concatenate([scores.labels for scores in held_out])
    weights = np.concatenate([scores.weights for scores in held_out])

    def loss(log_temperature: float) -> float:
        likelihoods = log_softmax(logits / np.exp(log_temperature), axis=1)
        return log_temperature**2 - weights @ likelihoods[np.arange(len(labels)), labels]

    return round(float(np.exp(minimize_scalar(loss, bounds=(-2, 3), method="bounded").x)), 3)


def applied(probabilities: np.ndarray, temperature: float | None) -> np.ndarray:
    if temperature is None:
        return probabilities
    return softmax(_logits(probabilities) / temperature, axis=1)
