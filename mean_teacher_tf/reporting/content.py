"""The content of a report, as plain data. The templates turn it into HTML."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

# These keep a report to some 500 thumbnails, however many classes and images there are.
MAX_CLASSES_SHOWN = 40
SMALL_GALLERY, LARGE_GALLERY = 4, 32


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]  # each starts with its own heading
    shades: Sequence[Sequence[float]] = ()  # from 0 to 1, for the cells after each row's heading
    is_text: bool = False  # or else numbers, which are aligned to the right


class Thumbnail(NamedTuple):
    path: str
    caption: str = ""
    mask: np.ndarray | None = None  # class indices to draw over the image
    drawn: Image.Image | None = None  # to show in place of the file


class Gallery(NamedTuple):
    title: str
    thumbnails: Sequence[Thumbnail]
    side: int = 112
    total: int = 0  # how many there would be, if the list is cut

    @classmethod
    def first_of(cls, title: str, thumbnails: Sequence[Thumbnail], count: int) -> Gallery:
        return cls(title, thumbnails[:count], total=len(thumbnails))


class Step(NamedTuple):
    """Something to try, and the command for it."""

    text: str
    command: str


class Section(NamedTuple):
    """One that has nothing but its title and its hint is left out."""

    title: str
    hint: str
    table: Table | None = None
    galleries: Sequence[Sequence[Gallery]] = ()  # in rows
    colour_key: Sequence[str] = ()  # the classes of the masks
    paragraphs: Sequence[str] = ()
    steps: Sequence[Step] = ()


class Page(NamedTuple):
    title: str
    summary: Sequence[str]
    sections: Sequence[Section]
