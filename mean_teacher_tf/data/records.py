"""The record that a reader gives for each image."""

import re
from typing import NamedTuple

from mean_teacher_tf.data.drawings import Drawing

# The values of a table's `picked` column. Only random picks give an unbiased estimate of the error.
RANDOM, SUGGESTED = "random", "suggested"
RANDOM_FRACTION = 1 / 3  # of the images that are picked for labelling

_SPLIT_NAMES = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_SPLIT_NAMES |= dict.fromkeys(["val", "valid", "validation", "validate", "dev"], "validation")
_SPLIT_NAMES |= dict.fromkeys(["unlabeled", "unlabelled"], "unlabeled")


def split_named(name: str) -> str | None:
    """The split that a name such as "Val" stands for, if any."""
    return _SPLIT_NAMES.get(name.strip().casefold())


def split_in(name: str) -> str | None:
    """The split that a word in a name stands for, as in instances_val2017 or PublicTest."""
    return next(filter(None, map(split_named, re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name))), None)


class Tags(NamedTuple):
    """An image's labels in multi-label classification. A tag in neither field is unknown."""

    present: tuple[str, ...]
    absent: tuple[str, ...] | None = None  # None stands for all other tags


class Record(NamedTuple):
    path: str  # of the image
    label: str = ""  # a class, tags as text, or the path of a mask; empty for an unlabelled image
    split: str = ""  # "train", "validation" or "test", if the data says
    group: str = ""  # such as a patient, whose images must not be both trained on and held out
    picked: str = ""  # RANDOM or SUGGESTED, if active learning picked it
    tags: Tags | None = None
    drawing: Drawing | None = None  # a mask as shapes. `label` is then only a name for it.

    def in_split(self, split: str) -> Record:
        """With a split as `split_named` gives it. In "unlabeled", it loses its label."""
        if split == "unlabeled":
            return Record(self.path, group=self.group)
        return self._replace(split=split)
