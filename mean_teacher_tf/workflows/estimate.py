"""An unbiased estimate of a model's metrics, from a held-out set or from folds."""

import dataclasses
import functools
import math
from dataclasses import dataclass

import numpy as np

from mean_teacher_tf.base.formatting import listed
from mean_teacher_tf.data.dataset import Splits, numbered
from mean_teacher_tf.data.records import RANDOM_FRACTION
from mean_teacher_tf.evaluation.metrics import Scores
from mean_teacher_tf.tasks.interface import Task
from mean_teacher_tf.training.predictions import ScoredSet

MIN_RANDOM_LABELS = 10  # for an estimate, where active learning selected the other labels
# The folds' models share most of their labels, and none of them is the one that ships. So their
# error varies about twice as much as a test set's would (Nadeau and Bengio, 2003).
FOLD_EFFECTIVE_FRACTION = 0.5
MIN_UNLABELED_PER_CLASS = 10  # to warn of a class that is never predicted


@dataclass(frozen=True)
class Estimate:
    basis: str  # how the images were held out, in words
    predicted: ScoredSet | None  # None if there is no unbiased estimate
    labels_needed: int = 0  # how many more random picks would give one
    is_random: bool = False  # whether the scored images are known to be a random sample
    effective_fraction: float = 1.0  # see `Scores`
    scenes: int | None = None  # how many there were, if the folds joined any images into scenes

    @classmethod
    def from_folds(cls, basis: str, data: Splits, out_of_fold: ScoredSet) -> Estimate:
        """Labels that active learning selected are not scored, since they are a biased sample."""
        scored = out_of_fold.take(~np.isin(out_of_fold.examples.digests, data.suggested))
        count = len(np.unique(scored.examples.group_ids))
        is_random = data.scores_only_random
        if is_random and count < MIN_RANDOM_LABELS:
            return cls(basis, None, MIN_RANDOM_LABELS - count)
        if not count:
            return cls(basis, None, 0, is_random)
        scenes = scored.examples.group_ids if scored.scenes is None else numbered(scored.scenes)
        fraction = FOLD_EFFECTIVE_FRACTION / scored.scores.design_effect(scenes)
        scene_count = len(np.unique(scenes))
        return cls(
            basis, scored, 0, is_random, fraction, scene_count if scene_count < count else None
        )

    @functools.cached_property
    def scores(self) -> Scores | None:
        if self.predicted is None:
            return None
        scores = self.predicted.scores
        return dataclasses.replace(scores, effective_fraction=self.effective_fraction)

    def shared_with(self, other: Estimate) -> Scores | None:
        """Its scores on those images that `other` has scored too."""
        if self.predicted is None or other.predicted is None:
            return None
        shared = np.isin(self.predicted.examples.digests, other.predicted.examples.digests)
        predicted = self.predicted.take(shared) if shared.any() else None
        return dataclasses.replace(self, predicted=predicted).scores

    def why_none(self) -> str:
        if not self.labels_needed:
            return (
                "Cannot estimate the error: after merging near-duplicates, too few labelled images "
                "remain. Pass --test."
            )
        count = math.ceil(self.labels_needed / RANDOM_FRACTION)
        return (
            "Cannot estimate the error yet, since actively selected labels are biased. It takes "
            f"{self.labels_needed} more random picks, so label {count} more suggestions."
        )


def never_predicted(task: Task, predictions: np.ndarray) -> list[str]:
    """A sentence about the classes that no unlabelled image is given. It needs no label."""
    if len(predictions) < MIN_UNLABELED_PER_CLASS * len(task.classes):
        return []
    unused = np.setdiff1d(range(len(task.classes)), task.predicted_classes(predictions)).tolist()
    if not unused:
        return []
    return [
        f"The model puts none of {len(predictions):,} unlabelled images in "
        f"{listed(task.classes[label] for label in unused)}. If some belong there, label them."
    ]
