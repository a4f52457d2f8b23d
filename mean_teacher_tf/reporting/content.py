"""The content of a report, as plain data. The templates turn it into HTML."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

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


class Gallery(NamedTuple):
    title: str
    thumbnails: Sequence[Thumbnail]
    side: int = 112


class Section(NamedTuple):
    """One with neither rows in its table nor any thumbnail is left out."""

    title: str
    hint: str
    table: Table | None = None
    galleries: Sequence[Sequence[Gallery]] = ()  # in rows
    colour_key: Sequence[str] = ()  # the classes of the masks


class Page(NamedTuple):
    title: str
    summary: Sequence[str]
    sections: Sequence[Section]
