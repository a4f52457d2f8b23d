"""How often a model errs, as far as the labels can honestly say, and what that figure means."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mean_teacher_tf.data.examples import Data
from mean_teacher_tf.data.tables import RANDOM_SHARE
from mean_teacher_tf.training.cross_validation import Predicted
from mean_teacher_tf.training.scores import Scores

FEWEST_RANDOM = 10  # labels, for a figure where the others were chosen
# The folds' models share most of their labels, and none of them is the one that ships. So their
# error varies about twice as much as a test set's would (Nadeau and Bengio, 2003).
FOLD_WORTH = 0.5
EVEN = 1.5  # labels are balanced if no class has more than this many times the median class's
LOST_RECALL, FEWEST_TO_BE_LOST = 0.15, 3
FEWEST_PER_CLASS_TO_MISS = 10  # unlabelled images, before a class without any is remarked on
MOST_NAMED = 5  # classes in one sentence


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

    @property
    def scores(self) -> Scores | None:
        if self.predicted is None:
            return None
        return dataclasses.replace(self.predicted.scores, worth=self.worth)

    @property
    def stands_for(self) -> str:
        """Which figure on new images the plain error estimates."""
        assert self.predicted is not None
        sizes = np.bincount(self.predicted.examples.labels)
        is_even = sizes.max() <= EVEN * np.median(sizes[sizes > 0])
        return "balanced_error" if is_even and not self.is_random else "error"

    def meaning(self) -> str:
        if self.is_random:
            return "Only the random picks are scored, so this stands for your unlabelled images."
        if self.stands_for == "balanced_error":
            return (
                "The scored images are spread about evenly over the classes, so this stands for "
                "the balanced error. Where some classes are more common, the error will differ."
            )
        return (
            "The error holds where the classes are as common as among the scored images. "
            "The balanced error counts every class equally."
        )

    def why_none(self) -> str:
        if not self.labels_needed:
            return "No error is given: too few unlike labelled images to hold any out. Give --test."
        count = math.ceil(self.labels_needed / RANDOM_SHARE)
        return (
            "No error is given yet, since images that were chosen for labelling are no random "
            f"sample. It takes {self.labels_needed} more random picks, which labelling "
            f"{count} more suggestions brings."
        )


def weak_spots(scores: Scores, classes: Sequence[str]) -> list[str]:
    """Sentences about the classes that the model has lost, and those that were never scored."""
    recall, sentences = scores.recall(), []
    sizes = np.bincount(scores.labels, scores.weights, len(classes)).round(6)
    lost = np.flatnonzero((recall <= LOST_RECALL) & (sizes >= FEWEST_TO_BE_LOST))
    for label in lost[:MOST_NAMED].tolist():
        went_to = np.bincount(scores.predicted[scores.labels == label], minlength=len(classes))
        total, found, instead = went_to.sum(), went_to[label], int(went_to.argmax())
        sentences.append(
            f"The model has lost the class {classes[label]}: it found {found or 'none'} of its "
            f"{total:,} images, and {went_to[instead]:,} went to {classes[instead]}. "
            "Label more of it."
        )
    if len(lost) > MOST_NAMED:
        sentences.append(f"It has lost {len(lost) - MOST_NAMED:,} more classes.")
    if unscored := [classes[label] for label in np.flatnonzero(sizes == 0).tolist()]:
        sentences.append(f"No image was scored of {_listed(unscored)}.")
    return sentences


def never_predicted(probabilities: np.ndarray, classes: Sequence[str]) -> list[str]:
    """A sentence about the classes that no unlabelled image is given. It needs no label."""
    unused = np.setdiff1d(range(len(classes)), probabilities.argmax(1)).tolist()
    if not unused or len(probabilities) < FEWEST_PER_CLASS_TO_MISS * len(classes):
        return []
    return [
        f"The model puts none of {len(probabilities):,} unlabelled images in "
        f"{_listed([classes[label] for label in unused])}. If some belong there, that is lost."
    ]


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else ""
    return ", ".join(names[:MOST_NAMED]) + more
