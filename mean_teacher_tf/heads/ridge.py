"""Transductive ridge regression, which initialises the linear head on a frozen backbone.

1. A ridge fit to the labels gives each unlabelled image a soft pseudo-label.
2. For a few rounds, each pseudo-label is replaced by its leave-one-out prediction.
3. The head is the ridge fit to the labels and the last pseudo-labels.

Without unlabelled images, only step 3 is left. Steps 1 and 2 work on the kernel matrix of a sample
of the images, which bounds their cost. The head is fitted to every label.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.special import softmax
from sklearn.preprocessing import normalize
from sklearn.utils import gen_batches

from mean_teacher_tf.base.lazy_array import LazyArray
from mean_teacher_tf.data.labels.class_names import UNLABELED
from mean_teacher_tf.data.split import representative_sample

MAX_IMAGES = 2000  # in the sample, unless there are many classes
IMAGES_PER_CLASS, MAX_IMAGES_OF_MANY_CLASSES = 60, 6000
SUMMARY_WEIGHT = 0.5  # of a backbone's first part, such as its class token. Others share the rest.
LABEL_RIDGE, PSEUDO_RIDGE = 0.1, 0.7  # for a kernel whose entries are at most 1
DOMINANT_VARIANCE = 0.06  # a direction with more of the pool's variance is flattened, in step 1
ROUNDS = 9
LOGIT_MARGIN = 2.0  # plus log(classes): how far an average image's best logit is above its mean
# Among many classes, soft pseudo-labels leak from round to round, so they are held more firmly.
# Each pair of values is for those two numbers of classes, and is interpolated between them.
FEW_AND_MANY = 10, 30
SHARPNESS = 1.0, 2.0  # multiplies the pseudo-labels' logits
PRIOR_STRENGTH = 0.5, 0.85  # 0 leaves the classes' totals free, and 1 holds them to those of step 1
RARE_CLASS_BOOST = 0.25  # 0 aims at the lowest error, and 1 at the lowest balanced error


class Parts(NamedTuple):
    """The sizes of an embedding's parts, and the length that each is scaled to."""

    sizes: tuple[int, ...]
    lengths: np.ndarray

    @classmethod
    def of(cls, *backbones: tuple[int, ...]) -> Parts:
        """From each backbone's part sizes. Each one's share of the kernel goes by its width."""
        weights, widths = [], sum(sizes[0] for sizes in backbones)
        for sizes in backbones:
            own = np.full(len(sizes), (1 - SUMMARY_WEIGHT) / max(1, len(sizes) - 1), np.float32)
            own[0] = SUMMARY_WEIGHT
            weights.append(own / own.sum() * (sizes[0] / widths))
        return cls(sum(backbones, ()), np.sqrt(np.concatenate(weights)))


@dataclass(frozen=True)
class RidgeHead:
    """The weights of a `NormalizeParts` layer and of the dense layer after it."""

    sizes: tuple[int, ...]
    centre: np.ndarray
    lengths: np.ndarray
    kernel: np.ndarray
    bias: np.ndarray

    def logits(self, features: np.ndarray) -> np.ndarray:
        vectors = _scaled_parts(features - self.centre, self.sizes, self.lengths)
        return vectors @ self.kernel + self.bias

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        return softmax(self.logits(features), axis=1)


class Vectors:
    """Features as a ridge fit takes them: centred on a sample, scaled, and ending in a 1."""

    def __init__(self, features: LazyArray, sample: np.ndarray, parts: Parts) -> None:
        self.sizes, self.lengths = parts
        self.features, self.centre, self.size = (
            features,
            features[sample].mean(0),
            sum(self.sizes) + 1,
        )

    def __call__(self, ids: np.ndarray) -> np.ndarray:
        scaled = _scaled_parts(self.features[ids] - self.centre, self.sizes, self.lengths)
        return np.pad(scaled, [(0, 0), (0, 1)], constant_values=1)  # which gives the head its bias


def fit(
    features: LazyArray,
    labels: np.ndarray,
    classes: int,
    parts: Parts,
    seed: int,
    guide: LazyArray | None = None,
) -> RidgeHead:
    """A `guide`'s probabilities take the place of steps 1 and 2, for every unlabelled image."""
    # No checkpoint holds the centre, so a stored run needs it to come from these same images.
    vectors = Vectors(features, representative_sample(labels, MAX_IMAGES, seed), parts)
    size = max(MAX_IMAGES, min(IMAGES_PER_CLASS * classes, MAX_IMAGES_OF_MANY_CLASSES))
    sample = representative_sample(labels, size, seed)
    ids = np.flatnonzero(labels != UNLABELED)
    present = np.unique(labels[ids])
    targets = _one_hot(labels[ids], present)
    ridges = _balanced_ridges(targets)
    sampled, labeled = vectors(sample), labels[sample] != UNLABELED
    if not labeled.all():
        if guide is None:
            one_hot = _one_hot(labels[sample[labeled]], present)
            guessed = sample[~labeled]
            pseudo = _pseudo_labels(sampled @ sampled.T, labeled, one_hot)
        else:
            guessed = np.flatnonzero(labels == UNLABELED)
            sharpened = guide[guessed][:, present] ** _for_classes(SHARPNESS, len(present))
            pseudo = normalize(sharpened, "l1")
        ridges = np.repeat([LABEL_RIDGE, PSEUDO_RIDGE], [len(ids), len(pseudo)])
        ids, targets = np.concatenate([ids, guessed]), np.concatenate([targets, pseudo])
        targets /= targets.mean(0) ** RARE_CLASS_BOOST
    fitted = ridge(vectors, ids, targets, ridges.astype(np.float32))

    # A class without any label gets no weights, and so is as good as never predicted.
    head = np.zeros((len(fitted), classes), np.float32)
    head[:, present] = fitted * _logit_scale(sampled @ fitted)
    return RidgeHead(parts.sizes, vectors.centre, vectors.lengths, kernel=head[:-1], bias=head[-1])


def similarity_vectors(features: np.ndarray, parts: Parts) -> np.ndarray:
    """Vectors whose products are the similarities that `fit` would work with."""
    return _scaled_parts(features - features.mean(0), *parts)


def _scaled_parts(centred: np.ndarray, sizes: tuple[int, ...], lengths: np.ndarray) -> np.ndarray:
    parts = np.split(centred, np.cumsum(sizes)[:-1], axis=1)
    return np.hstack([normalize(p) * length for p, length in zip(parts, lengths, strict=True)])


def _for_classes(values: tuple[float, float], classes: int) -> float:
    return float(np.interp(classes, FEW_AND_MANY, values))


def _one_hot(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    return (labels[:, None] == classes).astype(np.float32)


def _balanced_ridges(one_hot: np.ndarray) -> np.ndarray:
    """A label of a larger class gets a larger ridge, so that every class counts the same."""
    class_sizes = one_hot.sum(0)
    return LABEL_RIDGE * (one_hot @ class_sizes) / class_sizes.mean()


def ridge(vectors: Vectors, ids: np.ndarray, targets: np.ndarray, ridges: np.ndarray) -> np.ndarray:
    """The W that minimises |W|^2 plus the sum over rows of |vector W - target|^2 / ridge."""
    if len(ids) <= vectors.size:  # one equation per image
        x = vectors(ids)
        kernel = x @ x.T + np.diag(ridges.astype(np.float64))  # a rare class's ridge can be tiny
        return x.T @ linalg.solve(kernel, targets, assume_a="pos").astype(np.float32)
    size = vectors.size  # one equation per feature, summed a batch at a time
    products, sums = np.eye(size), np.zeros((size, targets.shape[1]))
    for rows in gen_batches(len(ids), MAX_IMAGES):
        row_weights = ridges[rows, None] ** -0.5
        x = row_weights * vectors(ids[rows])
        products += x.T @ x
        sums += x.T @ (row_weights * targets[rows])
    return linalg.solve(products, sums, assume_a="pos")


def _pseudo_labels(kernel: np.ndarray, labeled: np.ndarray, one_hot: np.ndarray) -> np.ndarray:
    """Class probabilities for the unlabelled images."""
    to_labeled = _whitened(kernel)[:, labeled]
    among_labeled = to_labeled[labeled] + np.diag(_balanced_ridges(one_hot))
    scores = to_labeled @ np.linalg.solve(among_labeled, one_hot)
    priors = softmax(_logit_scale(scores[~labeled]) * scores[~labeled], axis=1).mean(0) + 1e-8

    ridges = np.where(labeled, LABEL_RIDGE, PSEUDO_RIDGE).astype(np.float32)
    inverse = linalg.inv(kernel + np.diag(ridges), assume_a="pos")
    for _ in range(ROUNDS):
        scale = _for_classes(SHARPNESS, len(priors)) * _logit_scale(scores[~labeled])
        pseudo = _aligned_to(priors, scale * scores)
        pseudo[labeled] = one_hot
        # Leave-one-out predictions, so that no pseudo-label confirms itself.
        scores = pseudo - inverse @ pseudo / np.diag(inverse)[:, None]
    return pseudo[~labeled]


def _whitened(kernel: np.ndarray) -> np.ndarray:
    """The same similarities, with the pool's few dominant directions flattened.

    Those are often lighting or background, and a few labels would follow them by chance.
    """
    identity = np.eye(len(kernel), dtype=np.float32)
    scaled = (kernel - 1) / (DOMINANT_VARIANCE * len(kernel))
    flat = identity - linalg.inv(identity + scaled, assume_a="pos")
    lengths = np.sqrt(np.diag(flat).clip(1e-8))
    return flat / lengths / lengths[:, None] + 1


def _logit_scale(scores: np.ndarray) -> float:
    """The factor that makes logits of ridge scores, whatever their size and the class count."""
    margin = (scores.max(1) - scores.mean(1)).mean()
    return float((LOGIT_MARGIN + np.log(scores.shape[1])) / max(margin, 1e-3))


def _aligned_to(priors: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """Distribution alignment: probabilities whose class totals have moved towards `priors`.

    Without it, one class can absorb a similar one a little more in each round.
    """
    offsets, strength = np.zeros_like(priors), _for_classes(PRIOR_STRENGTH, len(priors))
    for _ in range(6):  # the offsets settle within a few steps
        totals = softmax(logits + offsets, axis=1).mean(0)
        offsets = strength * (offsets + np.log(priors / (totals + 1e-8)))
    return softmax(logits + offsets, axis=1)
