"""The record that a reader gives for each image."""

from typing import NamedTuple

# The values of the column `picked`, which says whether a label can be scored.
RANDOM, SUGGESTED = "random", "suggested"
RANDOM_FRACTION = 1 / 3  # of the images that are picked for labelling


class Tags(NamedTuple):
    """What a table says of one image."""

    present: tuple[str, ...]
    absent: tuple[str, ...] | None = None  # None stands for all the others

    def is_whole(self, count: int) -> bool:
        """Whether it decides every one of so many tags."""
        return self.absent is None or len(self.present + self.absent) == count


class Record(NamedTuple):
    """One image, as a folder or a table lists it."""

    path: str
    label: str = ""  # a class, tags as text, or the path of a mask; empty where there is none
    picked: str = ""  # RANDOM or SUGGESTED, if `suggest` picked it
    tags: Tags | None = None
