"""A split as a stored run recorded it, which it keeps when the rules for splitting change."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from mean_teacher_tf.base import messages
from mean_teacher_tf.data.dataset import UNLABELED, Examples, Splits


@dataclass(frozen=True)
class Recorded:
    """Some labelled examples, as a run's files list them."""

    names: list[str]
    labels: list[int]
    digests: np.ndarray

    def labels_of(self, examples: Examples) -> np.ndarray:
        """The label that this gives each of the examples, or UNLABELED.

        A file is known by its pixels, since it may have moved. An image of a published set is
        known by its position too, since such a set may hold a picture twice.
        """
        label_of = dict(zip(self.digests.tolist(), self.labels, strict=True))
        positions = set(self.names)
        labels = np.full(len(examples), UNLABELED)
        for i in np.flatnonzero(np.isin(examples.digests, self.digests)):
            name = examples.names[i]
            if isinstance(name, str) or str(name) in positions:
                labels[i] = label_of[int(examples.digests[i])]
        return labels


@dataclass(frozen=True)
class StoredSplit:
    classes: tuple[str, ...]
    labeled: Recorded
    validation: Recorded
    unlabeled_digests: np.ndarray
    held_out_digests: np.ndarray

    def _was_trained_on(self, examples: Examples) -> np.ndarray:
        digests = np.concatenate([self.labeled.digests, self.unlabeled_digests])
        return np.isin(examples.digests, digests)

    def divide(self, data: Splits, draws_validation: bool, hides_labels: bool) -> Splits:
        """What --validation=N and --labels did then."""
        train, validation = data.train, data.validation
        if draws_validation:
            held = self.validation.labels_of(train) != UNLABELED
            validation, train = train.take(held), train.take(~held & self._was_trained_on(train))
        if hides_labels:
            train = train.relabeled(self.labeled.labels_of(train))
        return dataclasses.replace(data, train=train, validation=validation)

    def restrict(self, data: Splits) -> Splits:
        """`data` without the images and labels that the run lacked, such as files then unread."""
        train = data.train.take(self._was_trained_on(data.train))
        is_new = train.labeled & ~np.isin(train.digests, self.labeled.digests)
        kept = {"train": train.relabeled(np.where(is_new, UNLABELED, train.labels))}
        for name, examples in data.held_out.items():
            kept[name] = examples.take(np.isin(examples.digests, self.held_out_digests))
        images = sum(len(getattr(data, name)) - len(examples) for name, examples in kept.items())
        if images or is_new.any():
            messages.warn(
                f"{images:,} images and {is_new.sum():,} labels that this run did not begin with "
                "are left out. A new --run_dir would use them."
            )
        return dataclasses.replace(data, **kept)  # type: ignore[arg-type]
