"""How well a model does, as far as the labels can honestly say, and what that figure means."""

import dataclasses
import functools
import math
from dataclasses import dataclass

import numpy as np

from mean_teacher_tf.base.formatting import listed
from mean_teacher_tf.data.examples import Data
from mean_teacher_tf.data.tables import RANDOM_SHARE
from mean_teacher_tf.tasks.interface import Task
from mean_teacher_tf.tasks.scores import Scores
from mean_teacher_tf.training.cross_validation import Predicted

FEWEST_RANDOM = 10  # labels, for a figure where the others were chosen
# The folds' models share most of their labels, and none of them is the one that ships. So their
# error varies about twice as much as a test set's would (Nadeau and Bengio, 2003).
FOLD_WORTH = 0.5
FEWEST_PER_CLASS_TO_MISS = 10  # unlabelled images, before a class without any is remarked on


@dataclass(frozen=True)
class Estimate:
    basis: str  # how the images were kept from the model, in words
    predicted: Predicted | None  # None where no honest figure can be given
    labels_needed: int = 0  # how many more random picks would give one
    is_random: bool = False  # whether the scored images are known to be a random sample
    worth: float = 1.0  # see `Scores`

    @classmethod
    def from_folds(cls, basis: str, data: Data, out_of_fold: Predicted) -> "Estimate":
        """Only the labels that nobody chose for being hard or typical are scored."""
        scored = out_of_fold.take(~np.isin(out_of_fold.examples.digests, data.chosen))
        count = len(np.unique(scored.examples.group_ids))
        is_random = data.scores_only_random
        if is_random and count < FEWEST_RANDOM:
            return cls(basis, None, FEWEST_RANDOM - count)
        return cls(basis, scored if count else None, 0, is_random, FOLD_WORTH)

    @functools.cached_property
    def scores(self) -> Scores | None:
        if self.predicted is None:
            return None
        return dataclasses.replace(self.predicted.scores, worth=self.worth)

    def why_none(self) -> str:
        if not self.labels_needed:
            return "No score is given: too few unlike labelled images to hold any out. Give --test."
        count = math.ceil(self.labels_needed / RANDOM_SHARE)
        return (
            "No score is given yet, since images that were chosen for labelling are no random "
            f"sample. It takes {self.labels_needed} more random picks, which labelling "
            f"{count} more suggestions brings."
        )


def never_predicted(task: Task, predictions: np.ndarray) -> list[str]:
    """A sentence about the classes that no unlabelled image is given. It needs no label."""
    if len(predictions) < FEWEST_PER_CLASS_TO_MISS * len(task.classes):
        return []
    unused = np.setdiff1d(range(len(task.classes)), task.predicted_classes(predictions)).tolist()
    if not unused:
        return []
    return [
        f"The model puts none of {len(predictions):,} unlabelled images in "
        f"{listed(task.classes[label] for label in unused)}. If some belong there, that is lost."
    ]
