"""Detecting unfamiliar images by deep nearest neighbours (Sun et al., 2022).

An image's familiarity is the cosine similarity of its embedding to its kth nearest training image.
"""

import numpy as np
import tensorflow as tf
from scipy import stats

K = 3
FALSE_ALARM_RATE = 0.03  # on the training images themselves, which sets the threshold
OUTLIER_DEVIATIONS = 4


def normalized(vectors: tf.Tensor) -> tf.Tensor:
    return vectors * tf.math.rsqrt(tf.reduce_sum(vectors * vectors, 1, keepdims=True) + 1e-12)


def familiarity(embeddings: tf.Tensor, normalized_references: tf.Tensor) -> tf.Tensor:
    cosines = tf.matmul(normalized(embeddings), normalized_references, transpose_b=True)
    return tf.reduce_min(tf.math.top_k(cosines, min(K, cosines.shape[1])).values, axis=1)


def leave_group_out_familiarity(embeddings: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each image's familiarity among the images outside its own group."""
    vectors = normalized(embeddings).numpy()
    cosines = np.where(groups[:, None] == groups, -1, vectors @ vectors.T)
    return np.sort(cosines, axis=1)[:, -min(K, len(groups))]


def threshold(familiarities: np.ndarray) -> float:
    return float(np.quantile(familiarities, FALSE_ALARM_RATE, method="lower")) - 1e-5


def least_familiar(familiarities: np.ndarray) -> np.ndarray:
    """The positions of the images below the threshold, the least familiar first.

    A set may have more foreign images than the threshold allows for, so outliers count too.
    """
    spread = stats.median_abs_deviation(familiarities, scale="normal")
    limit = max(threshold(familiarities), np.median(familiarities) - OUTLIER_DEVIATIONS * spread)
    return np.argsort(familiarities)[: (familiarities < limit - 1e-5).sum()]
